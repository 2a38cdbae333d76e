"""PyTorch's composite functions are judged as a whole, and run as they would without firstdiff."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from judging import gravest, layers_of
from planted_faults import Planted
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

import firstdiff

pytestmark = pytest.mark.filterwarnings("ignore:.*(Overriding|other operators|padding='same')")
aten = torch.ops.aten


def values(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


X, IMAGES, CHANNELS = values(6, 5), values(3, 4, 6, 6) + 2, values(4).abs() + 0.5
CLASSES, SIGNS = torch.tensor([0, 4, 2, 2, 1, 3]), torch.tensor([1.0, -1, 1, -1, -1, 1])
OTHER, THIRD, FILTERS = values(5, 6).t(), values(7, 5)[:6], values(4, 4, 2, 2)
LOGS = values(8, 2, 5).log_softmax(2)


def cast(dtype, function, *args, **kwargs):
    def own(it):
        is_float = torch.is_tensor(it) and it.is_floating_point()
        return it.to(dtype, copy=True) if is_float else it

    args, kwargs = list(map(own, args)), {name: own(it) for name, it in kwargs.items()}
    return lambda: function(*args, **kwargs)


def calls(dtype):
    """By the name of the layer, and what tells calls of one function apart."""
    attend, stats = F.scaled_dot_product_attention, (CHANNELS, CHANNELS, CHANNELS, CHANNELS)
    table = {
        "batch_norm": (F.batch_norm, IMAGES, *stats, True),
        "batch_norm in evaluation": (F.batch_norm, IMAGES, *stats),
        "instance_norm": (F.instance_norm, IMAGES, None, None, CHANNELS),
        "instance_norm with statistics": (F.instance_norm, IMAGES, *stats),
        "layer_norm": (F.layer_norm, X, [5], X[0], X[1]),
        "group_norm": (F.group_norm, IMAGES, 2, CHANNELS),
        "rms_norm": (F.rms_norm, X, [5], X[0]),
        "scaled_dot_product_attention": (attend, IMAGES - 2, IMAGES - 2, IMAGES, None, 0.0, True),
        "scaled_dot_product_attention in 2-D": (attend, X, OTHER, THIRD, X @ X.t() > 0),
        "scaled_dot_product_attention in 5-D": (attend, IMAGES[None] - 2, IMAGES - 2, IMAGES),
        "conv1d": (F.conv1d, IMAGES[0, :, 0], FILTERS[..., 0], CHANNELS, 2, 1),
        "conv2d": (F.conv2d, IMAGES, FILTERS, CHANNELS, 1, "same"),
        "conv3d": (F.conv3d, IMAGES[None], values(2, 3, 2, 2, 2)),
        "conv_transpose2d": (F.conv_transpose2d, IMAGES, FILTERS, CHANNELS, 2, 1, 1),
        "interpolate": (F.interpolate, IMAGES, None, 1.7, "bilinear"),
        "interpolate to the nearest": (F.interpolate, IMAGES, (9, 4)),
        "cross_entropy_loss": (F.cross_entropy, X, CLASSES),
        "cross_entropy_loss smoothed": (aten.cross_entropy_loss, X, CLASSES, X[0].abs(), 1, 2, 0.2),
        "cross_entropy_loss of shares": (F.cross_entropy, X, OTHER.softmax(1)),
        "nll_loss_nd": (F.nll_loss, X.log_softmax(1), CLASSES),
        "kl_div": (torch.kl_div, X.log_softmax(1), OTHER.softmax(1), 2),
        "l1_loss": (F.l1_loss, X, OTHER),
        "poisson_nll_loss": (F.poisson_nll_loss, X, OTHER.abs() * 2, True, True),
        "cosine_embedding_loss": (F.cosine_embedding_loss, X, OTHER, SIGNS),
        "hinge_embedding_loss": (F.hinge_embedding_loss, X[:, 0].abs(), SIGNS),
        "margin_ranking_loss": (F.margin_ranking_loss, X[:, 0], X[:, 1], SIGNS, 0.5),
        "triplet_margin_loss": (F.triplet_margin_loss, X, OTHER, THIRD, 2.0),
    }
    if dtype == torch.float32:
        table["ctc_loss"] = (
            F.ctc_loss,
            LOGS,
            torch.tensor([[1, 2], [3, 3]]),
            [8, 7],
            [2, 2],
            0,
            "sum",
        )
        table["multilabel_margin_loss"] = (
            F.multilabel_margin_loss,
            X[:3, :2],
            CLASSES.view(3, 2) % 2,
        )
    return {name: cast(dtype, *row) for name, row in table.items()}


@contextlib.contextmanager
def replaced(name, function):
    """PyTorch with other logic for a composite function, in every dtype."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(name, function, "CompositeImplicitAutograd")
        yield


