"""Which module an operator belongs to, and in which step."""

from __future__ import annotations

import functools
import threading
import weakref
from typing import Any, Callable, Sequence

import torch
from torch.nn.modules import module as modules

from firstdiff.base.threads import THIS_THREAD
from firstdiff.recording.stream.steps import StepCounter

# torch.compile traces hooks too, and would break its graph at ours.
is_being_compiled: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_compiling", lambda: False
)
# The node of autograd's that is running. Old releases cannot tell.
running_node: Callable[[], Any] = getattr(torch._C, "_current_autograd_node", lambda: None)


def _uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """What torch.compile wraps around a module stands for it, since its own call is compiled."""
    inner = module._modules.get("_orig_mod")
    return module if inner is None else inner


class _Entered(threading.local):
    def __init__(self) -> None:
        self.stack: list[torch.nn.Module] = []
        self.name = ""  # Of the innermost.


class ModuleNames:
    """Tracks modules with global hooks, since hooks on a module turn off its fast paths."""

    def __init__(self, model: torch.nn.Module | None) -> None:
        model = None if model is None else _uncompiled(model)
        self._named = model is not None
        self._names: dict[int, str] = {}
        self._modules: dict[int, Any] = {}  # Weak references.
        self._tensors: dict[
            int, tuple[str, str, Any]
        ] = {}  # Its module's name, its own, its module.
        # Modules without state that the model calls but does not hold. Many of its parts may share
        # one, so it is named after its caller each time.
        self._helpers: set[int] = set()
        self._handles: list[Any] = []
        self.entered = _Entered()
        self.steps = StepCounter(model)
        self.on_step: list[Callable[[], None]] = []
        self.on_entry: Callable[[tuple[Any, ...]], None] | None = None
        self.on_exit: Callable[[], None] | None = None
        self.on_return: Callable[[torch.nn.Module, Any], None] | None = None
        # It takes the operands and the results of a graph that ends a compiled function.
        self.on_compiled_return: Callable[[Sequence[Any], Sequence[Any]], None] | None = None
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

    def owner_of(self, tensor: torch.Tensor) -> str:
        return (self._named_tensor(tensor) or ("", ""))[0]

    def of_tensor(self, tensor: torch.Tensor) -> str:
        """The name of a parameter or a buffer, or of the one that it is a view of, or else ""."""
        if id(tensor) not in self._tensors and id(tensor._base) not in self._tensors:
            return ""
        found = self._named_tensor(tensor) or self._named_tensor(tensor._base)
        return found[1] if found else ""

    def _add_names(self, root: torch.nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            if id(module) in self._names:
                continue
            self._names[id(module)] = name
            owned = [*module.named_parameters(name, False), *module.named_buffers(name, False)]
            new = {id(it): full_name for full_name, it in owned if not self._named_tensor(it)}
            reference = weakref.ref(module, functools.partial(self._forget, id(module), list(new)))
            self._modules[id(module)] = reference
            self._tensors.update({key: (name, it, reference) for key, it in new.items()})

    def _forget(self, module: int, tensors: list[int], reference: Any) -> None:
        """A program may make a new module for every step, or free a model to make room."""
        del self._names[module], self._modules[module]
        self._helpers.discard(module)
        for key in tensors:
            if key in self._tensors and self._tensors[key][2] is reference:
                del self._tensors[key]

    def _named_tensor(self, tensor: torch.Tensor | None) -> tuple[str, str] | None:
        """A module may have replaced the tensor, whose id another can then have. A weak reference
        to it would make torch.utils.swap_tensors raise."""
        found = self._tensors.get(id(tensor))
        module = None if found is None else found[2]()
        if found is None or module is None:
            return None
        for owned in (module._parameters, module._buffers):
            for it in owned.values():
                if it is tensor:
                    return found[:2]
        return None

    def _count(self, module: torch.nn.Module) -> None:
        # A checkpointed module runs again within the backward pass.
        if running_node() is None and self.steps.count(module):
            for notice in list(self.on_step):
                notice()

    def note_compiled_call(self, stand_in: torch.nn.Module, operands: Sequence[Any]) -> None:
        """Compiled code calls no hooks. It counts as a call of the given model if it takes that
        one's first parameter, but not its gradient. Otherwise `stand_in` counts as a module."""
        given = self.steps.given
        if given is None and not self.entered.stack:
            self._count(stand_in)
        elif given is not None and given not in self.entered.stack:
            first, taken = next(given.parameters(), None), set(map(id, operands))
            if first is not None and id(first) in taken and id(first.grad) not in taken:
                self._count(given)

    def has_left_model(self, module: torch.nn.Module) -> bool:
        """Whether the call of this module that has just ended was one of the model. Without a given
        model, that of any outermost module is."""
        stack, steps = self.entered.stack, self.steps
        if module is steps.given:
            return module not in stack and running_node() is None
        return (
            not stack and (steps.given is None or steps.counts(module)) and running_node() is None
        )

    def _enter(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if is_being_compiled() or THIS_THREAD.is_referee:
            return
        entered, module = self.entered, _uncompiled(module)
        stack = entered.stack
        if id(module) not in self._names:
            # If no model was given, the first outermost module with children counts as the model.
            is_model = not self._named and any(True for _ in module.children())
            self._named |= is_model
            parts = [entered.name, "" if is_model else type(module).__name__]
            self._add_names(module, ".".join(filter(None, parts)))
            if stack and not (module._modules or module._parameters or module._buffers):
                self._helpers.add(id(module))
        elif id(module) in self._helpers:
            self._names[id(module)] = f"{entered.name}.{type(module).__name__}".lstrip(".")
        may_be_model = not stack or (module is self.steps.given and module not in stack)
        if may_be_model:
            self._count(module)
        stack.append(module)
        entered.name = self._names[id(module)]
        if self.on_entry is not None:
            self.on_entry(inputs)

    def _leave(self, module: torch.nn.Module, _inputs: Any, returned: Any) -> None:
        if is_being_compiled() or THIS_THREAD.is_referee:
            return
        entered, module = self.entered, _uncompiled(module)
        stack = entered.stack
        if stack and stack[-1] is module:
            stack.pop()
        else:  # Older releases call no hook for a module that raised.
            while any(it is module for it in stack) and stack.pop() is not module:
                pass
        entered.name = self._names[id(stack[-1])] if stack else ""
        if self.on_exit is not None:
            self.on_exit()
        if self.on_return is not None:
            self.on_return(module, returned)
