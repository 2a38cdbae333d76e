"""How operators are judged that PyTorch's float64 alone does not suit. Each module registers its
rules with @judges."""

from firstdiff.referee.rules import (  # noqa: F401
    embedding_bags,
    fourier,
    gradients,
    max_pools,
    nearest_gradients,
    orders,
    overwrites,
    unique,
    attention,
    box_suppression,
    ctc,
    fake_quantization,
    fourier,
    grouped_products,
    histograms,
    linalg,
    log_sigmoid,
    multinomial,
    optimizers,
    quotients,
    region_pooling,
    rnn,
    rnn_cells,
    samplers,
)
