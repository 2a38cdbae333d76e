"""The first capture of the conv stack, with the driver's cache empty, against the second."""

import shutil

from timing import PROGRAM, ROOT, Row, Run, Settings, medians, run_process

MOST_EXTRA_SECONDS = 1.5


def measure(settings: Settings) -> list[Row]:
    cache, bundle = settings.folder / "driver-cache", settings.folder / "digest.h5"
    command = [
        *("env", f"CUDA_CACHE_PATH={cache}", str(PROGRAM), "capture"),
        *(str(ROOT / "samples/conv_stack.json"), "-o", str(bundle), "--keep", "digest"),
        *("--shape", f"input=16x3x{settings.side}x{settings.side}", "--device", settings.device),
    ]

    def capture() -> Run:
        bundle.unlink(missing_ok=True)
        return run_process(*command, expect="Verdict: rounding")

    def capture_first() -> Run:
        if cache.exists():
            shutil.rmtree(cache)
        cache.mkdir()
        return capture()

    first, second = medians({"first": capture_first, "second": capture}, settings.runs).values()
    extra = first.seconds - second.seconds
    target = f"at most {MOST_EXTRA_SECONDS} s: {'met' if extra <= MOST_EXTRA_SECONDS else 'MISSED'}"
    cached = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    remarks = [
        f"The first capture takes {extra:.2f} s more ({target}).",
        f"The driver has compiled {cached / 1e3:.0f} kB into its cache.",
    ]
    return [Row("The first `capture`", first, "The second", second, None, remarks=remarks)]
