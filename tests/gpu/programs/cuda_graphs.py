"""CUDA graphs that must not pass: one that is wrong, and those whose work is not all known."""

import ctypes

import torch

import firstdiff


def captured(work):
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def clear_unseen(tensor):
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    address, count = ctypes.c_uint64(tensor.data_ptr()), ctypes.c_size_t(tensor.numel())
    ctypes.CDLL("libcuda.so.1").cuMemsetD32Async(address, 0, count, stream)
    return tensor


def verdict_of(work, session=firstdiff.record):
    with session("b.h5", force=True) as block:
        graph, _result = captured(work)
        graph.replay()
    return block.verdict, block.report


x = torch.randn(4, 33, device="cuda")
early, _ = captured(x.sin)
with firstdiff.record("b.h5") as recording:
    early.replay()
assert recording.verdict == "incomplete"

verdict, report = verdict_of(lambda: clear_unseen(x.sin()[0]).cos())
assert verdict == "incomplete" and "kernels that no operator launched" in report
assert verdict_of(lambda: torch.dropout(x, 0.5, True))[0] == "incomplete"


def spoiled_while_captured(x):
    y = x.sin() / x.cos()
    if torch.cuda.is_current_stream_capturing():
        y[3, 30:] += 1
    return y


with torch.library._scoped_library("aten", "IMPL") as library:
    library.impl("tan", spoiled_while_captured, "CUDA")
    for session in (firstdiff.record, firstdiff.watch):
        verdict, report = verdict_of(lambda: (x / 4).tan() * 2, session)
        assert verdict == "wrong" and "cuda_graph" in report and "[3, 30]" in report
print("all as expected")
