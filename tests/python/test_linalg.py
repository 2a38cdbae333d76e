"""Linear algebra is judged by residuals, so what PyTorch leaves open passes."""

import functools
import math
from types import SimpleNamespace

import pytest
import torch
from judging import Spoil, layers_of, verdicts
from torch import linalg
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.referee import rules  # noqa: F401
from firstdiff.referee.core.case import RULES
from firstdiff.referee.core.expected import fits

aten = torch.ops.aten


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def calls_on(a):
    """For each operator, a call on the square matrices, and the positions of its float results."""
    b, tall = normal(*a.shape[:-1], 2, dtype=a.dtype), a[..., :-2]
    scale = a.abs().max().clamp(min=1e-30)
    definite = (a / scale) @ (a / scale).mH * scale
    factor, lu = linalg.cholesky_ex(definite).L, linalg.lu_factor_ex(a)[:2]
    ldl = linalg.ldl_factor_ex(a, hermitian=True)[:2]
    return {
        "linalg_solve_triangular": (
            lambda: linalg.solve_triangular(a, b.mT, upper=False, left=False, unitriangular=True),
            [0],
        ),
        "triangular_solve": (lambda: aten.triangular_solve(b, a, True, True), [0, 1]),
        "_linalg_solve_ex": (lambda: linalg.solve_ex(a, b[..., 0]), [0, 1]),
        "linalg_inv_ex": (lambda: linalg.inv_ex(a), [0]),
        "linalg_lu_solve": (lambda: linalg.lu_solve(*lu, b, adjoint=True), [0]),
        "linalg_ldl_solve": (lambda: linalg.ldl_solve(*ldl, b, hermitian=True), [0]),
        "cholesky_solve": (lambda: torch.cholesky_solve(b, factor), [0]),
        "linalg_lstsq": (lambda: linalg.lstsq(tall, b, driver="gelsd"), [0, 1, 3]),
        "linalg_pinv": (lambda: linalg.pinv(tall.mT), [0]),
        "linalg_cholesky_ex": (lambda: linalg.cholesky_ex(definite, upper=True), [0]),
        "linalg_lu": (lambda: linalg.lu(tall), [0, 1, 2]),
        "linalg_lu_factor_ex": (lambda: linalg.lu_factor_ex(tall.mT), [0]),
        "linalg_ldl_factor_ex": (lambda: linalg.ldl_factor_ex(a, hermitian=True), [0]),
        "linalg_qr": (lambda: linalg.qr(tall, "complete"), [0, 1]),
        "geqrf": (lambda: torch.geqrf(tall), [0, 1]),
        "_linalg_det": (lambda: linalg.det(a), [0, 1]),
        "_linalg_slogdet": (lambda: linalg.slogdet(a), [0, 1, 2]),
        "_linalg_eigh": (lambda: linalg.eigh(a, "U"), [0, 1]),
        "linalg_eig": (lambda: linalg.eig(a), [0, 1]),
        "_linalg_eigvals": (lambda: aten._linalg_eigvals(a), [0]),
        "_linalg_svd": (lambda: linalg.svd(tall), [0, 1, 2]),
        "linalg_polar": (lambda: linalg.polar(tall), [0, 1]),
    }


def further_calls(a):
    """Other arguments, and operators that refuse singular matrices."""
    b, definite, reflectors = normal(2, 6, 2, dtype=a.dtype), a @ a.mH, torch.geqrf(a)
    factor, lu = linalg.cholesky(definite), linalg.lu_factor(a)
    return {
        "cholesky_inverse": (lambda: torch.cholesky_inverse(factor), [0]),
        "linalg_matrix_sqrth": (lambda: linalg.matrix_sqrth(definite), [0]),
        "linalg_householder_product": (lambda: linalg.householder_product(*reflectors), [0]),
        "ormqr": (lambda: torch.ormqr(*reflectors, b.mT, left=False, transpose=True), [0]),
        "lu_unpack": (lambda: torch.lu_unpack(*lu), [0, 1, 2]),
        "linalg_lstsq": (lambda: linalg.lstsq(a[:1, :4], b[:, :4]), [0]),
        "linalg_pinv": (lambda: linalg.pinv(a, atol=1.0, hermitian=True), [0]),
        "linalg_qr": (lambda: linalg.qr(a, "r"), [1]),
        "_linalg_eigh": (lambda: linalg.eigvalsh(a), [0]),
        "_linalg_svd": (lambda: linalg.svdvals(a), [1]),
    }


def others_than(verdict, calls):
    return {name: found for name, found in verdicts(calls).items() if found != verdict}


def test_awkward_matrices_draw_no_objection():
    a, steps = normal(2, 6, 6), torch.arange(6.0)
    matrices = {
        "float64": a.double(),
        "tiny": a * 1e-20,
        "huge": a * 1e20,
        "ill-conditioned": 1 / (steps + steps[:, None] + 1),
        "of rank 2": a[..., :2] @ a[..., :2, :],
        "of ties": a.round().clamp(-1, 1),
        "defective": torch.ones(6, 6).triu(),
        "zero": torch.zeros(6, 6),
        "larger": normal(70, 70),
    }
    calls = {
        (kind, name): call
        for kind, matrix in matrices.items()
        for name, (call, _) in calls_on(matrix).items()
    }
    assert others_than("rounding", calls) == {}


