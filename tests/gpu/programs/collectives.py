"""Ranks that make healthy and spoiled collectives under firstdiff, on the loopback interface.

Usage: collectives.py BACKEND DEVICE RANKS SCENARIO...

Prints {scenario: [what each rank found]} as JSON, and leaves the bundles as SCENARIO.RANK.h5.
"""

import contextlib
import hashlib
import json
import multiprocessing
import os
import socket
import sys
from pathlib import Path

import torch
import torch._dynamo  # DistributedDataParallel would import it in each rank.
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.recording.collectives import meeting, windows

BACKEND, DEVICE, SIZE = sys.argv[1], sys.argv[2], int(sys.argv[3])
LAST = SIZE - 1
Op = dist.ReduceOp


class Faults(TorchDispatchMode):
    """Lies below firstdiff, and changes the result of one call as a faulty link would."""

    change, skipped = None, 0

    def plant(self, ranks, change, skipped=0):
        self.change, self.skipped = change if dist.get_rank() in ranks else None, skipped

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        returned = func(*args, **(kwargs or {}))
        if self.change and func.namespace == "c10d":
            self.skipped -= 1
            if self.skipped == -1:
                work = dist.Work.unbox(returned[-1])
                if work is not None:
                    work.wait()
                self.change(args[0][0] if isinstance(args[0], list) else args[0])
        return returned


FAULTS = Faults()


def values(*shape, dtype=torch.float32):
    return (torch.randn(shape) * 8).to(DEVICE, dtype)


def one_for_each_rank(count):
    return [values(count) for _ in range(SIZE)]


def digest(tensors):
    data = (it.detach().cpu().flatten().view(torch.uint8).tolist() for it in tensors)
    return hashlib.sha256(b"".join(map(bytes, data))).hexdigest()


@contextlib.contextmanager
def found_by(tool, name, found, **options):
    with tool(f"{name}.{dist.get_rank()}.h5", quiet=True, **options) as session:
        yield
    found.update(verdict=session.verdict, report=session.report, summary=session.summary())
    FAULTS.plant([], None)


@contextlib.contextmanager
def changed(module, constant, value):
    before = getattr(module, constant)
    setattr(module, constant, value)
    yield
    setattr(module, constant, before)


def every_kind():
    group, rank = dist.group.WORLD, dist.get_rank()
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        for op in (Op.SUM, Op.AVG, Op.PRODUCT, Op.MAX):
            dist.all_reduce(values(500, dtype=dtype), op)
    for dtype, op in ((torch.int64, Op.SUM), (torch.int8, Op.PRODUCT), (torch.int32, Op.MIN)):
        dist.all_reduce(values(50, dtype=dtype), op)
    dist.all_reduce(values(50) > 8)
    dist.all_reduce(values(5, dtype=torch.complex64))
    dist.all_reduce(values())
    dist.all_reduce(values(0))
    if BACKEND == "nccl" and hasattr(Op, "unbox"):
        dist.all_reduce(values(50, dtype=torch.float16), dist._make_nccl_premul_sum(0.3))
    later = values(3, 4)
    work = dist.all_reduce(later, async_op=True)
    dist.broadcast(values(3, 4), LAST)
    work.wait()
    later.add_(1)
    dist.reduce(values(7), LAST)
    dist.all_gather(one_for_each_rank(5), values(5))
    dist.gather(values(5), one_for_each_rank(5) if rank == LAST else None, LAST)
    dist.scatter(values(5), one_for_each_rank(5) if rank == LAST else None, LAST)
    dist.barrier()
    functional.all_reduce(values(9), "sum", group).add(1)
    functional.broadcast(values(9), LAST, group).add(1)
    if BACKEND == "gloo" and DEVICE == "cuda":
        return  # gloo has the rest only for the CPU in some releases.
    whole = values(SIZE, 6)
    dist.all_gather_into_tensor(whole.view(-1), whole[rank])
    dist.reduce_scatter_tensor(values(2, 3), values(2 * SIZE, 3))
    dist.reduce_scatter(values(4), one_for_each_rank(4))
    sent = [other + 1 for other in range(SIZE)]
    dist.all_to_all_single(
        values((rank + 1) * SIZE, 2), values(sum(sent), 2), [rank + 1] * SIZE, sent
    )
    with dist._coalescing_manager():
        dist.all_reduce(values(3))
        dist.all_reduce(values(4, 2))
    native, name = torch.ops._c10d_functional, group.group_name
    for result in (
        *native.all_reduce_coalesced([values(3), values(4)], "max", name),
        *native.all_gather_into_tensor_coalesced([values(3), values(4)], SIZE, name),
        native.all_gather_into_tensor(values(2, 3), SIZE, name),
        native.reduce_scatter_tensor(values(2 * SIZE, 3), "avg", SIZE, name),
        native.all_to_all_single(values(SIZE, 2), [1] * SIZE, [1] * SIZE, name),
    ):
        native.wait_tensor(result).add(1)


def healthy(found):
    store = dist.distributed_c10d._get_default_store()
    dist.all_reduce(values(1))
    dist.barrier()
    with found_by(firstdiff.record, "healthy", found):
        every_kind()
    dist.barrier()
    if hasattr(store, "list_keys"):
        found["keys"] = [key for key in store.list_keys() if "firstdiff" in key]
    dist.barrier()


