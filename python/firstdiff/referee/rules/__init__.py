"""How operators are judged that PyTorch's float64 alone does not suit. Each module registers its
rules with @judges."""

from firstdiff.referee.rules import (  # noqa: F401
    attention,
    box_suppression,
    ctc,
    embedding_bags,
    fake_quantization,
    fourier,
    gradients,
    grouped_products,
    histograms,
    linalg,
    log_sigmoid,
    max_pools,
    multinomial,
    nearest_gradients,
    optimizers,
    orders,
    overwrites,
    quotients,
    region_pooling,
    rnn,
    rnn_cells,
    samplers,
    unique,
)
