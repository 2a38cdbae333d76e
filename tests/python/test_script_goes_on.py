"""Recording neither changes nor breaks the program."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention.bias import causal_upper_left

import firstdiff
from firstdiff.calls.schemas import is_device_fault
from firstdiff.core.session import CoreSession
from firstdiff.recording.stream import described_calls


def run(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True)


def record(script):
    return run("-m", "firstdiff", "record", "-o", "b.h5", script)


def verdicts(program, status=0):
    report = program.report("check", "b.h5", status=status)
    return {row["layer"]: row["verdict"] for row in report["layers"]}


def test_a_script_runs_as_it_does_alone(program):
    Path("script.py").write_text(
        "import atexit, os, pickle, sys, threading\n"
        "print('torch' in sys.modules, __name__, __file__, __spec__, sys.argv, sys.path[0])\n"
        "os.environ['OMP_NUM_THREADS'] = os.environ['MKL_NUM_THREADS'] = '1'\n"
        "import torch\n"
        "print(torch.get_num_threads(), type(torch.__loader__), type(torch.__spec__.loader))\n"
        "class State: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps(State())), torch.ones(2).tolist()))\n"
        "threading.Thread(target=lambda: [threading.main_thread().join(), torch.eye(2)]).start()\n"
    )
    alone, recorded = run("script.py"), record("script.py")
    assert (recorded.returncode, recorded.stdout) == (0, alone.stdout), recorded.stderr
    assert verdicts(program) == {"eye": "rounding", "ones": "rounding"}


def test_a_script_that_never_imports_pytorch_is_no_pass(program):
    Path("app").mkdir()
    Path("app/__main__.py").write_text("print(__name__)")
    done = record("app")
    assert (done.returncode, done.stdout) == (0, "__main__\n")
    assert program.report("check", "b.h5", status=125)["verdict"] == "incomplete"


def test_weights_at_any_address_are_recorded_and_replayed(program):
    memory = bytearray(b"\0" + np.arange(16, dtype=np.float32).tobytes())
    weight = torch.frombuffer(memory, dtype=torch.float32, offset=1)
    as_bytes = torch.frombuffer(memory, dtype=torch.uint8, offset=1)
    with firstdiff.record("b.h5", quiet=True) as recording:
        assert (weight + 1).sum() == 136
        as_bytes.clone()
        torch.empty(0).set_(as_bytes.untyped_storage()).neg()
    assert recording.verdict == "rounding"
    assert program.replay("b.h5")["verdict"] == "identical"


def test_the_gradient_of_a_complex_function_is_judged(program):
    x = torch.randn(5, 6, requires_grad=True)
    (expected,) = torch.autograd.grad(torch.fft.hfft(x, n=2).sum(), x)
    with firstdiff.record("b.h5", quiet=True):
        (found,) = torch.autograd.grad(torch.fft.hfft(x, n=2).sum(), x)
    assert torch.equal(found, expected)
    assert verdicts(program, 0)["backward/_fft_r2c"] == "rounding"


def test_a_tensor_subclass_can_be_made(program):
    q, k = torch.randn(1, 2, 4, 8), torch.randn(1, 2, 6, 8)
    attend = nn.functional.scaled_dot_product_attention
    with firstdiff.record("b.h5", quiet=True) as recording:
        found = attend(q, k, k, causal_upper_left(4, 6))
    assert recording.verdict == "rounding"
    assert torch.equal(found, attend(q, k, k, causal_upper_left(4, 6)))
    assert "__new__" not in vars(torch.Tensor)


@pytest.mark.filterwarnings("error:.*global hooks")
def test_compiled_code_runs_compiled_and_is_listed(program):
    def doubling(graph, _inputs):
        return lambda *operands: [2 * result for result in graph(*operands)]

    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), torch.ones(3)
    compiled = torch.compile(model, backend=doubling, fullgraph=True)
    with firstdiff.record("b.h5", model, quiet=True):
        found = compiled(x)
    assert torch.equal(found, 2 * model(x))
    assert verdicts(program, 1)["compiled"] == "wrong"


def test_a_model_can_be_exported_and_a_compiled_function_can_read_values(program):
    model, x = nn.Linear(3, 3), torch.ones(2, 3)
    compiled = torch.compile(lambda x: [*(x * 2).tolist(), str(x)], backend="eager")
    with firstdiff.record("b.h5", quiet=True):
        exported = torch.export.export(model, (x,), strict=True).module()
        assert torch.equal(exported(x), model(x))
        assert compiled(x) == [[2] * 3] * 2 + [str(x)]
    assert verdicts(program, 0)["Linear/addmm"] == "rounding"


def test_nothing_is_read_while_a_cuda_graph_is_captured(program, monkeypatch):
    with firstdiff.record("b.h5", quiet=True):
        x = torch.ones(3)
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_initialized", lambda: True)
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
            x.exp().sin()
    assert verdicts(program, 125) == {"ones": "rounding", "CUDA graph": "incomplete"}


def failing(*_):
    raise ZeroDivisionError("ours")


@pytest.mark.parametrize("part", ["encode", "describe_translation"])
def test_an_operator_that_firstdiff_fails_on_is_listed(program, monkeypatch, part):
    with firstdiff.record("b.h5", quiet=True):
        x = torch.ones(3)
        with monkeypatch.context() as patch:
            patch.setattr(described_calls, part, failing)
            x.neg_()
        assert x.sum().item() == -3
    assert verdicts(program, 125) == {"ones": "rounding", "neg_": "incomplete", "sum": "rounding"}


def test_an_error_within_a_message_ends_only_the_recording(program, monkeypatch):
    with firstdiff.record("b.h5", quiet=True) as recording:
        x = torch.ones(3)
        monkeypatch.setattr(CoreSession, "begin", failing)
        assert x.neg().sum().item() == -3
    assert recording.verdict == "incomplete"
    assert "stopped recording after ZeroDivisionError: ours" in recording.report
    assert verdicts(program, 125) == {"ones": "rounding", "the rest": "incomplete"}


def test_the_script_outlives_the_firstdiff_process(program, capsys):
    with firstdiff.record("b.h5", quiet=True) as recording:
        x = torch.ones(3)
        recording._connection._process.kill()
        assert x.neg().sum().item() == -3
    assert recording.verdict == "incomplete"
    assert "no bundle was written" in capsys.readouterr().err


def test_an_error_from_a_signal_handler_reaches_the_script(program):
    def time_out(*_):
        raise TimeoutError

    def signalled(x):
        os.kill(os.getpid(), signal.SIGUSR1)
        return torch.from_numpy(np.exp(x.numpy()))

    former = signal.signal(signal.SIGUSR1, time_out)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("exp", signalled, "CPU")
        with firstdiff.record("b.h5", quiet=True), pytest.raises(TimeoutError):
            torch.ones(3).exp()
    signal.signal(signal.SIGUSR1, former)
    assert verdicts(program) == {"ones": "rounding", "exp": "rounding"}


def test_a_script_that_is_killed_has_not_crashed(program):
    Path("killed.py").write_text(
        "import os, torch\n"
        "library = torch.library.Library('aten', 'IMPL')\n"
        "library.impl('exp', lambda x: os.kill(os.getpid(), 9), 'CPU')\n"
        "torch.ones(3).exp()\n"
    )
    assert record("killed.py").returncode == -9
    assert verdicts(program, 125) == {"ones": "rounding", "exp": "incomplete"}


@pytest.mark.parametrize(
    ("message", "is_fault"),
    [
        ("CUDA error: an illegal memory access was encountered", True),
        ("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`", True),
        ("CUDA error: no kernel image is available for execution on the device", False),
        ("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx`", False),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", False),
        ("cuDNN error: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH", False),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", False),
    ],
)
def test_a_stack_that_lacks_support_has_not_crashed(message, is_fault):
    assert is_device_fault(RuntimeError(message)) == is_fault
