"""Work that a recording did not see is never a pass, and data that the script loads is no work."""

import itertools
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import firstdiff
from firstdiff.recording.intercept.children import starts_python

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")
FORKING = multiprocessing.get_context("fork")


def layers(program, status=0):
    return {row["layer"]: row for row in program.report("check", "b.h5", status=status)["layers"]}


def missing(program):
    rows = layers(program, 125)
    return {name: row["note"] for name, row in rows.items() if row["verdict"] == "incomplete"}


def kernel(tensor, value):
    """Writes as a Triton kernel or an extension does."""
    np.from_dlpack(tensor.detach())[...] = value


def line_here():
    return f"test_unseen_work.py:{sys._getframe(1).f_lineno}"


@pytest.mark.sanitized
@pytest.mark.parametrize("make", [torch.empty_like, torch.zeros_like, torch.exp])
def test_a_write_past_the_dispatcher_is_listed_with_its_place(program, make):
    x = torch.randn(4, 4)
    with firstdiff.record("b.h5", quiet=True):
        for _ in range(3):
            y = make(x)
            kernel(y, 7)
            _, place = y @ x, line_here()
    ((name, note),) = missing(program).items()
    assert name == "unseen write before mm"
    assert place in note
    assert any(place in str(row["note"]) for row in program.replay("b.h5", status=125)["layers"])


def test_a_write_is_seen_if_the_memory_held_its_result_before(program):
    block = torch.full((1000,), 3.0)

    def recycle(*_, **__):
        return block

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("empty_like", recycle, "CPU")
        with firstdiff.record("b.h5", quiet=True):
            y = torch.empty_like(block)
            kernel(y, 3)
            y.sum()
    assert list(missing(program)) == ["unseen write before sum"]


def test_a_write_far_into_a_large_buffer_is_seen(program):
    with firstdiff.record("b.h5", keep="digest", quiet=True):
        cache = torch.empty(17 << 20)
        kernel(cache[-4:], 1)
        cache[-4:].sum()
    assert list(missing(program)) == ["unseen write before sum"]


def test_a_write_that_no_operator_follows_is_listed(program):
    weight = torch.ones(3)
    with firstdiff.record("b.h5", quiet=True):
        loss = torch.empty(())
        kernel(loss, 1)
        loss.item()
        weight.sum()
        kernel(weight, 2)
    assert list(missing(program)) == ["unseen write before item", "unseen write before the end"]


@pytest.mark.parametrize(
    ("reader", "read"),
    [
        ("print", str),
        ("tolist", lambda y: y.tolist()),
        ("numpy", np.asarray),
        ("save", lambda y: torch.save(y, "y.pt")),
    ],
)
def test_a_write_that_only_python_reads_is_listed(program, reader, read):
    with firstdiff.record("b.h5", quiet=True):
        y = torch.zeros(3)
        read(y)
        kernel(y, 1)
        read(y)
        del y
    assert list(missing(program)) == [f"unseen write before {reader}"]


def test_a_write_to_loaded_parameters_is_listed(program):
    model = nn.Linear(4, 4)
    torch.save(model.state_dict(), "weights.pt")
    model.load_state_dict(torch.load("weights.pt"), assign=True)
    with firstdiff.record("b.h5", quiet=True):
        model(torch.ones(2, 4))
        kernel(model.weight, 1)
        model(torch.ones(2, 4))
    assert list(missing(program)) == ["unseen write before Linear/addmm"]


def test_statistics_that_an_operator_updates_are_its_results(program):
    with firstdiff.record("b.h5", quiet=True):
        mean, variance = torch.zeros(3), torch.ones(3)
        torch.batch_norm_update_stats(torch.randn(8, 3), mean, variance, 0.1)
        mean + variance
    assert program.replay("b.h5")["verdict"] == "identical"


