"""PyTorch's own operator samples. Importing them changes the process, so each test has its own."""

import re
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parents[2] / "scripts"
RATES = SCRIPTS.parent / "docs" / "reference" / "rates.md"

UNLISTED = """
from operator_samples import entries, samples
from firstdiff.calls.operator_table import OPERATORS

calls = (
    call
    for entry in entries("cpu", ["float32", "bfloat16", "int64"])
    for _, made in samples(entry, "cpu", 2, 0)
    for call in made
)
names = {call.operator._schema.name for call in calls}
print(len(names) > 400, sorted(names - set(OPERATORS)))
"""


def run(*words):
    return subprocess.run([sys.executable, *words], cwd=SCRIPTS, capture_output=True, text=True)


def test_the_table_has_every_operator_of_the_samples(tmp_path, monkeypatch):
    # PyTorch inspects the stack for each entry, which is slow if a frame has no file, as with -c.
    (tmp_path / "unlisted.py").write_text(UNLISTED)
    monkeypatch.setenv("PYTHONPATH", str(SCRIPTS), prepend=":")
    done = run(tmp_path / "unlisted.py")
    assert done.stdout == "True []\n", done.stderr


def test_a_seeded_slice_is_judged_and_its_spoils_are_found():
    done = run("check_operators.py", "--entries", "150", "--samples", "3")
    assert re.search(r"judged: \d+ \(100.00%\)\n.* 0 are no known fault", done.stdout), done
    # So few spoils cannot measure a rate of 99%, but each miss must be one that the manual names.
    named = re.findall(
        r"`(\w+?)(?:_backward)?`", RATES.read_text().partition("### Weak operators")[2]
    )
    missed = re.findall(r"missed (\d+) of \d+ in aten::(\w+?)(?:_backward)?:", done.stdout)
    assert {name for _, name in missed} <= set(named)
    assert sum(int(count) for count, _ in missed) <= 20
    assert int(re.search(r"spoils found: (\d+)", done.stdout)[1]) > 1000
