"""Linear algebra, judged by residuals: a result is right if it is exact for an input within
rounding of the given one. That passes every sign, phase, basis and pivot that PyTorch leaves open.
"""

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

__all__ = ["cholesky", "eig", "hermitian", "ldl", "least_squares", "lu", "qr", "solving", "svd"]