def test_complex_matrices_draw_no_objection(tmp_path):
    a = normal(2, 6, 6, dtype=torch.complex64)
    calls = [*calls_on(a).values(), *further_calls(a).values()]
    with firstdiff.record(tmp_path / "b.h5", quiet=True) as recording:
        for call, _ in calls:
            call()
    assert recording.verdict == "rounding"


def test_empty_and_nonfinite_matrices_draw_no_objection():
    bad = normal(3, 4, 4)
    bad[0, 2, 1], bad[1, 3, 3] = math.nan, math.inf
    functions = (
        linalg.inv_ex,
        linalg.det,
        linalg.slogdet,
        linalg.lu,
        linalg.qr,
        linalg.cholesky_ex,
    )
    calls = {(f, "bad"): functools.partial(f, bad) for f in functions}
    for f in (*functions, linalg.svd, linalg.eigh, linalg.eig, linalg.pinv):
        calls[f, "empty"] = lambda f=f: (f(torch.ones(2, 0, 0)), f(torch.ones(0, 3, 3)))
    calls["no right side"] = lambda: linalg.solve(bad[2], torch.ones(4, 0))
    unused = bad[2].tril() + torch.full((4, 4), math.nan).triu(1)
    calls["unused triangle"] = lambda: linalg.solve_triangular(unused, bad, upper=False)
    assert others_than("rounding", calls) == {}


def last_row_zeroed(result):
    (result[..., -1, :] if result.dim() > 1 else result[-1:]).zero_()
    return result


def one_moved(result):
    result[(0,) * result.dim()] += result.abs().square().mean().sqrt() / 10
    return result


def test_each_spoiled_result_is_found():
    a, healthy, spoiled = normal(2, 6, 6), {}, {}
    changes = {"scaled": lambda it: it * 1.04, "moved": one_moved, "NaN": lambda it: it * math.nan}
    for group, calls in enumerate((calls_on(a), further_calls(a))):
        for name, (call, results) in calls.items():
            healthy[group, name] = call
            spoiled[group, name] = Spoil(call, name, last_row_zeroed, results[0])
            for result in results:
                for how, change in changes.items():
                    spoiled[group, name, result, how] = Spoil(call, name, change, result)
    found = verdicts({**{("healthy", name): it for name, it in healthy.items()}, **spoiled})
    assert {name for name, verdict in found.items() if verdict != "wrong"} == {
        ("healthy", name) for name in healthy
    }
    assert set(found.values()) == {"rounding", "wrong"}


def test_wrong_integers_are_found():
    a = normal(6, 6)
    definite, singular = a @ a.T, a * torch.tensor([1, 1, 0, 1, 1, 1])
    calls = {
        "pivots": Spoil(lambda: linalg.lu_factor_ex(a), "linalg_lu_factor_ex", torch.ones_like, 1),
        "blocks": Spoil(lambda: linalg.ldl_factor_ex(a), "linalg_ldl_factor_ex", torch.neg, 1),
        "not singular": Spoil(lambda: linalg.inv_ex(a), "linalg_inv_ex", torch.ones_like, 1),
        "singular": Spoil(
            lambda: linalg.lu_factor_ex(singular), "linalg_lu_factor_ex", torch.zeros_like, 2
        ),
        "definite": Spoil(
            lambda: linalg.cholesky_ex(definite), "linalg_cholesky_ex", torch.ones_like, 1
        ),
        "not definite": Spoil(
            lambda: linalg.cholesky_ex(-definite), "linalg_cholesky_ex", torch.zeros_like, 1
        ),
        "rank": Spoil(lambda: linalg.lstsq(a, a), "linalg_lstsq", lambda it: it - 1, 2),
    }
    assert others_than("wrong", calls) == {}


def test_a_solution_without_its_least_directions_is_judged():
    a, b = normal(8, 6) * torch.logspace(0, -3, 6), normal(8, 2)
    calls = {it: functools.partial(linalg.lstsq, a, b, 0.1, driver=it) for it in ("gelsy", "gelss")}
    assert others_than("rounding", calls) == {}
    spoiled = {it: Spoil(call, "linalg_lstsq", one_moved) for it, call in calls.items()}
    assert others_than("wrong", spoiled) == {}


def test_a_fault_that_float64_shares_never_passes():
    calls = {
        name: Spoil(call, name, lambda it: it * 1.04, results[0], shared=True)
        for name, (call, results) in calls_on(normal(6, 6)).items()
    }
    assert others_than("wrong", calls) == {}


