"""The options that choose codes: ``--codes``, ``--keep`` and ``--vegetation-heights``."""

import math
import re
from collections.abc import Iterable, Mapping

from fractalgen.generator.io.classes import GROUND, NOISE, UNCLASSIFIED, WATER, parse_codes, parse_entries
from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.class_mapping import BRIDGE

Keep = str | Iterable[int | str] | None
"""Input codes that stay, as in ``"2,6"`` or ``[2, 6]``, and the words "none" and "withheld"."""
Codes = str | Mapping[str, int | Iterable[int]] | None
"""Codes by the name of a class, as in ``"vegetation=5"`` or ``{"vegetation": 5}``; or the word "usgs"."""
Heights = str | Iterable[float] | None
"""The metres at which medium and high vegetation start, as in ``"0.5,2"`` or ``(0.5, 2)``."""

_HIGHEST_CODE = 255
_USGS_BASE = {GROUND, WATER, BRIDGE, *NOISE}


def chosen_codes(codes: Codes, usual: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """The codes that the option gives to classes, whose usual codes are given by name."""
    if isinstance(codes, str) and codes.strip().lower() == "usgs":
        if (GROUND,) not in usual.values() or usual.get("ground", (GROUND,)) != (GROUND,):
            raise FractalgenError('--codes usgs needs a model with ASPRS codes; name each, as in "ground=2"')
        return {name: own if set(own) <= _USGS_BASE else (UNCLASSIFIED,) for name, own in usual.items()}
    if isinstance(codes, Mapping):
        listed = {name: own if isinstance(own, Iterable) else [own] for name, own in codes.items()}
        codes = " ".join(f"{name}={','.join(map(str, own))}" for name, own in listed.items())
    chosen: dict[str, tuple[int, ...]] = {}
    names = {name.lower(): name for name in usual}
    for word, given in parse_entries(codes or "", "--codes", "vegetation=5 building=6"):
        if (name := names.get(word.lower())) is None:
            raise FractalgenError(f"the model has no class {word!r}; choose from {', '.join(usual)}")
        if name in chosen:
            raise FractalgenError(f"--codes names {name} twice; name it once")
        if len(given) not in (1, len(usual[name])):
            split = f", or {len(usual[name])} from low to high" if len(usual[name]) > 1 else ""
            raise FractalgenError(f"--codes gives {name} {len(given)} codes; give one{split}")
        if max(given) > _HIGHEST_CODE:
            raise FractalgenError(f"--codes gives {name} {max(given)}; give a code up to {_HIGHEST_CODE}")
        chosen[name] = given
    return chosen


def parse_keep(keep: Keep) -> list[str]:
    """Each code in digits, and the words."""
    text = keep if isinstance(keep, str) else ",".join(map(str, () if keep is None else keep))
    words = []
    for word in re.findall(r"[^\s,;]+", text.lower()):
        if word in ("none", "withheld"):
            words.append(word)
        elif (codes := parse_codes(word)) and max(codes) < 2**16:
            words += map(str, codes)
        else:
            raise FractalgenError(f'cannot read {word!r} in --keep; give codes as in "2,6", or none')
    return words


def parse_heights(heights: str | Iterable[float]) -> tuple[float, float]:
    try:
        medium, high = map(float, re.findall(r"[^\s,;]+", heights) if isinstance(heights, str) else heights)
    except (TypeError, ValueError):
        medium = high = math.nan
    require(
        0 <= medium <= high < math.inf, "--vegetation-heights", heights, 'two rising heights, as in "0.5,2"'
    )
    return medium, high
