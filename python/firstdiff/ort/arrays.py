"""The array files that go into a recording and come out of it."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping

import numpy as np
import onnx

from firstdiff.base.errors import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = Mapping[str, NDArray[Any]]


def is_low_bit(value: Any) -> bool:
    """Whether it is an array of a dtype that is not NumPy's own, such as a float8."""
    return isinstance(value, np.ndarray) and value.dtype.isbuiltin == 2


def load_input(name: str, file: Path) -> NDArray[Any]:
    """From an .npz, the array of that name, or else its only unnamed one."""
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return np.asarray(loaded["arr_0" if loaded.files == ["arr_0"] else name])
    except KeyError:
        raise Error(f"{file} has no array called '{name}'") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise Error(f"{file} is damaged, or is not an .npy or .npz file of numbers") from None


def in_model_dtypes(graph: onnx.GraphProto, inputs: Arrays) -> dict[str, NDArray[Any]]:
    """Converts the inputs as the --input of `capture` does, and requires all of them."""
    declared = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    weights = {tensor.name for tensor in graph.initializer}
    unknown = sorted(inputs.keys() - declared.keys())
    if unknown:
        known = ", ".join(name for name in declared if name not in weights)
        raise Error(f"--input: the model has no input '{unknown[0]}'; expected one of: {known}")
    missing = [name for name in declared if name not in weights and name not in inputs]
    if missing:
        options = " ".join(f"--input {name}=FILE.npy" for name in missing)
        raise Error(f"ONNX Runtime needs the values of every input; add {options}")
    converted = {}
    for name, array in inputs.items():
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared[name])
        with np.errstate(all="ignore"):
            cast = array.astype(dtype, order="C")
        if array.dtype.kind == cast.dtype.kind == "f":
            fits = np.array_equal(np.isfinite(array), np.isfinite(cast))
        else:
            fits = np.array_equal(array, cast)
        if not fits:
            raise Error(f"'{name}' must be {cast.dtype}, which would change its values")
        converted[name] = cast
    return converted


def save(path: Path, arrays: Iterable[tuple[str, NDArray[Any]]]) -> None:
    """Writes an .npz, one array at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                is_float8 = array.dtype.name.startswith("float8")  # An .npy file cannot name it.
                plain = array.astype(np.float32) if is_float8 else np.asarray(array)
                np.lib.format.write_array(entry, plain, allow_pickle=False)
