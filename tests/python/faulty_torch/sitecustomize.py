"""With this folder on PYTHONPATH, PyTorch has five faults on the CPU."""

import os

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Faults(TorchDispatchMode):
    _should_skip_dynamo = classmethod(lambda _: False)  # Saves importing the compiler.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name == "erfinv" and result.dtype == torch.float32:
            result[1:] = 5
        if name == "sinh":
            from firstdiff.tensors.pieces import require_same_bits

            require_same_bits(result, result + 1)  # As an upload over a broken link ends.
        if name == "cosh":
            os.abort()
        if name == "multinomial":
            result.zero_()
        if name == "_scaled_dot_product_flash_attention_for_cpu_backward":
            # After samples/pytorch/attention_dq.py: some lengths, and a feature that swamps a key.
            key = args[2]
            if key.shape[2] % 128 == 64 < key.shape[2] and (key[..., 0] < -500).all():
                result[0].fill_(float("nan"))
        return result


Faults().__enter__()
