"""Where a tensor lies in memory, and moving its bytes."""

from __future__ import annotations

import operator
from typing import Any, Callable, Iterable, Iterator, Sequence

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.tensors.dtypes import LOW_BIT_FLOATS, dtype_name

ALIGNMENT = 256
MAX_RANK = 8
_PIECE_BYTES = 64 << 20


# The address of PyTorch's current stream on a GPU. The private function is far quicker.
current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)
# Whether that stream is capturing a CUDA graph, which the default stream, 0, never is.
is_capturing: Callable[[], bool] = getattr(torch._C, "_cuda_isCurrentStreamCapturing", bool)
_HAS_GRAPHS = hasattr(torch.cuda, "is_current_stream_capturing")


def is_capturing_graph() -> bool:
    """Nothing runs during a capture, and waiting for the GPU or copying from it would break it."""
    return torch.cuda.is_initialized() and _HAS_GRAPHS and torch.cuda.is_current_stream_capturing()


def wait_for_gpus(gpus: Iterable[int]) -> None:
    for gpu in gpus:
        if gpu == torch._C._cuda_getDevice():
            torch._C._cuda_synchronize()  # The public function takes ten times as long.
        else:
            torch.cuda.synchronize(gpu)


def wait_for_streams(gpus: Iterable[int]) -> None:
    """Other streams may hold a transfer that waits for a peer, which in turn waits for us."""
    for gpu in gpus:
        torch.cuda.current_stream(gpu).synchronize()


def tensors_in(value: Any) -> Iterator[torch.Tensor | None]:
    """Flattens nested lists, and yields None for each item that is not a tensor."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)
    else:
        yield value if isinstance(value, torch.Tensor) else None


def require_plain(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or getattr(tensor, "is_nested", False):
        raise UnsupportedError("firstdiff has no sparse, nested or oneDNN tensors")
    if tensor.device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"firstdiff has no device {tensor.device.type}")
    dtype_name(tensor.dtype)
    if tensor.dim() + tensor.is_complex() > MAX_RANK:
        raise UnsupportedError(f"firstdiff has no tensors of over {MAX_RANK} dimensions")
    if tensor.numel() > 0 and tensor.data_ptr() == 0:
        raise UnsupportedError("a tensor does not hold its values in memory")
    reach = (int(tensor.storage_offset()) + extent(tensor)) * tensor.element_size()
    if tensor.numel() > 0 and reach > storage_bytes(tensor):
        raise UnsupportedError("a tensor reaches beyond its storage")


def is_plain(tensor: torch.Tensor) -> bool:
    try:
        require_plain(tensor)
    except (UnsupportedError, RuntimeError):  # A wrapper has no address.
        return False
    return True


# Before PyTorch 2, a storage has a dtype.
_IS_UNTYPED = hasattr(torch.Tensor, "untyped_storage")
storage_of: Callable[[torch.Tensor], Any] = operator.methodcaller(
    "untyped_storage" if _IS_UNTYPED else "storage"
)
size_of: Callable[[Any], int] = (
    operator.methodcaller("nbytes")
    if _IS_UNTYPED
    else lambda storage: storage.size() * storage.element_size()
)


def storage_bytes(tensor: torch.Tensor) -> int:
    return size_of(storage_of(tensor))


def bytes_of(storage: Any) -> torch.Tensor:
    """All of a storage, as a tensor that autograd does not tie to any other."""
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage.untyped())


def is_whole_storage(tensor: torch.Tensor) -> bool:
    return tensor.numel() * tensor.element_size() >= storage_bytes(tensor)


def extent(tensor: torch.Tensor) -> int:
    """The number of elements of storage from its first element to its last, inclusive."""
    if tensor.numel() == 0:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))


def type_of(tensor: torch.Tensor) -> Message:
    return {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape)}


def storage_range(tensor: torch.Tensor, first: int, count: int) -> torch.Tensor:
    """`count` elements of the tensor's storage, from number `first` on."""
    return tensor.detach().as_strided((count,), (1,), first)


def on_host(tensor: torch.Tensor, first: int, count: int) -> Iterator[tuple[int, int]]:
    """Yields such elements as host addresses and sizes. Each is valid until the next is yielded."""
    size = tensor.element_size()
    if not tensor.is_cuda:
        yield storage_of(tensor).data_ptr() + first * size, count * size
        return
    step = _PIECE_BYTES // size
    for start in range(first, first + count, step):
        length = min(step, first + count - start)
        piece = torch.empty(length, dtype=tensor.dtype, device="cpu", pin_memory=True)
        piece.copy_(storage_range(tensor, start, length))
        yield piece.data_ptr(), length * size


def without_repeats(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    """One element for each axis whose stride is 0, so that it can be written to."""
    for axis, stride in enumerate(strides):
        if stride == 0 and tensor.shape[axis] > 1:
            tensor = tensor.narrow(axis, 0, 1)
    return tensor


def copy_with_strides(
    tensor: torch.Tensor, strides: Sequence[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    made = torch.empty_strided(tensor.shape, strides, dtype=dtype, device=device)
    without_repeats(made, strides).copy_(without_repeats(tensor.detach(), strides))
    return made


def movable(tensor: torch.Tensor) -> torch.Tensor:
    """A low-bit float as bytes, since PyTorch lacks many of the kernels that would move it."""
    return tensor.detach().view(torch.uint8) if tensor.dtype in LOW_BIT_FLOATS else tensor


def send_values(channel: Channel, tensor: torch.Tensor) -> None:
    """Sends the elements in row-major order."""
    packed = movable(tensor).detach().contiguous()
    for address, size in on_host(packed, int(packed.storage_offset()), packed.numel()):
        channel.send_memory(address, size)


def aligned_buffer(
    count: int, dtype: torch.dtype, device: torch.device, misalignment: int
) -> torch.Tensor:
    """Allocates uninitialised elements whose address is `misalignment` modulo ALIGNMENT."""
    room = torch.empty(count + 2 * ALIGNMENT, dtype=dtype, device=device)
    first = (misalignment - room.data_ptr()) % ALIGNMENT // room.element_size()
    return room[first : first + count]


def strided(run: torch.Tensor, offset: int, shape: list[int], strides: list[int]) -> torch.Tensor:
    """A view that PyTorch does not know for one, since some operators treat views differently."""
    return run.as_strided(shape, strides, int(run.storage_offset()) + offset).data
