"""A digest recording of a Llama's generation, against PyTorch's DebugMode with tensor hashes."""

from llama import PROMPT_TOKENS, generate, make_llama
from safetensors.torch import save_file
from timing import Row, Settings, medians, run_function
from torch.utils._debug_mode import DebugMode

import firstdiff


def measure(settings: Settings) -> list[Row]:
    model = make_llama(settings.device).eval()
    bundle, weights = settings.folder / "llama.h5", settings.folder / "llama.safetensors"
    save_file(model.state_dict(), weights)
    reports = []

    def record() -> None:
        with firstdiff.record(
            bundle, model, keep="digest", weights=weights, force=True, quiet=True
        ) as recording:
            generate(model, PROMPT_TOKENS, 4)
        if recording.verdict != "rounding":  # A layer that was not judged would make it incomplete.
            raise RuntimeError(recording.report)
        reports.append(recording.report)

    def debug() -> None:
        with DebugMode(), DebugMode.log_tensor_hashes():
            generate(model, PROMPT_TOKENS, 4)

    works = {"DebugMode": lambda: run_function(debug), "record": lambda: run_function(record)}
    times = medians(works, settings.runs)
    remark = " ".join(reports[-1].splitlines()[-2:])
    name = "`record --keep digest` of generation"
    return [
        Row(
            name,
            times["record"],
            "`DebugMode` with hashes",
            times["DebugMode"],
            1,
            remarks=[remark],
        )
    ]
