"""Marks the threads on which the referee runs PyTorch, whose work no session may see."""

from __future__ import annotations

import threading


class _ThisThread(threading.local):
    is_referee = False


THIS_THREAD = _ThisThread()