def test_only_choices_that_are_open_pass():
    a, turn = normal(6, 6), linalg.qr(normal(6, 6)).Q
    signs, low = torch.tensor([1.0, -1, 1, 1, -1, -1]), a[:, :2] @ a[:2]

    def null_space_turned(u):
        return u @ torch.block_diag(torch.eye(2), linalg.qr(normal(4, 4)).Q)

    def times_i(parts):
        return parts.flip(-1) * torch.tensor([-1, 1])

    open_choices = {
        "signs": Spoil(lambda: linalg.eigh(a), "_linalg_eigh", lambda it: it * signs, 1),
        "basis": Spoil(lambda: linalg.eigh(torch.eye(6)), "_linalg_eigh", lambda _: turn, 1),
        "null space": Spoil(lambda: linalg.svd(low), "_linalg_svd", null_space_turned),
        "phase": Spoil(lambda: linalg.eig(a), "linalg_eig", times_i, 1),
        "order": Spoil(lambda: aten._linalg_eigvals(a), "_linalg_eigvals", lambda it: it.flip(0)),
    }
    assert others_than("rounding", open_choices) == {}
    twice = torch.diag(torch.tensor([1.0, 1, 2, 3, 3]))
    faults = {
        "signs of U alone": Spoil(lambda: linalg.svd(a), "_linalg_svd", lambda it: it * signs),
        "order": Spoil(lambda: linalg.eigvalsh(a), "_linalg_eigh", lambda it: it.flip(0)),
        "multiplicity": Spoil(
            lambda: aten._linalg_eigvals(twice),
            "_linalg_eigvals",
            lambda _: torch.tensor([[1.0, 0], [2, 0], [2, 0], [2, 0], [3, 0]]),
        ),
    }
    assert others_than("wrong", faults) == {}


def test_the_wrong_element_is_named_with_its_right_value():
    a = normal(6, 6)

    def moved(result):
        result[4, 2] += 0.05
        return result

    calls = {
        "linalg_inv_ex": (lambda: linalg.inv_ex(a), 0),
        "linalg_qr": (lambda: linalg.qr(a), 0),
        "_linalg_svd": (lambda: linalg.svd(a), 2),
        "_linalg_eigh": (lambda: linalg.eigh(a), 1),
    }
    spoiled = {name: Spoil(call, name, moved, i) for name, (call, i) in calls.items()}
    for name, (layer,) in layers_of(spoiled).items():
        call, i = calls[name]
        worst = layer["capture"]["worst"]
        assert worst["index"] == [4, 2], name
        assert worst["reference"] == pytest.approx(call()[i][4, 2].item(), abs=1e-4), name


def passes(operator, given, results, on_gpu):
    wide = {name: it.double() if torch.is_tensor(it) else it for name, it in given.items()}
    case = SimpleNamespace(given=given, wide=wide, results=results, on_gpu=on_gpu, roundoff=2**-24)
    return all(fits(results[i], it) for i, it in RULES[f"aten::{operator}"](case).items())


def test_cublas_may_stop_at_a_true_pivot_of_zero():
    a = torch.tensor([[0.0, 0, 1, -1], [0, 0, -1, -1], [0, 0, -1, -1], [-1, 0, 1, 0]])
    results = [a[[3, 1, 2, 0]], torch.tensor([4, 2, 3, 4]).int(), torch.tensor(2).int()]
    assert passes("linalg_lu_factor_ex", {"A": a, "pivot": True}, results, on_gpu=True)
    assert not passes("linalg_lu_factor_ex", {"A": a, "pivot": True}, results, on_gpu=False)
    a[2, 1] = 1
    assert not passes("linalg_lu_factor_ex", {"A": a, "pivot": True}, results, on_gpu=True)


def test_the_squares_of_cublas_may_overflow():
    a, results = normal(2, 3, 3), [torch.full((2, 3, 3), math.nan)] * 2
    assert passes("linalg_qr", {"A": a * 1e20, "mode": "reduced"}, results, on_gpu=True)
    assert not passes("linalg_qr", {"A": a * 1e20, "mode": "reduced"}, results, on_gpu=False)
    assert not passes("linalg_qr", {"A": a * 1e10, "mode": "reduced"}, results, on_gpu=True)


class OtherSigns(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        results = func(*args, **(kwargs or {}))
        if func is aten._linalg_eigh.default:
            results[1][:, ::2].neg_()
        if func is aten._linalg_svd.default:
            results[0][:, ::2].neg_()
            results[2][::2].neg_()
        return results


def test_other_signs_are_no_divergence(program):
    a = normal(8, 8)

    def record(bundle):
        with firstdiff.record(bundle, quiet=True):
            values, vectors = linalg.eigh(a)
            u, s, vh = linalg.svd((vectors * values) @ vectors.T)
            return vectors, (u * s) @ vh

    first = record("a.h5")
    with OtherSigns():
        second = record("b.h5")
    assert not torch.equal(first[0], second[0])
    assert program.report("compare", "a.h5", "b.h5")["first_divergence"] is None
    assert program.replay("b.h5")["first_divergence"] is None
