"""The base of firstdiff's dispatch modes. This needs PyTorch 1.13."""

from __future__ import annotations

from torch.utils import _python_dispatch

from firstdiff.runtime.compiler import CAN_SKIP_CODE


class UncompiledMode(_python_dispatch.TorchDispatchMode):
    """A mode that torch.compile passes by. Its __torch_dispatch__ must be never_compiled()."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Lets torch.compile work as it would without the mode, in releases that ask for this."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Unless the compiler can be told to skip the mode's code, PyTorch must wrap it."""
        return not CAN_SKIP_CODE