def scaled_last(call):
    """The call with a fault in its composite function, after all of that one's own operators."""

    class Scaling(torch.utils._python_dispatch.TorchDispatchMode):
        _should_skip_dynamo = classmethod(lambda _: False)
        count, last = 0, -1

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            first = result[0] if isinstance(result, tuple) else result
            if torch.is_tensor(first) and first.is_floating_point():
                self.count += 1
                if self.count == self.last:
                    return (first * 1.25, *result[1:]) if first is not result else first * 1.25
            return result

    with Scaling() as counting:
        call()

    def faulty():
        with Scaling() as scaling:
            scaling.last = counting.count
            call()

    return faulty


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_each_is_a_layer_after_its_operators_and_passes(dtype):
    for name, layers in layers_of(calls(dtype)).items():
        assert len(layers) > 1 and layers[-1]["layer"].endswith("/" + name.split()[0]), name
        assert gravest(layers) == "rounding", (name, layers)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrong_whole_of_right_operators_is_found(dtype):
    faulty = {name: scaled_last(call) for name, call in calls(dtype).items()}
    for name, (*parts, whole) in layers_of(faulty).items():
        assert (gravest(parts), whole["verdict"]) == ("rounding", "wrong"), name


def test_a_large_loss_is_judged_in_pieces():
    x, y, signs = values(600, 500), values(500, 600).t(), values(600).sign()
    large = {
        "l1": lambda: F.l1_loss(x, y, reduction="none"),
        "cosine": lambda: F.cosine_embedding_loss(x, y, signs),
        "shares": lambda: F.cross_entropy(x, y.softmax(1), x[0].abs()),
    }
    found = layers_of({**large, **{(name,): scaled_last(it) for name, it in large.items()}})
    assert [it[-1]["verdict"] for it in found.values()] == ["rounding"] * 3 + ["wrong"] * 3


def test_a_query_without_keys_may_give_any_mean_of_the_values(program):
    def with_finite_mask(q, k, v, mask, *_):
        """As PyTorch 2.11 does for cuDNN."""
        return (q @ k.t() / 5**0.5 - 65504 * ~mask).softmax(1) @ v * factor

    mask = torch.ones(6, 6, dtype=torch.bool).tril(-1)
    for first_row, verdict in ((1, "rounding"), (1000, "incomplete")):
        factor = torch.tensor([[first_row]] + [[1.0]] * 5)
        recording = firstdiff.record(f"{verdict}.h5", quiet=True)
        with replaced("scaled_dot_product_attention", with_finite_mask), recording:
            F.scaled_dot_product_attention(X, OTHER, THIRD, mask)
        assert recording.verdict == verdict


def updating_copies(x, weight, bias, mean, variance, training, momentum, eps, _):
    """As on cuDNN's path in PyTorch 2.11."""
    statistics = mean.contiguous(), variance.contiguous()
    return torch.native_batch_norm(x, weight, bias, *statistics, training, momentum, eps)[0]


def normalize(strided=True):
    both = torch.tensor([[0.0, 1.0]] * 4)
    mean, variance = both.unbind(1) if strided else both.t().contiguous()
    F.batch_norm(IMAGES, mean, variance, CHANNELS, CHANNELS, training=True)


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_statistics_that_were_never_written_are_wrong(program, session, mode):
    with replaced("batch_norm", updating_copies), mode():
        with session("healthy.h5", quiet=True) as healthy:
            normalize(strided=False)
        with session("b.h5", quiet=True) as faulty:
            normalize()
    assert (healthy.verdict, faulty.verdict) == ("rounding", "wrong")
    found = program.report("check", "b.h5", status=1)["first_divergence"]
    assert (found["layer"], found["index"], found["capture"]) == ("batch_norm", [0], 0)
    assert "running_mean" in found["tensor"]
    assert found["reference"] == pytest.approx(0.1 * IMAGES[:, 0].mean().item())


FAULTY_STACK = """
import torch, warnings
warnings.simplefilter("ignore")
def updating_copies(x, weight, bias, mean, variance, training, momentum, eps, _):
    statistics = mean.contiguous(), variance.contiguous()
    return torch.native_batch_norm(x, weight, bias, *statistics, training, momentum, eps)[0]
library = torch.library.Library("aten", "IMPL")
library.impl("batch_norm", updating_copies, "CompositeImplicitAutograd")
"""


