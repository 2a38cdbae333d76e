"""Folders that pass for stacks. Their libraries tell their versions, and can do nothing else."""

import shutil

from model_tools import PROGRAM


def add_library(folder, stem, version):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{stem}.so.{version}"
    shutil.copy(PROGRAM.parent / "standins/libnamed_version.so", file)
    (folder / f"{stem}.so.{version.split('.')[0]}").symlink_to(file.name)
    return file


def make_stack(folder, cudnn, cublas="13.0.0"):
    add_library(folder, "libcudnn", cudnn)
    add_library(folder, "libcublas", cublas)
    add_library(folder, "libcublasLt", cublas)
    return folder