def test_loaded_data_and_unwritten_memory_are_ordinary_inputs(program):
    model = nn.Linear(4, 4)
    torch.save(model.state_dict(), "new.pt")
    torch.save(model.state_dict(), "old.pt", _use_new_zipfile_serialization=False)
    safetensors.torch.save_file(model.state_dict(), "model.safetensors")
    batch = np.zeros((2, 4), np.float32)
    shared = torch.from_numpy(batch)
    with firstdiff.record("b.h5", model, quiet=True) as recording:
        states = [torch.load("new.pt", mmap=mapped) for mapped in (False, True)]
        states.append(torch.load("old.pt", weights_only=False))
        for step, state in enumerate([*states, safetensors.torch.load_file("model.safetensors")]):
            model.load_state_dict(state, assign=step % 2 == 1)
            batch[:] = step
            model(shared) + torch.tensor([1.0, 2, 3, 4]) + torch.Tensor([1, 2, 3, 4])
        torch.empty(3, dtype=torch.int64).scatter_(0, torch.tensor([2, 0, 1]), torch.arange(3))
        torch.empty(5).clone().zero_()
        packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 1), [3, 2])
        nn.utils.rnn.pad_packed_sequence(packed)[1].sum()
    assert recording.verdict == "rounding", recording.report


class Extension(nn.Module):
    def forward(self, x):
        kernel(x, 2)
        return x


