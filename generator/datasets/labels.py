"""Which codes of a user's files are labels, and what they are called."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import (
    HIGH_NOISE,
    LOW_NOISE,
    OVERLAP_FLAG,
    UNLABELLED,
    WITHHELD,
    ClassMap,
    PointClass,
)
from fractalgen.generator.io.scene import Scale, Scene

OVERLAP = 12


_FLAGGED = {UNLABELLED: "unlabelled", OVERLAP_FLAG: "flagged as overlap", WITHHELD: "withheld"}
NOT_LABELS = {
    0: "never classified",
    LOW_NOISE: "low noise",
    OVERLAP: "overlap",
    HIGH_NOISE: "high noise",
    **_FLAGGED,
}

_ASPRS_NAMES = {
    1: "unclassified",
    2: "ground",
    3: "low_vegetation",
    4: "medium_vegetation",
    5: "high_vegetation",
    6: "building",
    8: "key_point",
    9: "water",
    10: "rail",
    11: "road",
    13: "wire_guard",
    14: "wire",
    15: "tower",
    16: "insulator",
    17: "bridge",
}


def reference_codes(part: Scene) -> NDArray[np.uint16]:
    """Points that are flagged as withheld or overlap get codes of their own, so that they are no labels."""
    codes = part.codes.copy()
    if "withheld" in part.columns:
        codes[part.columns["overlap"] & (codes != OVERLAP)] = OVERLAP_FLAG
        codes[part.columns["withheld"]] = WITHHELD
    return codes


def classes_present(codes: Iterable[int], scale: Scale) -> ClassMap:
    """A class for each code that can be a label. Only airborne codes get the ASPRS names."""
    names = _ASPRS_NAMES if scale == "airborne" else {}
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
