"""The NumPy files that other projects' trainers read: the arrays of a scene, and where each one goes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scene

Arrays = Mapping[str, NDArray]

_FEATURES = {"strength": ("intensity",), "color": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}
"""The columns of each feature, under Pointcept's names."""


class Layout(NamedTuple):
    """How one project stores a scene.

    Attributes:
        files: Gives the arrays by path, from a split, a scene's name and the result of ``scene_arrays``.
        first_label: The label of the first class. Unlabelled points have the one before it.
    """

    files: Callable[[str, str, Arrays], Arrays]
    first_label: int


def feature_columns(columns: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The features that these columns provide, and the columns of each."""
    present = set(columns)
    return {feature: names for feature, names in _FEATURES.items() if present.issuperset(names)}


def scene_arrays(scene: Scene, labels: NDArray[np.int32], origin: NDArray, brightest: float) -> Arrays:
    """Float32 coordinates from ``origin``, labels, instances, and features with intensities from 0 to 1."""
    arrays: dict[str, NDArray] = {"coord": (scene.xyz - origin).astype(np.float32), "segment": labels}
    if "instance" in scene.columns:
        arrays["instance"] = scene.columns["instance"].astype(np.int32) - 1
    for feature, names in feature_columns(scene.columns).items():
        arrays[feature] = np.stack([scene.columns[name] for name in names], 1)
    if "strength" in arrays:
        arrays["strength"] = np.minimum(arrays["strength"] / np.float32(brightest), 1)
    return arrays


def write_arrays(folder: Path, parts: Iterable[Arrays], rows: int) -> None:
    """Write ``.npy`` files of ``rows`` rows by path, from successive parts, so that none is held whole."""
    with ExitStack() as stack:
        files = {}
        for part in parts:
            for name, array in part.items():
                if name not in files:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    files[name] = stack.enter_context((folder / name).open("wb"))
                    shape = (rows, *array.shape[1:])
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(files[name], header)
                files[name].write(np.ascontiguousarray(array).data)


def _pointcept(split: str, name: str, arrays: Arrays) -> Arrays:
    return {f"{split}/{name}/{asset}.npy": array for asset, array in arrays.items()}


def _open3d_ml(split: str, name: str, arrays: Arrays) -> Arrays:
    """Its reader would take a test file's labels for a feature, so they go in a folder of their own."""
    labels = [] if split == "test" else [arrays["segment"][:, None]]
    features = [arrays[feature] for feature in _FEATURES if feature in arrays]
    table = {f"{split}/{name}.npy": np.hstack([arrays["coord"], *labels, *features], dtype=np.float32)}
    return table if labels else {f"test_labels/{name}.npy": arrays["segment"], **table}


LAYOUTS = {"pointcept": Layout(_pointcept, first_label=0), "open3d-ml": Layout(_open3d_ml, first_label=1)}
