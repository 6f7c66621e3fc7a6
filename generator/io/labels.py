"""Which codes of labelled files are labels, what they are called, and how they are scored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import (
    ASPRS_NAMES,
    HIGH_NOISE,
    LOW_NOISE,
    OVERLAP,
    OVERLAP_FLAG,
    UNLABELLED,
    WITHHELD,
    ClassMap,
    PointClass,
    asprs_name,
)
from fractalgen.generator.io.scene import Scale, Scene

_FLAGGED = {UNLABELLED: "unlabelled", OVERLAP_FLAG: "flagged as overlap", WITHHELD: "withheld"}
NOT_LABELS = {code: asprs_name(code) for code in (0, LOW_NOISE, OVERLAP, HIGH_NOISE)} | _FLAGGED
"""The codes that are no class unless a class map lists them, and why."""


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What a data set's official scores need beside a confusion matrix.

    Attributes:
        left_out: The classes that are trained on and stay out of the mean.
        outliers: Raw codes; scores are given with those points, and with them deleted before inference.
        terrain_rmse: Whether the terrain model of the predicted ground is compared with the reference's.
        coordinates_only: Whether the official scores use no column beside x, y and z.
    """

    left_out: tuple[str, ...] = ()
    outliers: tuple[int, ...] = ()
    terrain_rmse: bool = False
    coordinates_only: bool = False


def reference_codes(part: Scene) -> NDArray[np.uint16]:
    """Points that are flagged as withheld or overlap get codes of their own, so that they are no labels."""
    codes = part.codes.copy()
    if "withheld" in part.columns:
        codes[part.columns["overlap"] & (codes != OVERLAP)] = OVERLAP_FLAG
        codes[part.columns["withheld"]] = WITHHELD
    return codes


def classes_present(codes: Iterable[int], scale: Scale) -> ClassMap:
    """A class for each code that can be a label. Airborne codes up to 18 get their ASPRS names.

    Stored runs hold these names, and resume only with the same ones.
    """
    names = {code: name for code, name in ASPRS_NAMES.items() if scale == "airborne" and code <= HIGH_NOISE}
    return ClassMap(
        tuple(
            PointClass(name=names.get(code, f"class_{code}"), codes=(code,), asprs=code)
            for code in sorted(set(codes) - NOT_LABELS.keys())
        )
    )


def describe_labels(classes: ClassMap, counts: Mapping[int, int], *, asprs: bool) -> str:
    """The classes and the ignored codes, each with its points. ``asprs`` says that the codes are ASPRS's."""
    used = [
        f"{ClassMap((entry,))} ({sum(counts.get(code, 0) for code in entry.codes):,})" for entry in classes
    ]
    listed = {code for entry in classes for code in entry.codes}
    names = {code: f"{code} {reason}" for code, reason in NOT_LABELS.items() if asprs} | _FLAGGED
    ignored = [
        f"{names.get(code, code)} ({points:,})" for code, points in counts.items() if code not in listed
    ]
    return f"classes (points): {', '.join(used) or 'none'}\nignored (points): {', '.join(ignored) or 'none'}"
