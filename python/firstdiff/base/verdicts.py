"""The words and numbers of a report, as the program has them."""

from __future__ import annotations

from firstdiff.base.channel import Message

# In rising order of precedence, as in formats/core/findings.h.
VERDICTS = ("identical", "rounding", "incomplete", "precision", "wrong", "unstable", "crashed")
FINDINGS = ("first_divergence", "first_nan")
LEVELS = ("bits", "precision", "wrong")  # Of --fail-on.
EXIT_FAILURE, EXIT_USAGE, EXIT_INCOMPLETE = 1, 2, 125
JSON_SCHEMA = 1  # As in compare/report/json_parts.h.


def empty_report(command: str) -> Message:
    """The keys of a JSON report on a run for which the program has written none."""
    absent = ("first_changed_decision", "first_bit_difference", "differs_in_padding", "stacks")
    lists = ("changed_sources", "unpaired", "layers", "outputs", "notes")
    return {
        "schema": JSON_SCHEMA,
        "command": command,
        **dict.fromkeys(absent),
        **{key: [] for key in lists},
    }


def is_at_least(verdict: str, least: str) -> bool:
    return VERDICTS.index(verdict) >= VERDICTS.index(least)


def has_finding(summary: Message) -> bool:
    return any(map(summary.get, FINDINGS))
