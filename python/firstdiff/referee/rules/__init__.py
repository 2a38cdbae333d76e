"""Rules for the operators that PyTorch's float64 cannot judge alone. Importing registers them."""

# ruff: noqa: F401

from firstdiff.referee.rules.attention import fused
from firstdiff.referee.rules.choices import box_suppression, max_pools, overwrites, sorting, unique
from firstdiff.referee.rules.composites import interpolation, losses, norms, products
from firstdiff.referee.rules.formulas import (
    collectives,
    ctc,
    embedding_bags,
    fake_quantization,
    fourier,
    grouped_products,
    histograms,
    low_bit_products,
    optimizers,
    quotients,
    region_pooling,
)
from firstdiff.referee.rules.gradients import (
    against_forward,
    log_sigmoid,
    nearest_upsampling,
    resizing,
)
from firstdiff.referee.rules.linalg import (
    cholesky,
    eig,
    hermitian,
    ldl,
    least_squares,
    lu,
    qr,
    solving,
    svd,
)
from firstdiff.referee.rules.rnn import cells, networks
from firstdiff.referee.rules.sampling import multinomial, samplers