def train(dtype, steps):
    torch.manual_seed(dist.get_rank())
    layers = torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 2)
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Sequential(*layers).to(DEVICE, dtype), bucket_cap_mb=0.0002
    )
    for _ in range(steps):
        model(values(4, 8, dtype=dtype)).square().mean().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
        model.zero_grad()
    return list(model.parameters())


def training(found):
    def both():
        return train(torch.float32, 2) + train(torch.bfloat16, 2)

    found["alone"] = digest(both())
    with found_by(firstdiff.record, "training", found):
        weights = both()
    found["bits"] = digest(weights)


def spoiled(found):
    """Each call is one layer, apart from the last, which has several windows."""

    def move(result):
        result.view(-1)[5] += 1

    def flip_last_bit(result):
        result.view(torch.int32)[5] ^= 1

    with found_by(firstdiff.record, "spoiled", found):
        for ranks, change in (([LAST], move), (range(SIZE), move), ([0], flip_last_bit)):
            FAULTS.plant(ranks, change)
            dist.all_reduce(values(40).abs())
        FAULTS.plant([LAST], flip_last_bit)
        dist.broadcast(values(40), 0)
        FAULTS.plant([LAST], lambda result: result[-1].zero_())
        with changed(windows, "WINDOW_BYTES", 400 * SIZE):
            dist.all_reduce(values(299))


def watched(found):
    """A sample takes the 1st and the 8th call of a signature, and one window of each."""
    found["alone"] = digest(train(torch.bfloat16, 10))
    with found_by(firstdiff.watch, "watched", found), changed(windows, "WINDOW_BYTES", 400):
        weights = train(torch.bfloat16, 10)
    found["bits"] = digest(weights)


def watched_fully(found):
    with found_by(firstdiff.watch, "watched_fully", found, judge="all"):
        every_kind()


def late_fault(found):
    """The 8th sum of gradients is spoiled in its last window. The ranks go on after it."""
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(20, 20).to(DEVICE))
    with found_by(firstdiff.watch, "late_fault", found), changed(windows, "WINDOW_BYTES", 400):
        for step in range(9):
            loss = model(values(4, 20)).sum()
            FAULTS.plant([LAST] if step == 7 else [], lambda result: result[-1].add_(100))
            loss.backward()
        dist.broadcast(values(3), 0)


def chained(found):
    """The 8th call is given what the 7th, which was not waited for, may still be writing."""
    given = torch.ones(4, device=DEVICE)
    with found_by(firstdiff.watch, "chained", found):
        FAULTS.plant([LAST], lambda result: result.add_(1), skipped=7)
        for _ in range(8):
            dist.all_reduce(given, async_op=True).wait()


def absent(found):
    """The last rank is not recorded. A functional call does not show when it has ended."""
    group, given = dist.new_group(), torch.ones(4, device=DEVICE)
    recording = found_by(firstdiff.record, "absent", found)
    with (
        changed(meeting, "PATIENCE_SECONDS", 0.4),
        contextlib.nullcontext() if dist.get_rank() == LAST else recording,
    ):
        dist.all_reduce(given, group=group)
        dist.broadcast(given, LAST, group=group)
        total = functional.all_reduce(given, "sum", group).wait()
    found["total"] = total.tolist()


def crossed(found):
    """The last rank comes to a collective only after a message that the first sends after it."""
    group, given, message = dist.new_group(), torch.ones(4), torch.ones(1)
    with changed(meeting, "PATIENCE_SECONDS", 0.4), found_by(firstdiff.record, "crossed", found):
        if dist.get_rank() == LAST:
            dist.recv(message, 0)
        work = dist.all_reduce(given, group=group, async_op=True)
        if dist.get_rank() == 0:
            dist.send(message, LAST)
        work.wait()
        found["total"] = given.add(0).tolist()


def coalesced(found):
    """NCCL launches these calls only at the end of the block."""
    with found_by(firstdiff.record, "coalesced", found):
        given = values(5)
        with dist._coalescing_manager(device=given.device):
            dist.broadcast(given, 0)


def run_rank(rank, listener):
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    host, port = listener.getsockname()
    hosting = {"is_master": True, "master_listen_fd": listener.detach()} if rank == 0 else {}
    store = dist.TCPStore(host, port, SIZE, **hosting)
    dist.init_process_group(BACKEND, store=store, rank=rank, world_size=SIZE)
    found = {name: {} for name in sys.argv[4:]}
    with FAULTS:
        for name in found:
            globals()[name](found[name])
    Path(f"found.{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


def main():
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    listener = socket.create_server(("127.0.0.1", 0))
    fork = multiprocessing.get_context("fork")  # Saves importing PyTorch again.
    ranks = [fork.Process(target=run_rank, args=(rank, listener)) for rank in range(SIZE)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(200)
        process.kill()
    found = [json.loads(Path(f"found.{rank}.json").read_text()) for rank in range(SIZE)]
    print(json.dumps({name: [it[name] for it in found] for name in found[0]}))


if __name__ == "__main__":
    main()
