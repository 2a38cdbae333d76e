"""Computes a float64 reference on the GPU, in a separate process.

In the recorded script's process it would change the allocator's blocks and statistics, and a fault
in it would end the script's CUDA context.
"""

from __future__ import annotations

import inspect
import json
import os
import socket
import subprocess
import sys

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.program import LAUNCH_VARIABLE
from firstdiff.runtime.settings import apply_settings

_START = """
import sys
sys.path[:] = sys.argv[1:]
from firstdiff.referee.judging.own_process import main
main()
"""


class _OwnProcess(subprocess.Popen):  # type: ignore[type-arg]
    """Bypasses the recording's wrapper, so that it does not count as a child of the script."""

    __init__ = inspect.unwrap(subprocess.Popen.__init__)


def in_own_process(channel: Channel, request: Message) -> Message:
    """Lends the channel to that process. Returns the last message, which the caller must send."""
    with _OwnProcess(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, LAUNCH_VARIABLE: ""},
        pass_fds=[channel.fileno()],
        start_new_session=True,  # Ctrl-C must not cut a message short.
    ) as process:
        task = {"request": request, "channel": channel.fileno()}
        output, _ = process.communicate(json.dumps(task).encode())
    if process.returncode != 0:
        return {"refusal": f"its process ended with status {process.returncode}"}
    last: Message = json.loads(output.splitlines()[-1])
    return last


def main() -> None:
    from firstdiff.referee.judging.exchange import send_results_from_gpu  # It imports this module.

    task = json.load(sys.stdin)
    torch.cuda.set_device(task["request"]["gpu"])
    apply_settings(json.loads(task["request"]["arguments"])["settings"])
    last = send_results_from_gpu(Channel(socket.socket(fileno=task["channel"])), task["request"])
    sys.stdout.write(f"\n{json.dumps(last)}\n")
