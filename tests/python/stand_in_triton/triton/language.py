from typing import NamedTuple

import numpy as np

running_program = 0
races = iter(range(1, 1000))


class constexpr:
    pass


class dtype:
    pass


class Pointer(NamedTuple):
    memory: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def to(tensor):
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        memory = np.from_dlpack(tensor.detach().as_strided([count], [1], 0))
        return Pointer(memory, np.array(tensor.storage_offset()))

    def __add__(self, offsets):
        return Pointer(self.memory, self.offsets + offsets)


def program_id(axis):
    return running_program


def arange(start, end):
    return np.arange(start, end)


def race():
    """What a thread reads before another has written it."""
    return next(races)


def load(pointer, mask=True):
    return pointer.memory[np.where(mask, pointer.offsets, 0)]


def store(pointer, value, mask=True):
    offsets, value, mask = np.broadcast_arrays(pointer.offsets, value, mask)
    pointer.memory[offsets[mask]] = value[mask]


def atomic_add(pointer, value):
    np.add.at(pointer.memory, pointer.offsets, value)
