"""Work that a recording did not see is never a pass, and data that the script loads is no work."""

import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import firstdiff
from firstdiff.children import starts_python

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def layers(program, status=0):
    return {row["layer"]: row for row in program.report("check", "b.h5", status=status)["layers"]}


def missing(program):
    rows = layers(program, 125)
    return {name: row["note"] for name, row in rows.items() if row["verdict"] == "incomplete"}


def kernel(tensor, value):
    """Writes as a Triton kernel or an extension does."""
    tensor.detach().numpy()[...] = value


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


def test_a_write_by_a_module_that_is_left_out_is_an_ordinary_input(program):
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4))
    with firstdiff.record("b.h5", model, exclude="1", quiet=True):
        model(torch.randn(8, 4))
    assert list(layers(program)) == ["randn", "0/addmm", "2/addmm"]


def test_a_triton_kernel_is_listed_by_name(program, monkeypatch):
    class JITFunction:
        def __init__(self, fn):
            self.fn = fn

        def run(self, *args, grid, warmup, **kwargs):
            return None if warmup else self.fn(*args, **kwargs)

    def scale_kernel(x, run):
        kernel(x, run)

    torch._dynamo.reset()  # Imports it, before it could find the stand-in.
    stand_in = types.SimpleNamespace(JITFunction=JITFunction)
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", stand_in)
    with firstdiff.record("b.h5", quiet=True):
        x = torch.ones(3)
        JITFunction(kernel).run(x, 1, grid=1, warmup=True)
        _, place = JITFunction(scale_kernel).run(x, run=2, grid=1, warmup=False), line_here()
        assert x.sum() == 6
    assert list(missing(program)) == ["scale_kernel"]
    assert place in missing(program)["scale_kernel"]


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


def test_a_module_on_an_older_thread_is_listed(program):
    inputs = queue.Queue()
    thread = threading.Thread(target=lambda: nn.ReLU()(inputs.get()))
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
    ],
)
def test_a_child_that_may_compute_is_listed(program, start):
    with firstdiff.record("b.h5", quiet=True):
        start(torch.ones(3))
    assert list(missing(program)) == ["child process"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_that_only_make_inputs_are_not_listed(program, method):
    rows = torch.utils.data.TensorDataset(torch.ones(4, 3))
    with firstdiff.record("b.h5", quiet=True) as recording:
        subprocess.run(["ls", sys.executable], check=True)
        in_process("fork", int)
        for (batch,) in torch.utils.data.DataLoader(
            rows, 2, num_workers=1, multiprocessing_context=method
        ):
            batch.exp()
    assert recording.verdict == "rounding", recording.report


def test_a_command_is_told_by_the_program_that_it_starts(tmp_path, monkeypatch):
    (tmp_path / "launch").write_text("#!/usr/bin/env python3\n")
    (tmp_path / "launch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    commands = [["launch", "x"], ["env", "A=1", b"python3.9"], "bash run.sh", tmp_path / "a.py"]
    assert all(map(starts_python, commands))
    assert not any(map(starts_python, [["git", "add", "a.py"], "nvidia-smi -L", []]))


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


def test_a_block_without_operators_is_no_pass(program):
    with firstdiff.record("b.h5", quiet=True) as recording:
        pass
    assert recording.verdict == "incomplete"
    program.replay("b.h5", status=125)
