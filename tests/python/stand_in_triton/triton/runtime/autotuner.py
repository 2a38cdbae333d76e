from typing import NamedTuple


class Config(NamedTuple):
    kwargs: dict


class Autotuner:
    def __init__(self, fn, configs):
        self.fn, self.configs = fn, configs

    def __getitem__(self, grid):
        return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)

    def _bench(self, *args, config, **meta):
        self.fn.run(*args, **meta, **config.kwargs)

    def run(self, *args, **kwargs):
        for config in self.configs:
            self._bench(*args, config=config, **kwargs)
        return self.fn.run(*args, **kwargs, **self.configs[-1].kwargs, num_warps=4)