@pytest.mark.parametrize("left_out", [nn.ReLU(inplace=True), Extension()])
def test_a_write_by_a_module_that_is_left_out_is_an_ordinary_input(program, left_out):
    model = nn.Sequential(nn.Linear(4, 4), left_out, nn.Linear(4, 4))
    with firstdiff.record("b.h5", model, exclude="1", quiet=True):
        model(torch.randn(8, 4))
    assert list(layers(program)) == ["randn", "0/addmm", "2/addmm"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("fuses", [False, True])
def test_torchscript_is_listed_if_it_fuses(program, fuses):
    unit = torch.jit.CompilationUnit("def gate(x): return (x * 2 + 1).relu() * x\n")
    could_fuse, needed_llvm = (
        torch._C._jit_can_fuse_on_cpu(),
        torch._C._jit_get_te_must_use_llvm_cpu(),
    )
    torch._C._jit_override_can_fuse_on_cpu(fuses)
    torch._C._jit_set_te_must_use_llvm_cpu(False)
    with firstdiff.record("b.h5", quiet=True):
        for _ in range(4):
            unit.gate(x=torch.ones(8))
    torch._C._jit_override_can_fuse_on_cpu(could_fuse)
    torch._C._jit_set_te_must_use_llvm_cpu(needed_llvm)
    assert ("fused code" in layers(program, 125 if fuses else 0)) == fuses


def test_threads_are_recorded_once_they_compute(program):
    x = torch.ones(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with firstdiff.record("b.h5", quiet=True):
            target = x + 1
            pool.submit(target.copy_, x.double()).result()  # This only loads.
            pool.submit(lambda: target.exp().clone()).result()
            thread = threading.Thread(target=x.sin)
            thread.start()
            thread.join()
        assert pool.submit(torch._C._len_torch_dispatch_stack).result() == 0
    assert list(layers(program)) == ["add", "_to_copy", "exp", "clone", "sin"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_raises_is_listed(program):
    with firstdiff.record("b.h5", quiet=True):
        thread = threading.Thread(target=lambda: torch.ones(3).exp() / {}["scale"])
        thread.start()
        thread.join()
    assert "KeyError" in missing(program)["the rest of a thread"]


def test_a_thread_may_fill_one_half_of_a_buffer_while_the_other_is_read(program):
    batches, done = torch.rand(2, 50_000), threading.Event()

    def fill():
        for batch in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(batches)):
            buffer[1].copy_(batch)

    with firstdiff.record("b.h5", keep="digest", quiet=True) as recording:
        buffer = torch.zeros(2, 50_000)
        thread = threading.Thread(target=fill)
        thread.start()
        for _ in range(100):
            buffer[0].sum()
        done.set()
        thread.join()
    assert recording.verdict == "rounding", recording.report


@pytest.mark.parametrize("was_followed", [False, True])
def test_a_module_on_an_older_thread_is_listed(program, was_followed):
    inputs = queue.Queue()
    thread = threading.Thread(target=lambda: nn.ReLU()(inputs.get()))
    if was_followed:
        with firstdiff.record("a.h5", quiet=True) as earlier:
            thread.start()
        assert "a thread of the script went on" in earlier.report
    else:
        thread.start()
    with firstdiff.record("b.h5", quiet=True):
        inputs.put(torch.ones(3))
        thread.join()
    assert list(missing(program)) == ["ReLU/another thread"]


def in_process(method, target, *args):
    process = multiprocessing.get_context(method).Process(target=target, args=args)
    process.start()
    process.join()


@pytest.mark.parametrize(
    "start",
    [
        lambda x: in_process("fork", x.neg),
        lambda _: in_process("spawn", int),
        lambda _: subprocess.run([sys.executable, "-c", ""], check=True),
        lambda _: os.system(f"cd . && {sys.executable} -c ''"),
        lambda _: os.spawnv(os.P_WAIT, sys.executable, ["python", "-c", "1"]),
        lambda _: os.waitpid(os.posix_spawn(sys.executable, ["python", "-c", "1"], os.environ), 0),
    ],
)
def test_a_child_that_may_compute_is_listed(program, start):
    with firstdiff.record("b.h5", quiet=True):
        start(torch.ones(3))
    assert list(missing(program)) == ["child process"]


@pytest.mark.parametrize("kind", [FORKING.Pool, partial(ProcessPoolExecutor, mp_context=FORKING)])
def test_a_pool_that_is_older_than_the_recording_is_listed(program, kind):
    with kind(1) as pool:
        list(pool.map(abs, [1]))
        with firstdiff.record("b.h5", quiet=True):
            torch.tensor(list(pool.map(abs, [1]))).neg()
    assert list(missing(program)) == ["child process"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_that_only_make_inputs_are_not_listed(program, method):
    rows = torch.utils.data.TensorDataset(torch.ones(4, 3))
    with firstdiff.record("b.h5", quiet=True) as recording:
        subprocess.run(["ls", sys.executable], check=True)
        in_process("fork", int)
        with FORKING.Pool(1) as pool:
            pool.map(abs, [1])
        for (batch,) in torch.utils.data.DataLoader(
            rows, 2, num_workers=1, multiprocessing_context=method
        ):
            batch.exp()
    assert recording.verdict == "rounding", recording.report


def test_a_command_is_told_by_the_program_that_it_starts(tmp_path, monkeypatch):
    scripts = {"launch": "/usr/bin/env python3", "train": "/bin/sh\ntorchrun x", "list": "/bin/sh"}
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    commands = [["launch", "x"], ["env", "A=1", b"python3.9"], "bash run.sh", tmp_path / "a.py"]
    assert all(map(starts_python, [*commands, "train"]))
    assert not any(map(starts_python, [["git", "add", "a.py"], "nvidia-smi -L", "list", []]))


@pytest.mark.parametrize(
    ("choice", "listed"),
    [
        ({"include": "encoder"}, "encoder"),
        ({"include": ["0", "O"]}, "O"),
        ({"exclude": "*"}, "everything"),
    ],
)
def test_a_choice_of_modules_that_gets_nothing_is_no_pass(program, choice, listed):
    model = nn.Sequential(nn.Linear(4, 4))
    with firstdiff.record("b.h5", model, quiet=True, **choice):
        model(torch.ones(4))
    assert list(missing(program)) == [listed]


@pytest.mark.parametrize(("code", "status"), [(1, 125), ("no GPU", 125), (0, 0), (None, 0)])
def test_a_script_that_exits_with_an_error_is_no_pass(program, code, status):
    with pytest.raises(SystemExit), firstdiff.record("b.h5", quiet=True):
        torch.ones(3), sys.exit(code)
    assert "ones" in layers(program, status)


@pytest.mark.parametrize(
    ("fail", "status"),
    [
        (lambda x: nn.MultiheadAttention(4, 2)(x, x, x), 125),
        (lambda x: torch.testing.assert_close(x, x + 1), 0),
        (lambda x: np.testing.assert_allclose(x, x + 1), 0),
    ],
)
def test_only_the_scripts_own_assertion_is_a_proper_end(program, fail, status):
    with pytest.raises(AssertionError), firstdiff.record("b.h5", quiet=True):
        fail(torch.ones(3, 5))
    assert "ones" in layers(program, status)


def test_a_block_without_operators_is_no_pass(program):
    with firstdiff.record("b.h5", quiet=True) as recording:
        pass
    assert recording.verdict == "incomplete"
    program.replay("b.h5", status=125)
