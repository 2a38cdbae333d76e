"""The graph that Dynamo gives to a back end, as plain data (docs/reference/regions.md)."""

from __future__ import annotations

import functools
import re
from typing import Any, Callable

import torch
from torch import fx

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import decode_value, encode_value
from firstdiff.regions import targets
from firstdiff.regions.targets import ATTRIBUTES, METHODS, Foreign

# Inductor writes some strings into the code that it generates, so no other text may come from a
# bundle. This is enough for modes and for einsum's formulas.
_HARMLESS_TEXT = re.compile(r"[A-Za-z0-9_ ,.>-]*")
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_AUTOCAST = re.compile(r"\w+ = torch\.amp\.autocast_mode\._(enter|exit)_autocast(\(.*\))")
_ASSERTION = re.compile(r"\._(assert|check)")

Reader = Callable[[Any], Any]


def _itself(value: Any) -> Any:
    return value


def _inner(read: Reader, name: str, value: Any) -> Any:
    return getattr(read(value), name)


def _unflatten(kind: Any, names: list[str], context: Any, form: Any, *inner: Any) -> Any:
    return kind.__tensor_unflatten__(dict(zip(names, inner)), context, *form)


class SourceGraph:
    """Raises UnsupportedError for a graph that cannot be written down.

    Its operands are plain tensors and numbers: those that the compiled function is called with,
    the tensors within any subclass among them, and the tensors that the graph holds.
    """

    def __init__(self, module: fx.GraphModule, examples: list[Any]) -> None:
        self._names = targets.names_of_functions()
        self._foreign: list[Foreign] = []
        self._readers: list[tuple[int, Reader]] = []  # An argument, and what takes an operand.
        self._held: list[torch.Tensor] = []
        self.dynamic: list[list[int]] = []  # An operand and one of its axes.
        self.data = self._graph(module, examples)
        self.is_flat = all(read is _itself for _, read in self._readers)

    def operands(self, arguments: tuple[Any, ...]) -> list[Any]:
        given = arguments if self.is_flat else [read(arguments[i]) for i, read in self._readers]
        return [*given, *self._held]

    def _graph(self, module: fx.GraphModule, examples: list[Any] | None) -> Message:
        """Only the outermost graph has examples."""
        nodes: list[Any] = []
        known: dict[fx.Node, Any] = {}

        def add(target: Any, args: Any, kwargs: Message) -> Message:
            nodes.append([target, args, kwargs])
            return {"node": len(nodes) - 1}

        inputs = [node for node in module.graph.nodes if node.op == "placeholder"]
        for position, node in enumerate(inputs):
            known[node] = (
                {"input": position}
                if examples is None
                else self._operand(position, _itself, examples[position], add)
            )
        if examples is not None:
            self._note_sizes(inputs, known, add)
        outputs = None
        for node in module.graph.nodes:
            if node.op == "get_attr":
                known[node] = self._attribute(module, str(node.target), examples is not None)
            elif node.op == "output":
                outputs = self._value(node.args[0], known)
            elif node.op != "placeholder" and node.target is not torch._C._log_api_usage_once:
                known[node] = add(*self._call(node, known))
        count = len(inputs) if examples is None else len(self._readers) + len(self._held)
        return {"inputs": count, "nodes": nodes, "outputs": outputs}

    def _operand(self, position: int, read: Reader, example: Any, add: Any) -> Message:
        if not hasattr(example, "__tensor_flatten__"):
            self._readers.append((position, read))
            return {"input": len(self._readers) - 1}
        if example.requires_grad and torch.is_grad_enabled():
            raise UnsupportedError(f"it takes the gradient of a {type(example).__name__}")
        names, context = example.__tensor_flatten__()
        inner = [
            self._operand(position, functools.partial(_inner, read, it), getattr(example, it), add)
            for it in names
        ]
        form = example.size(), example.stride()
        build = functools.partial(_unflatten, type(example), names, context, form)

        def subclass(*tensors: Any) -> Any:
            return build(*tensors)

        subclass.__qualname__ = type(example).__name__
        made: Message = add(self._foreign_data(subclass), inner, {})
        return made

    def _note_sizes(self, inputs: list[fx.Node], known: dict[fx.Node, Any], add: Any) -> None:
        """Dynamo passes a dynamic size as a number. Reading it from its tensor keeps it dynamic
        when the graph is compiled again."""
        places: dict[Any, list[Any]] = {}
        for node in inputs:
            example = node.meta.get("example_value")
            if isinstance(example, torch.Tensor) and "input" in known[node]:
                for axis, size in enumerate(example.shape):
                    if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                        self.dynamic.append([known[node]["input"], axis])
                        places.setdefault(size.node.expr, [known[node], axis])
        for node in inputs:
            example = node.meta.get("example_value")
            if isinstance(example, torch.SymInt) and node.users and example.node.expr in places:
                known[node] = add(f"{METHODS}.size", places[example.node.expr], {})

    def _attribute(self, module: fx.GraphModule, name: str, is_outermost: bool) -> Message:
        value: Any = functools.reduce(getattr, name.split("."), module)
        if isinstance(value, fx.GraphModule):
            return {"graph": self._graph(value, None)}
        if not (isinstance(value, torch.Tensor) and is_outermost):
            return self._foreign_data(value)
        self._held.append(value)
        return {"input": len(self._readers) + len(self._held) - 1}

    def _call(self, node: fx.Node, known: dict[fx.Node, Any]) -> tuple[Any, Any, Message]:
        target: Any = node.target
        args = node.args
        if node.op == "call_module":
            raise UnsupportedError("its graph calls a module that Dynamo did not look into")
        if node.op == "call_method" and target in _COMPARISONS:
            name = f"operator.{target.strip('_')}"
        elif node.op == "call_method":
            name, target = f"{METHODS}.{target}", _method(target)
        elif target is getattr and targets.is_allowed(f"{ATTRIBUTES}.{args[1]}"):
            name, args = f"{ATTRIBUTES}.{args[1]}", args[:1]
        else:
            name = targets.name_of_operator(target) or self._names.get(id(target), "")
        if _ASSERTION.search(name):  # Its message may hold any text.
            args = tuple("" if isinstance(it, str) else it for it in args)
        return (
            name if targets.is_allowed(name) else self._foreign_data(target),
            [self._value(it, known) for it in args],
            {key: self._value(it, known) for key, it in node.kwargs.items()},
        )

    def _value(self, value: Any, known: dict[fx.Node, Any]) -> Any:
        def each(items: Any) -> list[Any]:
            return [self._value(it, known) for it in items]

        if isinstance(value, fx.Node):
            return known[value]
        if isinstance(value, (list, tuple)):
            return each(value) if isinstance(value, list) else {"tuple": each(value)}
        if isinstance(value, dict):
            return {"dict": [each(it) for it in value.items()]}
        if isinstance(value, slice):
            return {"slice": each([value.start, value.stop, value.step])}
        if isinstance(value, torch.device):
            return {"device": value.type}
        if value is Ellipsis:
            return {"ellipsis": True}
        if isinstance(value, torch.Generator):
            raise UnsupportedError("it draws random numbers")
        if isinstance(value, str) and not _HARMLESS_TEXT.fullmatch(value):
            return self._foreign_data(value)
        try:
            return encode_value("", value)
        except UnsupportedError:
            return self._foreign_data(value)

    def _foreign_data(self, value: Any) -> Message:
        self._foreign.append(Foreign(value))
        return self._foreign[-1].data


