"""Liger's Triton kernels. Its fused linear cross entropy is these and PyTorch's products.

The parameters have Liger's names. Each reference reads its operands as the kernel does, by the
strides that it is given.
"""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor

from firstdiff.referee.references.formulas import inverse_rms, rotate, silu, silu_slope
from firstdiff.referee.references.shipped import require, ships
from firstdiff.tensors.memory import extent

_RMS_NORM, _ROPE, _SWIGLU, _CROSS_ENTROPY = (
    f"liger_kernel.ops.{module}." for module in ("rms_norm", "rope", "swiglu", "cross_entropy")
)


def _at(pointer: Tensor, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """What a kernel finds from the tensor's first element on."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides))
    require(last < extent(pointer), "a kernel that reaches beyond an operand")
    return pointer.as_strided(shape, strides)


def _rows(pointer: Tensor, rows: int, stride: int, columns: int) -> Tensor:
    return _at(pointer, (rows, columns), (stride, 1))


@ships(
    _RMS_NORM + "_rms_norm_forward_kernel",
    _RMS_NORM + "_block_rms_norm_forward_kernel",
    ignoring="W_row_stride casting_mode BLOCK_SIZE BLOCK_ROW",
)
def _rms_norm(
    grid: Sequence[int],
    Y_ptr: Tensor,
    Y_row_stride: int,
    X_ptr: Tensor,
    X_row_stride: int,
    W_ptr: Tensor,
    RSTD_ptr: Tensor,
    RSTD_row_stride: int,
    n_cols: int,
    eps: float,
    offset: float,
    elementwise_affine: bool = True,
    n_rows: int | None = None,
) -> None:
    rows = grid[0] if n_rows is None else n_rows
    x = _rows(X_ptr, rows, X_row_stride, n_cols)
    scale = _rows(RSTD_ptr, rows, RSTD_row_stride, 1).copy_(inverse_rms(x, eps))
    weight = _rows(W_ptr, 1, 0, n_cols) + offset if elementwise_affine else 1
    _rows(Y_ptr, rows, Y_row_stride, n_cols).copy_(x * scale * weight)


@ships(
    _RMS_NORM + "_rms_norm_backward_kernel",
    _RMS_NORM + "_block_rms_norm_backward_kernel",
    ignoring="X_dtype W_row_stride casting_mode BLOCK_SIZE",
)
def _rms_norm_gradients(
    grid: Sequence[int],
    dY_ptr: Tensor,
    dY_row_stride: int,
    dX_ptr: Tensor,
    dX_row_stride: int,
    X_ptr: Tensor,
    X_row_stride: int,
    W_ptr: Tensor,
    RSTD_ptr: Tensor,
    RSTD_row_stride: int,
    dW_ptr: Tensor,
    dW_row_stride: int,
    n_rows: int,
    n_cols: int,
    offset: float,
    rows_per_program: int = 0,
    BLOCK_ROW: int = 0,
    elementwise_affine: bool = True,
    COMPUTE_DW: bool = True,
) -> None:
    """Each program gives the weight's gradient for its rows: one run of them, or blocks in turn."""
    require(bool(rows_per_program) != bool(BLOCK_ROW), "this way to share out the rows")
    gradient, scale = (
        _rows(dY_ptr, n_rows, dY_row_stride, n_cols),
        _rows(RSTD_ptr, n_rows, RSTD_row_stride, 1),
    )
    normalised = _rows(X_ptr, n_rows, X_row_stride, n_cols) * scale
    if elementwise_affine and COMPUTE_DW:
        programs = torch.arange(n_rows) // (rows_per_program or BLOCK_ROW) % grid[0]
        sums = _rows(dW_ptr, grid[0], dW_row_stride, n_cols).zero_()
        sums.index_add_(0, programs, gradient * normalised)
    weighted = gradient * (_rows(W_ptr, 1, 0, n_cols) + offset if elementwise_affine else 1)
    along = (weighted * normalised).mean(-1, keepdim=True) * normalised
    _rows(dX_ptr, n_rows, dX_row_stride, n_cols).copy_(scale * (weighted - along))


@ships(_ROPE + "_triton_rope", ignoring="pad_n_qh pad_n_kh pad_hd pad_rd BLOCK_SIZE")
def _rope(
    q_ptr: Tensor,
    q_row_stride: int,
    k_ptr: Tensor,
    k_row_stride: int,
    cos: Tensor,
    cos_row_stride: int,
    sin: Tensor,
    sin_row_stride: int,
    sl: int,
    bs: int,
    cos_bs: int,
    n_qh: int,
    n_kh: int,
    hd: int,
    rd: int | None = None,
    BACKWARD_PASS: bool = False,
) -> None:
    half = (rd or hd) // 2
    cosine, sine = (
        _at(table, (cos_bs, sl, 1, half), (sl * stride, stride, 0, 1))
        for table, stride in ((cos, cos_row_stride), (sin, sin_row_stride))
    )
    for pointer, stride, heads in ((q_ptr, q_row_stride, n_qh), (k_ptr, k_row_stride, n_kh)):
        first, second = _at(pointer, (2, bs, sl, heads, half), (half, sl * stride, stride, hd, 1))
        rotate(first, second, cosine, -sine if BACKWARD_PASS else sine)


@ships(
    _SWIGLU + "_swiglu_forward_kernel",
    _SWIGLU + "_swiglu_forward_kernel_tiled",
    ignoring="BLOCK_SIZE",
)
def _swiglu(
    grid: Sequence[int],
    a_ptr: Tensor,
    b_ptr: Tensor,
    c_ptr: Tensor,
    stride: int,
    n_cols: int,
    gate_multiplier: float = 1.0,
) -> None:
    gate, up, result = (_rows(it, grid[0], stride, n_cols) for it in (a_ptr, b_ptr, c_ptr))
    result.copy_(silu(gate * gate_multiplier) * up)


def _swiglu_gradients_of(gradient: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    return gradient * up * silu_slope(gate), gradient * silu(gate)


@ships(
    _SWIGLU + "_swiglu_backward_kernel",
    _SWIGLU + "_swiglu_backward_kernel_tiled",
    ignoring="BLOCK_SIZE",
)
def _swiglu_gradients(
    grid: Sequence[int],
    dc_ptr: Tensor,
    a_ptr: Tensor,
    b_ptr: Tensor,
    stride: int,
    n_cols: int,
    gate_multiplier: float = 1.0,
) -> None:
    gradient, gate, up = (_rows(it, grid[0], stride, n_cols) for it in (dc_ptr, a_ptr, b_ptr))
    of_gate, of_up = _swiglu_gradients_of(gradient, gate * gate_multiplier, up)
    gate.copy_(of_gate * gate_multiplier)
    up.copy_(of_up)


@ships(_SWIGLU + "_swiglu_fused_gate_up_forward_kernel", ignoring="BLOCK_SIZE")
def _joined_swiglu(
    grid: Sequence[int],
    y_ptr: Tensor,
    c_ptr: Tensor,
    in_stride: int,
    out_stride: int,
    ffn_size: int,
) -> None:
    gate, up = _rows(y_ptr, grid[0], in_stride, 2 * ffn_size).chunk(2, -1)
    _rows(c_ptr, grid[0], out_stride, ffn_size).copy_(silu(gate) * up)


@ships(_SWIGLU + "_swiglu_fused_gate_up_backward_kernel", ignoring="BLOCK_SIZE")
def _joined_swiglu_gradient(
    grid: Sequence[int],
    dc_ptr: Tensor,
    y_ptr: Tensor,
    dy_ptr: Tensor,
    in_stride: int,
    out_stride: int,
    ffn_size: int,
) -> None:
    joined, result = (_rows(it, grid[0], in_stride, 2 * ffn_size) for it in (y_ptr, dy_ptr))
    gradient = _rows(dc_ptr, grid[0], out_stride, ffn_size)
    result.copy_(torch.cat(_swiglu_gradients_of(gradient, *joined.chunk(2, -1)), -1))


@ships(_CROSS_ENTROPY + "liger_cross_entropy_kernel", ignoring="BLOCK_SIZE")
def _cross_entropy(
    grid: Sequence[int],
    X_ptr: Tensor,
    X_stride: int,
    Y_ptr: Tensor,
    Y_stride: int,
    weight_ptr: Tensor,
    loss_ptr: Tensor,
    z_loss_ptr: Tensor,
    loss_stride: int,
    token_accuracy_ptr: Tensor,
    token_accuracy_stride: int,
    predicted_tokens_ptr: Tensor,
    predicted_tokens_stride: int,
    n_cols: int,
    n_non_ignore: int,
    sum_non_ignore_weight: float,
    weight_sum: float,
    ignore_index: int,
    lse_square_scale: float,
    label_smoothing: float,
    reduction: str,
    softcap: float,
    RETURN_Z_LOSS: bool,
    RETURN_TOKEN_ACCURACY: bool,
    RETURN_PREDICTED_TOKENS: bool,
    HAS_WEIGHT: bool,
    HAS_SOFTCAPPING: bool,
    HAS_GRADIENTS: bool,
) -> None:
    """It leaves the losses of ignored rows alone, and replaces the logits by their gradient."""
    rows = grid[0]
    stored, all_targets = _rows(X_ptr, rows, X_stride, n_cols), _rows(Y_ptr, rows, Y_stride, 1)
    kept = all_targets[:, 0] != ignore_index
    logits, targets = stored[kept], all_targets[kept].long()
    if HAS_SOFTCAPPING:
        logits = softcap * (logits / softcap).tanh()
    weights = _rows(weight_ptr, 1, 0, n_cols)[0] if HAS_WEIGHT else logits.new_ones(n_cols)
    shares = weights * (label_smoothing / n_cols)
    own = weights[targets] * (1 - label_smoothing)
    total = own + label_smoothing / n_cols * (weight_sum if HAS_WEIGHT else n_cols)
    count = n_non_ignore if reduction == "mean" else 1
    divisor = sum_non_ignore_weight if HAS_WEIGHT and reduction == "mean" else count

    log_sum = logits.logsumexp(-1, keepdim=True)
    z_loss = lse_square_scale * log_sum.square() / count
    loss = total * log_sum - own * logits.gather(1, targets)
    if label_smoothing > 0:  # Otherwise a logit of minus infinity does no harm.
        loss -= (shares * logits).sum(-1, keepdim=True)
    _rows(loss_ptr, rows, loss_stride, 1)[kept] = loss / divisor + z_loss
    if RETURN_Z_LOSS:
        _rows(z_loss_ptr, rows, loss_stride, 1)[kept] = z_loss
    best = logits.argmax(-1, keepdim=True)
    if RETURN_TOKEN_ACCURACY:
        hits = _rows(token_accuracy_ptr, rows, token_accuracy_stride, 1).zero_()
        hits[kept] = (best == targets).to(hits.dtype)
    if RETURN_PREDICTED_TOKENS:
        _rows(predicted_tokens_ptr, rows, predicted_tokens_stride, 1).fill_(-1)[kept] = best
    if HAS_GRADIENTS:
        softmax = (logits - log_sum).exp()
        gradient = (total * softmax - shares).scatter_add_(1, targets, -own) / divisor
        gradient += 2 * lse_square_scale * log_sum * softmax / count
        if HAS_SOFTCAPPING:
            gradient *= 1 - (logits / softcap).square()
        stored.zero_()[kept] = gradient


@ships(
    "liger_kernel.ops.utils.element_mul_kernel",
    _CROSS_ENTROPY + "rowwise_element_mul_kernel",
    ignoring="BLOCK_SIZE",
)
def _scale_gradient(
    grid: Sequence[int],
    X_ptr: Tensor,
    X_stride: int,
    grad_output_ptr: Tensor,
    n_cols: int,
    X_col_stride: int = 1,
    grad_output_stride: int = 0,
) -> None:
    factors = _rows(grad_output_ptr, grid[0], grad_output_stride, 1)
    _at(X_ptr, (grid[0], n_cols), (X_stride, X_col_stride)).mul_(factors)