def test_a_replay_on_a_faulty_stack_finds_it_and_packs_it(program, monkeypatch, tmp_path):
    with firstdiff.record("b.h5", quiet=True):
        normalize()
    Path("stack").mkdir()
    Path("stack/sitecustomize.py").write_text(FAULTY_STACK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "stack"))
    found = program.replay("b.h5", status=1)["first_divergence"]
    assert (found["layer"], found["side"]) == ("batch_norm", "replay")
    program.run("reduce", "b.h5", "--python", sys.executable, "-o", "small.h5")
    program.run("pack", "small.h5", "--python", sys.executable, "-o", "issue.zip")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", "issue.zip", "issue"], check=True)
    (script,) = Path("issue").rglob("repro.py")
    assert "torch.ops.aten.batch_norm(" in script.read_text()
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_a_fault_in_an_operator_stays_the_first(program):
    with Planted("convolution", lambda y: y.mul_(2)), firstdiff.record("b.h5", quiet=True):
        F.conv2d(IMAGES, FILTERS)
    assert program.report("check", "b.h5", status=1)["first_divergence"]["layer"] == "convolution"


def layer_names(program, bundle):
    return [it["layer"] for it in program.report("check", bundle)["layers"]]


def test_a_call_that_only_passes_its_operands_on_is_a_layer_once(program):
    with firstdiff.record("b.h5", quiet=True):
        for _ in range(2):
            F.conv2d(IMAGES, FILTERS)
            F.cross_entropy(X, CLASSES)
    names = layer_names(program, "b.h5")
    assert {"convolution#2", "conv2d", "cross_entropy_loss#2"} <= set(names)
    assert "conv2d#2" not in names


def test_two_recordings_pair_up_although_their_statistics_differ(program):
    def nudge(y):
        y.mul_(1 + 2**-23)

    for bundle, change in (("a.h5", lambda y: None), ("b.h5", nudge)):
        norm = torch.nn.BatchNorm2d(4, momentum=1.0)
        with Planted("exp", change), firstdiff.record(bundle, quiet=True):
            norm(IMAGES.exp())
            norm(IMAGES[:2].exp())
    assert program.report("compare", "a.h5", "b.h5")["verdict"] == "rounding"


def test_a_replay_has_the_autocast_of_the_call_and_needs_no_pytorch(program):
    with firstdiff.record("b.h5", quiet=True) as recording, torch.autocast("cpu"):
        y = F.conv2d(IMAGES, FILTERS, CHANNELS, padding="same")
        F.cross_entropy(y, IMAGES[:, 0].long().clamp(0, 3))
        F.l1_loss(y, IMAGES)
    assert recording.verdict == "rounding"
    assert program.replay("b.h5")["verdict"] == "identical"
    loss = program.report("compare", "b.h5", "--native")["layers"][-1]
    assert (loss["layer"], loss["replay"]["status"]) == ("l1_loss", "skipped")


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
def test_the_bits_and_gradients_stay_the_same(program, session):
    def run():
        x = IMAGES.clone().requires_grad_()
        norm = torch.nn.InstanceNorm2d(4, track_running_stats=True)
        y = norm(F.conv2d(x, FILTERS, padding="same"))
        with sdpa_kernel(SDPBackend.MATH):
            F.scaled_dot_product_attention(y, y, y).square().sum().backward()
        mapped = torch.vmap(torch.func.grad(lambda row: F.layer_norm(row, [5])[0]))(X)
        dropped = F.scaled_dot_product_attention(y, y, y, dropout_p=0.5)
        return [
            x.grad,
            norm.running_var,
            mapped,
            dropped,
            *(it() for it in calls(X.dtype).values()),
        ]

    torch.manual_seed(0)
    plain = run()
    torch.manual_seed(0)
    with session("b.h5", quiet=True) as seen:
        observed = run()
    assert all(map(torch.equal, plain, observed))
    assert seen.verdict == "rounding"


def test_pytorch_takes_the_same_path(program):
    met = []

    class Noting(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            met.append(func)
            return func(*args, **(kwargs or {}))

    def attend(x):
        return F.scaled_dot_product_attention(x, x, x)

    attention = torch.nn.MultiheadAttention(6, 2, batch_first=True).eval()
    graph = make_fx(attend, tracing_mode="symbolic")(IMAGES).code
    with firstdiff.record("b.h5", quiet=True), torch.no_grad():
        attention(*[IMAGES[0]] * 3)
        with Noting():
            attend(IMAGES)
        assert make_fx(attend, tracing_mode="symbolic")(IMAGES).code == graph
    assert met == [F.scaled_dot_product_attention]
    assert "_native_multi_head_attention" in layer_names(program, "b.h5")
    assert not torch._C._dispatch_has_kernel_for_dispatch_key("aten::conv2d", "AutogradCPU")


def test_a_kernel_that_the_script_registers_is_called(program):
    with firstdiff.watch("b.h5", quiet=True), torch.library._scoped_library("aten", "IMPL") as own:
        own.impl("l1_loss", lambda x, target, reduction=1: x.sum(), "AutogradCPU")
        assert F.l1_loss(X, OTHER) == X.sum()
