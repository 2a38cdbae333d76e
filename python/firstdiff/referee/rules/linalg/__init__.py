"""Linear algebra, judged by residuals: a result is right if it is exact for an input within
rounding of the given one. That accepts any sign, phase, basis and pivot that PyTorch may choose.

In these rules, `is_open` marks the matrices or elements for which any result passes.
"""
