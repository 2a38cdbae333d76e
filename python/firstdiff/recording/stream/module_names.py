"""Which module an operator belongs to, forward and backward."""

from __future__ import annotations

import bisect
import threading
from typing import Any, Callable

import torch
from torch.nn.modules import module as modules

# torch.compile traces hooks too, and would break its graph at ours.
is_being_compiled: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_compiling", lambda: False
)


class ModuleNames:
    """Tracks modules with global hooks, since hooks on a module turn off its fast paths."""

    def __init__(self, model: torch.nn.Module | None) -> None:
        self._named = model is not None
        self._names: dict[int, str] = {}
        self._tensors: dict[int, tuple[str, str]] = {}
        self._roots: list[torch.nn.Module] = []  # Kept alive, so that no id is reused.
        self._local = threading.local()
        # Autograd nodes with numbers from _starts[i] on were made in the module _owners[i].
        self._starts: list[int] = []
        self._owners: list[str] = []
        self._handles: list[Any] = []
        self.on_entry: Callable[[tuple[Any, ...]], None] = lambda _inputs: None
        if model is not None:
            self._add_names(model, "")

    def start(self) -> None:
        self._handles.append(modules.register_module_forward_pre_hook(self._enter))
        try:
            hook = modules.register_module_forward_hook(self._leave, always_call=True)
        except TypeError:
            hook = modules.register_module_forward_hook(self._leave)
        self._handles.append(hook)

    def stop(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def current(self) -> tuple[str, bool]:
        """The module's name, and whether this is its backward pass."""
        node = _private(torch._C, "_current_autograd_node")()
        if node is None or self._stack():  # A checkpointed module runs forward within backward.
            return self._innermost(), False
        if hasattr(node, "variable"):
            return self._tensors.get(id(node.variable), ("", ""))[0], True
        place = bisect.bisect_right(self._starts, _private(node, "_sequence_nr")() or 0)
        return self._owners[place - 1] if place > 0 else "", True

    def of_tensor(self, tensor: torch.Tensor) -> str | None:
        """The name of a parameter or a buffer, or of the one that it is a view of."""
        for candidate in (tensor, tensor._base):
            if id(candidate) in self._tensors:
                return self._tensors[id(candidate)][1]
        return None

    def _add_names(self, root: torch.nn.Module, prefix: str) -> None:
        self._roots.append(root)
        for name, module in root.named_modules(prefix=prefix):
            self._names.setdefault(id(module), name)
            owned = [*module.named_parameters(name, False), *module.named_buffers(name, False)]
            for full_name, tensor in owned:
                self._tensors.setdefault(id(tensor), (name, full_name))

    def _stack(self) -> list[torch.nn.Module]:
        stack: list[torch.nn.Module] = self._local.__dict__.setdefault("stack", [])
        return stack

    def _innermost(self) -> str:
        return self._names[id(self._stack()[-1])] if self._stack() else ""

    def _enter(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if is_being_compiled():
            return
        if id(module) not in self._names:
            # If no model was given, the first outermost module with children counts as the model.
            is_model = not self._named and any(True for _ in module.children())
            self._named |= is_model
            parts = [self._innermost(), "" if is_model else type(module).__name__]
            self._add_names(module, ".".join(filter(None, parts)))
        self._stack().append(module)
        self._note_owner()
        self.on_entry(inputs)

    def _leave(self, module: torch.nn.Module, *_: Any) -> None:
        if is_being_compiled():
            return
        stack = self._stack()
        # Older releases call no hook for a module that raised.
        while any(entered is module for entered in stack) and stack.pop() is not module:
            pass
        self._note_owner()

    def _note_owner(self) -> None:
        number = _private(torch.autograd, "_get_sequence_nr")()
        # Each thread has its own counter, and the backward pass's threads start from low numbers.
        if number is not None and (not self._starts or number >= self._starts[-1]):
            self._starts.append(number)
            self._owners.append(self._innermost())


def _private(owner: Any, name: str) -> Callable[[], Any]:
    """Looks up a function that some releases lack. The substitute returns None."""
    return getattr(owner, name, lambda: None)
