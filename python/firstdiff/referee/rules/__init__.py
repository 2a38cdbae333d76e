"""How operators are judged that PyTorch's float64 alone does not suit. Each module registers its
rules with @judges."""

from firstdiff.referee.rules import (  # noqa: F401
    attention,
    fourier,
    quotients,
    rnn,
    rnn_cells,
)
