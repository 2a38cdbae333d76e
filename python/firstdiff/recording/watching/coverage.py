"""How much of a run was looked at. Nothing here imports PyTorch."""

from __future__ import annotations

from typing import Sequence

from firstdiff.base.channel import Message
from firstdiff.base.errors import with_short_error

_COUNTS = ("calls", "checked", "signatures", "judged", "signatures_judged")
_MOST_LINES = 8


def no_coverage() -> Message:
    return {**dict.fromkeys(_COUNTS, 0), "not_judged": []}


def merged(coverages: Sequence[Message]) -> Message:
    """The coverage of several processes together."""
    whole: Message = {name: sum(it.get(name, 0) for it in coverages) for name in _COUNTS}
    whole["not_judged"] = list(dict.fromkeys(line for it in coverages for line in it["not_judged"]))
    return whole


def coverage_text(coverage: Message) -> str:
    calls, checked, signatures, judged, signatures_judged = (coverage[name] for name in _COUNTS)
    lines = [
        f"Coverage: {checked:,} of {calls:,} calls were checked for NaNs and infinities. "
        f"{judged:,} were checked against float64, covering {signatures_judged:,} of "
        f"{signatures:,} kinds of call."
    ]
    if judged < calls:
        lines.append(
            "  A wrong but finite result in one of the other calls would have been missed; "
            "--judge all judges every call."
        )
    missed = coverage["not_judged"]
    lines += [
        "  Not judged: " + "".join(filter(str.isprintable, with_short_error(it)))
        for it in missed[:_MOST_LINES]
    ]
    if len(missed) > _MOST_LINES:
        lines.append(f"  ... and {len(missed) - _MOST_LINES} more, which --json lists")
    return "\n".join(lines) + "\n"


def conclusion_text(summary: Message) -> str:
    """The last line of a report. `summary` has the verdict, the findings and the coverage."""
    fault, nan = summary["first_divergence"], summary["first_nan"]
    detail = "no fault in the calls that were judged, and no lasting NaN in those checked"
    if fault or nan:
        found = fault or nan
        what = "a fault" if fault else "no faulty kernel, but " * (found["cause"] != "unknown")
        what += "" if fault else "a NaN" if found["value"] == "nan" else "an infinity"
        where = [f"{key} {found[key]}" for key in ("rank", "step") if found.get(key) is not None]
        detail = ", ".join(
            [f"{what} in {''.join(filter(str.isprintable, found['layer']))}", *where]
        )
    elif summary["coverage"]["calls"] == 0:
        detail = "nothing could be watched"
    return f"Verdict: {summary['verdict']} ({detail})\n"
