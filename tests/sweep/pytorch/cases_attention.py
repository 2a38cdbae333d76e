"""Attention and its gradients, by each of PyTorch's kernels."""

import torch
from layers import Layer
from torch.nn.attention import SDPBackend, sdpa_kernel

aten = torch.ops.aten


def operands(draw):
    batch, kv_heads, group = draw.pick(1, 2), draw.pick(1, 2), draw.pick(1, 1, 1, 3)
    lengths = (1, 7, 64, 197, *((768, 1024, 2048) if draw.on_gpu else ()))
    queries = draw.pick(*lengths)
    keys = draw.pick(queries, queries, draw.pick(*lengths, 4096 if draw.on_gpu else 600))
    width = draw.pick(8, 32, 64, 128 if draw.on_gpu else 16)
    size = draw.pick(0.01, 1, 1, 1, 3)
    q = draw.data(batch, kv_heads * group, queries, width, scale=size)
    k = draw.data(batch, kv_heads, keys, width, scale=size)
    v = draw.data(batch, kv_heads, keys, width, kind=draw.pick(None, "normal"))
    pattern = draw.pick("plain", "plain", "plain", "common feature", "sink", "few tokens", "self")
    if pattern == "common feature":
        q, k = (draw.data(*x.shape, scale=0.1, kind="normal") for x in (q, k))
        q[..., 0], k[..., 0] = 1, -960
    elif pattern == "sink":
        q[..., 0], k[..., 0, 0] = 4, 4 * width**0.5
    elif pattern == "few tokens":
        chosen = torch.randint(min(keys, draw.pick(2, 3, 10)), (keys,))
        k, v = k[:, :, chosen], v[:, :, chosen]
    elif pattern == "self":
        v = k.clone()
    return q, k, v, pattern


def mask_for(draw, q, k):
    """An additive mask, or None."""
    shape = (q.shape[0], q.shape[1], q.shape[2], k.shape[2])
    kind = draw.pick(None, None, "bias", -torch.inf, torch.finfo(q.dtype).min, -1e4, "left")
    if kind is None:
        return None
    # Rows start at multiples of 16 elements, as the memory-efficient kernel needs.
    mask = q.new_zeros(*shape[:3], -(-shape[3] // 16) * 16)[..., : shape[3]]
    if kind == "bias":
        return mask.copy_(draw.data(*shape, scale=2, kind="normal"))
    if kind == "left":  # Padding on the left, under a causal mask: the first queries see no key.
        hidden = torch.ones(shape[2:], dtype=torch.bool, device=q.device).triu(1)
        hidden[:, : min(shape[2:]) // 4] = True
        lowest = torch.finfo(q.dtype).min
        return mask.masked_fill_(hidden, draw.pick(lowest, max(lowest, -1e9), -torch.inf))
    hidden = torch.rand(shape[0], 1, draw.pick(1, shape[2]), shape[3], device=q.device) < 0.4
    hidden[..., 0] = False
    return mask.masked_fill_(hidden, kind)


def fused(kernel, q, k, v, mask, causal):
    """The output and the logsumexp."""
    if kernel == "CPU flash":
        return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0, causal, attn_mask=mask)
    if kernel == "flash":
        return aten._scaled_dot_product_flash_attention(q, k, v, 0, causal)[:2]
    if kernel == "efficient":
        y, total, *_ = aten._scaled_dot_product_efficient_attention(q, k, v, mask, True, 0, causal)
        return y, total[..., : q.shape[2]]
    y, total, *_ = aten._scaled_dot_product_cudnn_attention(q, k, v, mask, True, 0, causal)
    return y, total.reshape(q.shape[:3])


def kernels_for(draw, q, k, v, mask, causal):
    grouped = q.shape[1] != k.shape[1]
    if not draw.on_gpu:
        return ["CPU flash"]
    cuda = torch.backends.cuda
    given = cuda.SDPAParams(q, k, v, mask, 0, causal, grouped)
    checks = {
        "flash": cuda.can_use_flash_attention,
        "efficient": cuda.can_use_efficient_attention,
        "cuDNN": cuda.can_use_cudnn_attention,
    }
    return [kernel for kernel, usable in checks.items() if usable(given)]


def cases(draw):
    q, k, v, pattern = operands(draw)
    mask = mask_for(draw, q, k)
    causal = mask is None and draw.pick(False, True)
    attributes = {"causal": int(causal)}
    with sdpa_kernel(SDPBackend.MATH):
        y = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal, enable_gqa=True
        )
    layers = [Layer("attention", [q, k, v, mask], [y], attributes, "math", pattern, draw.tf32)]

    eager = (q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT) * q.shape[3] ** -0.5
    if not causal and eager.isfinite().all():
        weights = (eager if mask is None else eager + mask).softmax(-1)
        y = weights @ v.repeat_interleave(q.shape[1] // k.shape[1], 1)
        layers.append(Layer("attention", [q, k, v, mask], [y], {}, "eager", pattern, draw.tf32))

    wanted = [x.requires_grad_() for x in (q, k, v)]
    dy = draw.data(*y.shape, scale=draw.pick(1, 1, 1e-4), kind=draw.pick(None, "normal"))
    for kernel in kernels_for(draw, q, k, v, mask, causal):
        y, total = fused(kernel, q, k, v, mask, causal)
        gradients = list(torch.autograd.grad(y, wanted, dy))
        inputs = [dy, q, k, v, y, total, mask]
        forward = attributes | {"logsumexp": 1}
        layers += [
            Layer("attention", [q, k, v, mask], [y, total], forward, kernel, pattern),
            Layer("attention_backward", inputs, gradients, attributes, kernel, pattern),
        ]
    return layers
