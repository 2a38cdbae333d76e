"""The folders depend on each other only as docs/internals/architecture.md says."""

import ast
import re
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CPP_SUFFIXES = (".cpp", ".h", ".cu", ".cuh")
# These must lie beside a package's sub-packages, and may use all of them.
PACKAGE_FRONTS = ("__init__.py", "__main__.py")

# Each folder may use only those before it in its row.
ORDERS = {
    ".": "base formats kernels capture compare tools cli",
    "formats": "core zip arrays bundle import",
    "kernels": "core reference shapes ops run cpu cuda referee",
    "capture": "stacks worker run record pytorch cut live watch",
    "compare": "result align replay report",
    "tools": "common record inspect capture check compare stacks reduce pack bisect doctor matrix",
    "python/firstdiff": (
        "base core tensors calls runtime regions custom translate referee recording launch replay "
        "commands ort pytest_plugin"
    ),
    "python/firstdiff/launch": "plan process startup results command",
    "python/firstdiff/referee": "core low_bit references rules regions judging",
    "python/firstdiff/referee/rules": (
        "common attention choices composites formulas gradients linalg rnn sampling"
    ),
    "python/firstdiff/recording": "stream collectives regions intercept watching session",
}


def includes(root):
    """Pairs of a source file and a file that it includes, both relative to the root."""
    return [
        (file.relative_to(root), Path(included))
        for folder in ORDERS["."].split()
        for file in (root / folder).rglob("*")
        if file.suffix in CPP_SUFFIXES
        for included in re.findall(r'^#include "(.+/.+)"', file.read_text(), re.MULTILINE)
    ]


def imported_names(file):
    """Full names, from imports at any depth. A name may end in a member of its module."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def file_defining(name, root):
    path = root.joinpath("python", *name.split("."))
    files = (file for it in (path, path.parent) for file in (it / "__init__.py", Path(f"{it}.py")))
    return next(file for file in files if file.exists()).relative_to(root)


def imports(root):
    """Pairs of a module of the package and a module of it that it imports."""
    return [
        (file.relative_to(root), file_defining(name, root))
        for file in (root / "python/firstdiff").rglob("*.py")
        for name in imported_names(file)
        if name.partition(".")[0] == "firstdiff"
    ]


@cache
def all_uses():
    return includes(ROOT) + imports(ROOT)


def folder_uses(file_uses):
    """Which folder uses which, and by which file. A use counts where the two paths part."""
    uses = defaultdict(dict)
    for user, used in file_uses:
        ours, theirs = user.parent.parts, used.parent.parts
        if ours != theirs:
            pairs = enumerate(zip([*ours, None], [*theirs, None], strict=False))
            depth = 1 + next(i for i, (our, their) in pairs if our != their)
            uses[Path(*ours[:depth])][Path(*theirs[:depth])] = f"{user} uses {used}"
    return uses


def ring_in(file_uses):
    """The uses that make a ring of folders, or nothing."""
    uses = folder_uses(file_uses)
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        ring = error.args[1]
        return [uses[user][used] for used, user in pairwise(ring)]
    return []


def test_no_folders_include_each_other():
    assert len(includes(ROOT)) > 1000
    assert ring_in(includes(ROOT)) == []


def test_no_python_packages_import_each_other():
    assert len(imports(ROOT)) > 500
    assert ring_in(imports(ROOT)) == []


@pytest.mark.parametrize(
    "uses",
    [
        ["a/x/1 a/y/2", "a/y/3 a/x/4"],
        ["a/1 b/deep/2", "b/3 c/4", "c/deep/5 a/6"],
        ["a/1 a/x/2", "a/x/3 a/4"],
    ],
)
def test_a_ring_is_found(uses):
    pairs = [tuple(map(Path, use.split())) for use in uses]
    assert len(ring_in(pairs)) == len(pairs)
    assert ring_in(pairs[1:]) == []


@pytest.mark.parametrize("parent", ORDERS)
def test_a_folder_includes_only_those_before_it(parent):
    order = [Path(parent) / name for name in ORDERS[parent].split()]
    if parent != ".":
        assert {path.relative_to(ROOT) for path in (ROOT / parent).glob("*/")} >= set(order)
    backwards = [
        example
        for user, used_folders in folder_uses(all_uses()).items()
        if user.parent == Path(parent)
        for used, example in used_folders.items()
        if used.parent != user and used not in order[: order.index(user)]
    ]
    assert backwards == []


def test_no_source_lies_loose_beside_folders_of_sources():
    folders = {user.parent for user, _ in includes(ROOT)} | {
        file.parent.relative_to(ROOT)
        for file in (ROOT / "python/firstdiff").rglob("*.py")
        if file.name not in PACKAGE_FRONTS
    }
    assert {
        folder for folder in folders if any(folder in other.parents for other in folders)
    } == set()
