"""Makes a layer of each launch of a Triton kernel, on a GPU or in Triton's interpreter."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, ContextManager, Iterator

from firstdiff.base.errors import reason_of
from firstdiff.custom.identity import bare_kernel
from firstdiff.custom.launches import grid_of, launch, launch_call
from firstdiff.custom.observation import current
from firstdiff.custom.triton_source import abilities_of
from firstdiff.recording.intercept.custom_kernels import CustomKernels
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled


def _launching(kernels: CustomKernels, kind: str, module: Any) -> ContextManager[None]:
    def run_kernel(*args: Any, **kwargs: Any) -> Any:
        run, kernel, operands = args[0], args[1], args[2:]  # Its keywords may have any name.
        if is_being_compiled() or kwargs.get("warmup"):
            return run(kernel, *operands, **kwargs)
        if kernels.is_bystander([*operands, *kwargs.values()]):
            if current.inside is not None and abilities_of(kernel.fn).allows_tf32:
                current.inside.facts["tf32"] = True
            return run(kernel, *operands, **kwargs)
        try:
            kwargs["grid"] = grid_of(kernel, operands, kwargs)
            call = launch_call(kernel, operands, kwargs)
        except Exception as error:
            reason = f"it is a Triton launch that firstdiff cannot describe: {reason_of(error)}"
            kernels.observer.list_unseen(kernel.fn.__name__, reason)
            return run(kernel, *operands, **kwargs)
        compiled = []  # It is what run() returns, and no result of the layer.
        is_repeatable = abilities_of(kernel.fn).is_repeatable and not kernel.pre_run_hooks
        kernels.run_procedure(
            call,
            lambda _: compiled.append(run(kernel, *operands, **kwargs)),
            functools.partial(launch, kernel) if is_repeatable else None,
        )
        return compiled[-1]

    return wrapped(getattr(module, kind), "run", run_kernel)


def _tuning(kernels: CustomKernels, module: Any) -> ContextManager[None]:
    def time_configuration(*args: Any, **kwargs: Any) -> Any:
        """Only the launch after these trials is a layer. They write what it will write."""
        bench, tuner, operands = args[0], args[1], args[2:]
        values = [*operands, *kwargs.values()]
        if is_being_compiled() or kernels.is_bystander(values):
            return bench(tuner, *operands, **kwargs)
        keywords = {**kwargs, **kwargs["config"].kwargs}
        kernels.settle_outputs(lambda: launch_call(bare_kernel(tuner), operands, keywords))
        kernels.observer.expect_change(values)
        return kernels.observer.run_within_layer(lambda: bench(tuner, *operands, **kwargs))

    return wrapped(module.Autotuner, "_bench", time_configuration)


@contextlib.contextmanager
def noticing_launches(kernels: CustomKernels) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module, noticing in (
            ("jit", functools.partial(_launching, kernels, "JITFunction")),
            ("interpreter", functools.partial(_launching, kernels, "InterpretedFunction")),
            ("autotuner", functools.partial(_tuning, kernels)),
        ):
            stack.enter_context(once_imported(f"triton.runtime.{module}", noticing))
        yield
