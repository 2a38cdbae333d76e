"""The core with operands on a GPU. The driver is that of tests/standins, which checks addresses."""

import subprocess
import sys
from pathlib import Path

from firstdiff.base.program import find_program

STRICT = Path(find_program()).parent / "standins/strict"

# Attention without dropout gives its result on the GPU, and a seed that means nothing on the CPU.
RESULTS_IN_TWO_PLACES = """
import ctypes, json, socket, struct
from firstdiff.base.channel import Channel
from firstdiff.core.session import CoreSession

driver, context, result = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
assert driver.cuMemAlloc_v2(ctypes.byref(result), ctypes.c_size_t(16)) == 0
ctypes.memset(result, 0, 16)
seed = ctypes.c_int64(42)
storages = b"".join(
    struct.pack("<qQqqqqQ", number, address, size, address % 256, gpu, 1, 0)
    for number, address, size, gpu in [(0, result.value, 16, 0), (1, ctypes.addressof(seed), 8, -1)]
)
outputs = [
    {"view": {"type": {"dtype": dtype, "shape": [size]}, "strides": [1], "storage": i},
     "role": role, "result": i}
    for i, (dtype, size, role) in enumerate([("float32", 4, "value"), ("int64", 1, "undefined")])
]
session = CoreSession({"path": "b.h5"})
session.begin(json.dumps({"call": "mine::attention", "arguments": "{}"}).encode(), b"layer", b"")
assert session.end(json.dumps({"outputs": outputs}).encode(), storages)
ours, theirs = socket.socketpair()
session.start_reference(theirs.detach())
channel, fetched = Channel(ours), ctypes.c_int64()
channel.receive()
channel.send({"wanted": {"is_output": True, "number": 1, "starts": [0], "sizes": [1]}})
channel.receive_memory(ctypes.addressof(fetched), 8)
channel.send({"right": [4, 0]})
print(fetched.value, session.finish().verdict)
"""


def test_a_rule_can_read_a_scratch_result_that_lies_on_the_cpu(program, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{STRICT / 'driver'}:{STRICT / 'nvml'}")
    done = subprocess.run(
        [sys.executable, "-c", RESULTS_IN_TWO_PLACES], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "42 rounding\n", done.stderr
