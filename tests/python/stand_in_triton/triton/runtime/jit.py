import inspect

import torch

from triton import language


class JITFunction:
    def __init__(self, fn):
        self.fn, self.arg_names = fn, list(inspect.signature(fn).parameters)
        self.pre_run_hooks = []
        self.launches = 0

    def __getitem__(self, grid):
        return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)

    def __call__(self, *args, **kwargs):
        return self.fn(*args, **kwargs)

    def run(self, *args, grid, warmup, **kwargs):
        self.launches += 1
        given = dict(zip(self.arg_names, args, strict=False), **kwargs)
        (programs,) = grid(given) if callable(grid) else grid
        arguments = {
            name: language.Pointer.to(value) if isinstance(value, torch.Tensor) else value
            for name, value in given.items()
            if name in self.arg_names
        }
        for language.running_program in range(programs):
            self.fn(**arguments)
        return "the compiled kernel"
