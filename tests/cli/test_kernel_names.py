"""The Python side of kernel names, against a stand-in CUPTI. It needs no PyTorch."""

import ctypes
import re
import threading
from contextlib import closing

import pytest
from model_tools import PROGRAM, ROOT

from firstdiff.runtime.kernel_names import KernelNames

HEADER = (ROOT / "kernels/cuda/driver/cupti_api.h").read_text()
CALLS = [int(call) for call in re.search(r"kLaunchCalls\{(.*)\}", HEADER)[1].split(",")]


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.delenv("FIRSTDIFF_NO_CUPTI", raising=False)
    file = PROGRAM.parent / "standins/cupti/libcupti.so.13"
    # Other tests bring PyTorch's own CUPTI into this process.
    monkeypatch.setattr("firstdiff.runtime.kernel_names._cupti_files", lambda: iter([file]))
    return ctypes.CDLL(str(file)).standin_launch


def test_names_are_distinct_and_of_this_thread(launch):
    with closing(KernelNames()) as kernels:
        with kernels.watching(True) as names:
            for call in CALLS:
                launch(call, b"_Z%d" % call)
            launch(CALLS[0], None)
            other = threading.Thread(target=launch, args=(CALLS[0], b"elsewhere"))
            other.start()
            other.join()
        assert not launch(CALLS[0], b"later")
    assert names == [f"_Z{call}" for call in CALLS]


def test_a_second_subscriber_gets_no_names_until_the_first_closes(launch):
    def names_from(kernels):
        with kernels.watching(True) as names:
            launch(CALLS[0], b"gemm")
        return names

    with closing(KernelNames()) as first, closing(KernelNames()) as second:
        assert names_from(first) == ["gemm"]
        assert names_from(second) == []
        first.close()
        assert names_from(first) == []
        with closing(KernelNames()) as third:
            assert names_from(third) == ["gemm"]


@pytest.mark.parametrize(("on_gpu", "switch"), [(False, ""), (True, "1")])
def test_cupti_is_left_alone(launch, monkeypatch, on_gpu, switch):
    monkeypatch.setenv("FIRSTDIFF_NO_CUPTI", switch)
    with closing(KernelNames()) as kernels, kernels.watching(on_gpu):
        assert not launch(CALLS[0], b"gemm")
