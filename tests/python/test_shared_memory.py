import os

import pytest

from firstdiff.tensors.shared_memory import SharedMemory


@pytest.mark.parametrize(("label", "offset"), [("ours", 0), ("another", -1), ("", -1)])
def test_only_the_programs_memory_is_written(label, offset):
    with os.fdopen(os.memfd_create("ours"), "r+b") as file:
        file.truncate(4096)
        shared = SharedMemory(f"/proc/self/fd/{file.fileno()}", label)
        assert shared.reserve(16, 0) == offset
