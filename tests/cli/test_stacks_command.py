"""firstdiff stacks: what it finds, and the versions that it says each would load."""

import pytest
from stack_tools import add_library, make_stack


def listed(firstdiff, *words):
    return {stack["name"]: stack for stack in firstdiff.report("stacks", *words)["stacks"]}


def versions(stack):
    found = {library["name"]: library["version"] for library in stack["libraries"]}
    return found["cuDNN"], found["cuBLAS"]


def test_each_stack_has_its_own_versions_with_another_on_the_path(firstdiff, monkeypatch):
    root = firstdiff.folder
    monkeypatch.setenv("LD_LIBRARY_PATH", str(make_stack(root / "other", "9.1.0", "13.5.0")))
    make_stack(root / "all/toolkit/lib64", "9.2.0", "13.1.0")
    make_stack(root / "all/conda/envs/né w/lib", "9.3.0", "12.4.5")
    (root / "all/conda/conda-meta").mkdir()
    make_stack(root / "all/conda/pkgs/cudnn/lib", "9.9.9")
    wheels = root / "all/venv/lib/python3.12/site-packages/nvidia"
    add_library(wheels / "cudnn/lib", "libcudnn", "9.4.1")
    for stem in ("libcublas", "libcublasLt"):
        add_library(wheels / "cublas/lib", stem, "12.8.3")
    stacks = listed(firstdiff, "all")
    assert {name: versions(stack) for name, stack in stacks.items()} == {
        "all/toolkit": ("9.2.0", "13.1.0"),
        "all/conda/envs/né w": ("9.3.0", "12.4.5"),
        "all/venv": ("9.4.1", "12.8.3"),
    }
    assert all(stack["usable"] and not stack["mixed"] for stack in stacks.values())
    text = firstdiff.run("stacks", "all/toolkit", "--files")
    assert "all/toolkit  cuDNN 9.2.0  cuBLAS 13.1.0" in text
    assert "lib64/libcudnn.so.9.2.0" in text


@pytest.mark.slow
def test_without_a_folder_it_looks_in_the_usual_places(firstdiff, monkeypatch):
    root = firstdiff.folder
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(make_stack(root / "other", "9.1.0")))
    monkeypatch.setenv("CONDA_PREFIX", str(make_stack(root / "active/lib", "9.2.0").parent))
    make_stack(root / "miniforge3/envs/old/lib", "9.3.0")
    stacks = listed(firstdiff)
    names = ["(without --stack)", f"{root}/active", f"{root}/miniforge3/envs/old"]
    assert [versions(stacks[name])[0] for name in names] == ["9.1.0", "9.2.0", "9.3.0"]


def test_parts_of_two_releases_are_flagged(firstdiff):
    add_library(make_stack(firstdiff.folder / "mixed", "9.2.0"), "libcudnn_graph", "9.7.1")
    assert listed(firstdiff, "mixed")["mixed"]["mixed"]
    assert "MIXED" in firstdiff.run("stacks", "mixed")


def test_a_stack_that_does_not_load_is_listed_with_the_reason(firstdiff):
    make_stack(firstdiff.folder / "good", "9.2.0")
    (make_stack(firstdiff.folder / "cut", "9.3.0") / "libcudnn.so.9.3.0").write_bytes(b"\x7fELF")
    (firstdiff.folder / "empty").mkdir()
    stacks = listed(firstdiff, "cut", "empty", "good")
    assert [stack["usable"] for stack in stacks.values()] == [False, False, True]
    assert "libcudnn.so.9" in stacks["cut"]["problem"]
    assert "holds no cuDNN or cuBLAS" in stacks["empty"]["problem"]


def test_a_name_that_is_nothing_is_refused(firstdiff):
    assert "'nowhere' is no folder" in firstdiff.run("stacks", "nowhere", status=2)