def _method(name: str) -> Callable[..., Any]:
    def method(owner: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    method.__qualname__ = name
    return method


def _as_one_function(apply: Any, passes: list[Any], options: Message) -> Any:
    """Dynamo cannot read the node that it makes of an autograd function, so it is to keep this."""

    def own_gradient(*operands: Any) -> Any:
        return apply(*passes, *operands, **options)

    return torch.compiler.allow_in_graph(own_gradient)


def _with_autocast_blocks(code: list[str]) -> list[str]:
    """Dynamo writes a block's ends as two calls, which some releases cannot compile again."""
    lines, depth = [], 0
    for line in "".join(code).splitlines():
        entered = _AUTOCAST.match(line)
        if entered and entered[1] == "exit":
            lines.append("    " * depth + "pass\n")
            depth -= 1
        else:
            statement = f"with torch.autocast{entered[2]}:" if entered else line
            lines.append("    " * depth + statement + "\n")
            depth += bool(entered)
    return lines


class _Builder:
    def __init__(self, data: Message, device: Callable[[str], torch.device]) -> None:
        self._device = device
        self._graph, self._root = fx.Graph(), torch.nn.Module()
        self._inputs = [self._graph.placeholder(f"x{i}") for i in range(data["inputs"])]
        self._nodes: list[fx.Node] = []
        for target, args, kwargs in data["nodes"]:
            if not all(key.isidentifier() for key in kwargs):
                raise UnsupportedError("its graph has a keyword that is no name")
            keywords = {key: self._value(it) for key, it in kwargs.items()}
            self._nodes.append(self._call(target, tuple(self._value(list(args))), keywords))
        self._graph.output(self._value(data["outputs"]))

    def module(self) -> fx.GraphModule:
        self._graph.on_generate_code(lambda _: _with_autocast_blocks)
        return fx.GraphModule(self._root, self._graph)

    def _call(self, target: Any, args: tuple[Any, ...], kwargs: Message) -> fx.Node:
        if not isinstance(target, str):
            return self._graph.call_function(Foreign.find(target), args, kwargs)
        if not targets.is_allowed(target):
            raise UnsupportedError(f"{target} is not among the functions that a bundle may call")
        space, _, name = target.rpartition(".")
        if space == METHODS:
            return self._graph.call_method(name, args, kwargs)
        if space == ATTRIBUTES:
            return self._graph.call_function(getattr, (args[0], name))
        function = targets.function_named(target)
        if name == "autograd_function_apply":
            passes = [getattr(self._root, it.target) for it in args[:2]]
            function, args, kwargs = _as_one_function(function, passes, kwargs), args[2:], {}
        return self._graph.call_function(function, args, kwargs)

    def _value(self, plain: Any) -> Any:
        if isinstance(plain, list):
            return [self._value(it) for it in plain]
        if isinstance(plain, str) and not _HARMLESS_TEXT.fullmatch(plain):
            raise UnsupportedError("its graph holds text that a bundle may not pass on")
        if not isinstance(plain, dict):
            return plain
        if "input" in plain or "node" in plain:
            return self._inputs[plain["input"]] if "input" in plain else self._nodes[plain["node"]]
        if "graph" in plain:
            return self._held(_Builder(plain["graph"], self._device).module())
        if "foreign" in plain:
            return self._held(Foreign.find(plain))
        for key, build in (("tuple", tuple), ("dict", dict), ("slice", lambda it: slice(*it))):
            if key in plain:
                return build(self._value(list(plain[key])))
        return Ellipsis if "ellipsis" in plain else decode_value(plain, self._device)

    def _held(self, value: Any) -> fx.Node:
        name = f"held{len(self._graph.nodes)}"
        setattr(self._root, name, value)
        return self._graph.get_attr(name)


def graph_module(data: Message, device: Callable[[str], torch.device]) -> fx.GraphModule:
    """Raises UnsupportedError if the data names anything that a bundle may not choose."""
    return _Builder(data, device).module()
