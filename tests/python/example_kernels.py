"""Triton kernels for the tests, which run under tests/python/stand_in_triton."""

import triton
import triton.language as tl


@triton.jit
def put(places, values, mask):
    tl.store(places, values, mask=mask)


@triton.jit
def double(source, target, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    put(target + places, 2 * tl.load(source + places, mask=places < count), places < count)


@triton.autotune([triton.Config({"block": 8}), triton.Config({"block": 16})], key=[])
@triton.jit
def tuned(source, target, count, block: tl.constexpr):
    double(source, target, count, block)


@triton.jit
def racing(target, block: tl.constexpr):
    tl.store(target + tl.arange(0, block), tl.race())


@triton.jit
def summing(source, total, block: tl.constexpr):
    tl.atomic_add(total + 0 * tl.arange(0, block), tl.load(source + tl.arange(0, block)))
