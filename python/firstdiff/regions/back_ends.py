"""What compiled a region, as plain data, and compiling with it again."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.imported import require_imported
from firstdiff.regions.targets import TABLE

_OWN_BACK_ENDS = TABLE["back_end"]


def _is_replayed(name: str, value: Any) -> bool:
    """No option that is text is, since it may name a program."""
    is_plain = re.fullmatch(r"[a-z_0-9.]+", name) and isinstance(value, (bool, int, float))
    return bool(is_plain) and not any(word in name for word in TABLE["ignored_option"])


def _changed_options() -> Message:
    from torch._inductor import config

    entries: Any = getattr(config, "_config", {})
    present = config.get_config_copy()
    return {name: it for name, it in present.items() if it != getattr(entries[name], "default", it)}


def describe_back_end(compiler: Any) -> Message:
    """Takes what Dynamo calls, which wraps what the user gave."""
    while hasattr(compiler, "_torchdynamo_orig_backend"):
        compiler = compiler._torchdynamo_orig_backend
    name = str(getattr(compiler, "compiler_name", getattr(compiler, "__name__", "")))
    function = getattr(compiler, "compiler_fn", compiler)
    if name in _OWN_BACK_ENDS and (
        function is torch._dynamo.lookup_backend(name) or hasattr(compiler, "apply_options")
    ):
        given = {**_changed_options(), **getattr(compiler, "config", {})}
        options = {key: it for key, it in given.items() if _is_replayed(key, it)}
        return {"name": name, "options": options if name == "inductor" else {}}
    return {
        "name": name if name.isidentifier() else type(function).__name__,
        "module": str(getattr(function, "__module__", "")),
        "options": {},
    }


def uses_cuda_graphs(back_end: Message) -> bool:
    return bool(back_end["name"] == "cudagraphs" or back_end["options"].get("triton.cudagraphs"))


def may_use_cached_casts(back_end: Message) -> bool:
    """PyTorch's back ends other than `eager` compile autocast's casts into the graph."""
    return bool("module" in back_end or back_end["name"] == "eager")


def compiled(function: Callable[..., Any], back_end: Message, is_dynamic: bool) -> Any:
    """Raises UnsupportedError unless a bundle may choose that back end."""
    name: Any = back_end["name"]
    if "module" in back_end:
        module = back_end["module"]
        require_imported(module, f"the back end {name}")
        if name not in torch._dynamo.list_backends(exclude_tags=()):
            name = getattr(sys.modules.get(module), name, None)
            if getattr(name, "__module__", None) != module:
                raise UnsupportedError(f"{module} defines no back end {back_end['name']}")
    elif name not in _OWN_BACK_ENDS:
        raise UnsupportedError(f"a bundle may not choose the back end {name}")
    options = {key: it for key, it in back_end["options"].items() if _is_replayed(key, it)}
    if options:  # Another release may lack some.
        known = torch._inductor.list_options()
        options = {key: it for key, it in options.items() if key in known}
    dynamic = None if is_dynamic else False
    return torch.compile(function, backend=name, options=options, dynamic=dynamic, fullgraph=True)
