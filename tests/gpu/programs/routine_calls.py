"""Digest recordings of loops, whose later turns are judged while the script goes on."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff

weight = torch.randn(1024, 1024, device="cuda") / 32
start = torch.randn(256, 1024, device="cuda")
beyond = torch.tensor([10**6], device="cuda")


class AfterTanh(TorchDispatchMode):
    def __init__(self, call, change):
        super().__init__()
        self.left, self.change = call, change

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.left -= func is torch.ops.aten.tanh.default
        if self.left == 0:
            self.left = -1
            self.change(result)
        return result


def loop(turns):
    x = start
    for _ in range(turns):
        x = (x @ weight).tanh().mul_(1.5)
    return x


def recording():
    return firstdiff.record("b.h5", keep="digest", quiet=True, force=True)


plain = loop(300)
side = torch.cuda.Stream()
with recording() as recorded:
    first = loop(300)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        second = loop(300)
torch.cuda.synchronize()
assert recorded.verdict == "rounding", recorded.report
assert torch.equal(plain, first) and torch.equal(plain, second)

with AfterTanh(200, lambda y: y[3, 4].add_(0.01)), recording() as recorded:
    loop(300)
found = recorded.summary()["first_divergence"]
assert (found["layer"], found["index"]) == ("tanh#200", [3, 4]), recorded.report

graph = torch.cuda.CUDAGraph()
with recording() as recorded, torch.cuda.stream(side):
    loop(300)
    graph.capture_begin()
    captured = loop(300)
    graph.capture_end()
graph.replay()
assert torch.equal(plain, captured) and recorded.verdict == "rounding", recorded.report

del graph
with recording() as recorded:
    loop(9)
    torch.cuda.empty_cache()
    torch.empty(torch.cuda.mem_get_info()[0] + (32 << 20), dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
    loop(9)
assert recorded.verdict == "rounding", recorded.report

try:
    with AfterTanh(200, lambda y: y[beyond]), recording() as recorded:
        loop(300).sum().item()
except RuntimeError:
    assert recorded.verdict == "incomplete" and "stopped recording" in recorded.report, (
        recorded.report
    )
    print("all as expected")
