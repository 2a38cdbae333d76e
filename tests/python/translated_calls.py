"""Small PyTorch calls, each with the ops that it must be recorded as. To add a case, add a row."""

import os
from functools import partial

import torch
from torch.nn import functional

DEVICE = os.environ.get("FIRSTDIFF_TEST_DEVICE", "cpu")
ON_GPU = DEVICE != "cpu"
aten = torch.ops.aten


def with_gradient(function):
    def run(*tensors):
        leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
        y = function(*leaves)
        torch.autograd.grad(y, [t for t in leaves if t.requires_grad], torch.randn_like(y))

    return run


class Table:
    """Rows of a name, the ops, a function, and its operands: tensors, or shapes of normal ones."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.rows = []

    def normal(self, *shape):
        return torch.randn(shape, device=DEVICE).to(self.dtype)

    def positive(self, *shape):
        return self.normal(*shape).abs() + 0.5

    def whole(self, end, *shape):
        return torch.randint(end, shape, device=DEVICE)

    def add(self, name, ops, function, *operands):
        tensors = [self.normal(*x) if isinstance(x, tuple) else x for x in operands]
        self.rows.append((name, set(ops.split()), function, tensors))

    def both(self, name, op, function, *operands):
        self.add(name, f"{op} {op}_backward", with_gradient(function), *operands)


def products(t):
    image, filters = (2, 4, 7, 6), (6, 2, 3, 2)
    t.both(
        "conv", "conv", lambda *a: functional.conv2d(*a, (2, 1), (1, 0), 1, 2), image, filters, (6,)
    )
    t.both("conv1d", "conv", lambda *a: functional.conv1d(*a, dilation=2), (2, 3, 9), (4, 3, 3))
    transposed = with_gradient(lambda x, w: functional.conv_transpose2d(x, w, None, 2, 1, 1))
    t.add("transposed", "conv_transpose conv_backward", transposed, image, (4, 3, 3, 3))
    lists = ([2], [1], [1], False, [0], 2)
    t.add("short lists", "conv", lambda x, w: aten.convolution(x, w, None, *lists), image, filters)
    flags = (False, False, True, False)
    t.add(
        "_conv", "conv", lambda x, w: aten._convolution(x, w, None, *lists, *flags), image, filters
    )
    t.add("linear", "matmul reduce_sum", with_gradient(functional.linear), (5, 8), (3, 8), (3,))
    factors = (2, 1, 3), (2, 5, 8), (2, 8, 3)
    t.add("baddbmm", "matmul", lambda *a: torch.baddbmm(*a, beta=0.5, alpha=2), *factors)
    t.add("addmv_", "matmul", torch.Tensor.addmv_, (5,), (5, 8), (8,))
    if ON_GPU and t.dtype == torch.bfloat16 and "dtype" in aten.mm.overloads():
        t.add(
            "out_dtype", "matmul", lambda a, b: aten.mm.dtype(a, b, torch.float32), (5, 8), (8, 3)
        )


def attention(t):
    if not hasattr(aten, "_scaled_dot_product_flash_attention_for_cpu"):
        return
    from torch.nn.attention import SDPBackend, sdpa_kernel

    kernels = ["FLASH"]
    if ON_GPU:
        kernels = ["EFFICIENT", *(["FLASH", "CUDNN"] if t.dtype == torch.bfloat16 else [])]
    for kernel in kernels:

        def attend(q, k, v, mask=None, kernel=kernel, **options):
            with sdpa_kernel(getattr(SDPBackend, f"{kernel}_ATTENTION")):
                return functional.scaled_dot_product_attention(q, k, v, mask, **options)

        q, k, mask = (2, 2, 9, 16), (2, 2, 16, 16), t.normal(2, 1, 9, 16)
        t.both(kernel, "attention", lambda *a, f=attend: f(*a, scale=0.4), q, k, k)
        t.both(f"{kernel} causal", "attention", lambda *a, f=attend: f(*a, is_causal=True), q, q, q)
        t.add(f"{kernel} inference", "attention", attend, q, k, k)
        if kernel != "FLASH" or not ON_GPU:
            t.both(f"{kernel} mask", "attention", lambda *a, f=attend, m=mask: f(*a, m), q, k, k)
            t.both(
                f"{kernel} oblong", "attention", lambda *a, f=attend: f(*a, is_causal=True), q, k, k
            )
        if kernel == "EFFICIENT":
            t.both("dmask", "attention", attend, q, k, k, mask)
        if kernel == "FLASH" and ON_GPU:
            flash = aten._scaled_dot_product_flash_attention
            t.both("lower right", "attention", lambda *a, f=flash: f(*a, 0, True)[0], q, k, k)


def norms(t):
    image, channels = (3, 4, 5, 2), (4,)

    def batch_norm(training):
        running = t.normal(4), t.positive(4)
        return with_gradient(lambda x, *a: functional.batch_norm(x, *running, *a, training, 0.3))

    operands = image, channels, channels
    t.add("batch norm", "batch_norm_training batch_norm_backward", batch_norm(True), *operands)
    t.add("frozen", "batch_norm batch_norm_backward", batch_norm(False), *operands)
    t.add("instance norm", "batch_norm_training", with_gradient(functional.instance_norm), image)
    for name, op, options in [
        ("_native_batch_norm_legit", "batch_norm_training", [True]),
        ("_native_batch_norm_legit_functional", "batch_norm_training", [True]),
        ("_native_batch_norm_legit_no_training", "batch_norm", []),
        ("_batch_norm_with_update", "batch_norm_training", []),
    ]:
        if hasattr(aten, name) and t.dtype == torch.float32:
            kernel = getattr(aten, name)
            run = lambda *a, f=kernel, o=options: f(*a, *o, 0.2, 1e-3)  # noqa: E731
            t.add(name, op, run, *operands, channels, t.positive(4))
    t.both(
        "layer norm",
        "layer_norm",
        lambda x, *a: functional.layer_norm(x, (5, 2), *a),
        image,
        (5, 2),
        (5, 2),
    )
    t.both("bare layer norm", "layer_norm", lambda x: functional.layer_norm(x, (9,)), (4, 9))
    t.both("group norm", "group_norm", lambda x, *a: functional.group_norm(x, 2, *a), *operands)
    if ON_GPU and hasattr(aten, "_fused_rms_norm_backward"):
        t.both("rms norm", "rms_norm", lambda x, w: functional.rms_norm(x, (8,), w), (3, 8), (8,))


def pooling(t):
    for name, x in [("batch", (2, 3, 7, 6)), ("single", (3, 7, 6))]:
        t.both(f"max {name}", "max_pool", lambda x: functional.max_pool2d(x, 3, 2, 1, 1, True), x)
        t.both(f"average {name}", "avg_pool", lambda x: functional.avg_pool2d(x, (3, 2)), x)
        t.both(
            f"fitted max {name}",
            "adaptive_max_pool",
            lambda x: functional.adaptive_max_pool2d(x, (3, 4)),
            x,
        )
        t.both(
            f"fitted {name}",
            "adaptive_avg_pool",
            lambda x: functional.adaptive_avg_pool2d(x, (3, 4)),
            x,
        )
    t.both(
        "divisor",
        "avg_pool",
        lambda x: functional.avg_pool2d(x, 3, 2, 1, True, False, 5),
        (2, 3, 7, 6),
    )
    t.both("max 3-D", "max_pool", lambda x: functional.max_pool3d(x, 2), (1, 2, 4, 5, 4))
    t.both("max 1-D", "max_pool", lambda x: functional.max_pool1d(x, 2), (2, 3, 9))


def activations(t):
    x = t.normal(3, 37) * 3
    for op in ("relu", "gelu", "silu", "mish", "sigmoid", "tanh", "elu", "leaky_relu", "softplus"):
        t.both(op, op, getattr(functional, op), x)
    t.both("gelu tanh", "gelu", lambda x: functional.gelu(x, approximate="tanh"), x)
    t.both("hardswish", "hard_swish", functional.hardswish, x)
    t.both("hardsigmoid", "hard_sigmoid", functional.hardsigmoid, x)
    t.both("relu6", "clip", functional.relu6, x)
    t.add("selu_", "selu elu_backward", with_gradient(lambda x: torch.selu_(x.clone())), x)
    t.both("softmax", "softmax", lambda x: x.softmax(0), x)
    t.both("log_softmax", "log_softmax", lambda x: x.log_softmax(-1), x)
    if hasattr(aten, "_safe_softmax"):
        t.add("safe softmax", "softmax", lambda x: aten._safe_softmax(x, 1, torch.float32), x)
    functions = "neg abs sign floor ceil round reciprocal sqrt rsqrt exp expm1 log log1p erf"
    for op in functions.split():
        t.add(op, op, getattr(torch, op), t.positive(37))


def arithmetic(t):
    x, row, counts = (3, 37), (37,), t.whole(9, 37)
    t.add("plain", "add sub mul div", lambda a, b: (a + b) * (a - b) / b, x, row)
    t.add("numbers", "multiply_add divide_add", lambda a: (1.1 - a * 0.7 + 0.3) / 0.9, x)
    t.add("alpha", "multiply_add", lambda a, b: a.sub_(b, alpha=0.3).add_(b, alpha=-1.7), x, row)
    t.add("rsub", "multiply_add", lambda a, b: torch.rsub(a, b, alpha=3), x, row)
    t.add("out", "add", lambda a, b, c: torch.add(a, b, out=c), x, row, x)
    t.add("promoted", "multiply_add divide_add", lambda a, n: a * n + n / 7, x, counts * 99)
    t.add("host scalar", "multiply_add", torch.mul, x, torch.tensor(0.1, dtype=torch.float64))
    t.add("narrowed", "multiply_add", torch.Tensor.add_, x, t.normal(37).double() / 3)
    t.add("integers", "multiply_add sub", lambda n: (n * 3 + 1 - n).int().add_(n, alpha=2), counts)
    t.add("addcmul", "multiply_add", lambda a, b: a.addcmul_(b, b, value=0.001), x, row)
    t.add("addcdiv", "divide_add", lambda *a: torch.addcdiv(*a, value=-0.3), x, row, t.positive(37))
    t.add("lerp", "lerp", lambda a, b: a.lerp_(b, 0.1).lerp(b, 0.9).lerp(b, b), x, row)
    t.add("pow", "pow rsqrt", lambda a: (a**3.0, a**2, 2**a, a**a, a**-0.5), t.positive(37))
    tenths = (counts / 10).to(t.dtype)
    t.add("compare", "greater equal less_equal", lambda a: (a > 0.1, a == 0.3, a <= a[0]), tenths)
    t.add("logic", "not_equal bitwise_and bitwise_not", lambda n: ~((n != 2) & (n < 7)), counts)
    t.add(
        "where", "where", lambda a: torch.where(a > 0, a, 0.1).masked_fill_(a < -1, -torch.inf), x
    )
    t.add("clamp", "clip max", lambda a, b: a.clamp(-0.3, 0.7).clamp_(max=0.1).clamp_min(b), x, row)


def moving(t):
    x, picks = (3, 4, 5), t.whole(3, 2, 6)
    t.add(
        "copy",
        "copy cast",
        lambda a, b: a.mT.clone().copy_(b).long().bool(),
        x,
        t.normal(4).double(),
    )
    t.add(
        "fill",
        "expand",
        lambda a: (a.fill_(0.1).zero_(), a.new_full((2,), 7), torch.ones_like(a)),
        x,
    )
    t.add("arange", "range", lambda: [torch.arange(2, 40, n, device=DEVICE) for n in (3, 0.7)])
    t.add("cat", "concat", lambda a, b, c: torch.cat([a, b, c], -2), x, (0,), (3, 1, 5))
    t.add("stack", "concat", lambda a: torch.stack([a, -a], -1), x)
    t.add("repeat", "tile", lambda a: a.repeat(2, 1, 2, 1), x)
    t.add("triangles", "trilu", lambda a: a.tril(1).triu_(-1), x)
    t.add("pad", "pad", lambda a: functional.pad(a, (1, 2, -1, 3), value=0.1), x)
    t.add("slices", "pad", with_gradient(lambda a: a[1:, -2, -3:-1]), x)
    embed = with_gradient(lambda w, i: functional.embedding(i, w, padding_idx=1))
    t.add("embedding", "gather scatter_nd", embed, (4, 5), t.whole(4, 3, 200))
    t.add("index", "index", lambda a, i: (a[i], a[:, i[0], i[:, :1]], a[i, i - 3]), x, picks)
    t.add("index_select", "gather", lambda a, i: a.index_select(1, i[0]), x, picks)
    gather = with_gradient(lambda a, i: a.gather(1, i))
    t.add("gather", "gather_elements scatter_elements", gather, (2, 3), picks)


def reductions(t):
    x, counts = (3, 4, 5), t.whole(3, 4, 9)
    t.add("sum", "reduce_sum", lambda a: (a.sum(), a.sum((0, -1), True, dtype=torch.float32)), x)
    t.add("counts", "reduce_sum cumsum", lambda n: ((n > 0).sum(1), (n > 0).cumsum(-1)), counts)
    t.add("mean", "reduce_mean cumsum", lambda a: a.mean(1).cumsum(0), x)
    t.add("extremes", "reduce_max reduce_min", lambda a: (a.amax(1).min(), (a > 0).any(0).all()), x)
    t.add(
        "norm", "reduce_l2 reduce_lp", lambda a: [torch.linalg.vector_norm(a, p) for p in (2, 3)], x
    )
    t.add("places", "arg_max arg_min", lambda n: (n.argmax(), n.argmin(1, True)), counts)
    t.add("orders", "top_k", lambda a: (a.max(1), a.min(0, True), a.topk(2), a.sort(1)), x)
    weight = t.positive(5)
    for reduction in ("mean", "sum", "none"):
        for name, shape, scale in [("rows", (40, 5), None), ("maps", (2, 5, 3, 4), weight)]:
            loss = partial(
                functional.cross_entropy, weight=scale, ignore_index=2, reduction=reduction
            )
            t.both(f"{reduction} {name}", "nll_loss", loss, shape, t.whole(5, shape[0], *shape[2:]))


def optimizers(t):
    def train(kind, **options):
        def run(a, b):
            optimizer = kind([a, b], lr=0.01, weight_decay=0.1, **options)
            for _ in range(2):
                a.grad, b.grad = a.sin(), b.cos()
                torch.nn.utils.clip_grad_norm_([a, b], 1, foreach=options["foreach"])
                optimizer.step()
            optimizer.zero_grad(set_to_none=False)

        return run

    for foreach in (False, True):
        op = "for_each" if foreach else "multiply_add"
        sgd = train(torch.optim.SGD, momentum=0.9, foreach=foreach)
        t.add(f"SGD {foreach}", op, sgd, (3, 37), (5,))
        adam = train(torch.optim.AdamW, amsgrad=True, foreach=foreach)
        t.add(f"AdamW {foreach}", op, adam, (3, 37), (5,))
    t.add("scalars", "for_each", lambda *a: torch._foreach_addcmul(a, a, a, [2, 0.3]), (4,), (9,))


def draws(t):
    x = (3, 37)
    t.add(
        "dropout",
        "for_each multiply_add",
        with_gradient(lambda a: torch.native_dropout(a, 0.3, True)[0]),
        x,
    )
    t.add("bernoulli", "drawn", lambda a: a.bernoulli_(0.4), x)
    t.add("uniform", "drawn", lambda a: torch.rand_like(a.uniform_(-0.3, 0.1)), x)
    t.add("normal", "drawn", lambda a: torch.randn_like(a.normal_(5, 0.1)), x)
    t.add("whole", "drawn", lambda a: (torch.randint_like(a, -2, 9), torch.randperm(9)), x)


def rows():
    torch.manual_seed(0)
    parts = (products, attention, norms, pooling, activations, arithmetic, moving, reductions)
    for dtype in (torch.float32, torch.bfloat16):
        table = Table(dtype)
        for part in (*parts, optimizers, draws):
            part(table)
        for name, *rest in table.rows:
            yield f"{name} {str(dtype)[6:]}", *rest
