"""The names and colours that classes have in pictures."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

from fractalgen.generator.io.classes import ASPRS_NAMES, OWN_CODES, ClassMap, asprs_name


class Style(NamedTuple):
    """``solid`` classes are drawn as closed, shaded surfaces, and the others as separate dots."""

    name: str
    colour: str
    solid: bool = False


_COLOURS = {
    **{0: "#c9c9c9", 1: "#aeb2b8", 2: "#cdb48c", 3: "#b5d16b", 4: "#7dba55", 5: "#4a9e4c"},
    **{6: "#dc6450", 7: "#ff2fd0", 8: "#8c6d3f", 9: "#4f9be0", 10: "#7a5c8f", 11: "#77777d"},
    **{12: "#e3dc9a", 13: "#c9a400", 14: "#ffc400", 15: "#5b3fd1", 16: "#ff8a00", 17: "#8e93b8"},
    **{18: "#b000e0", 19: "#3fa7a0", 20: "#a08c6c", 21: "#dcebf5", 22: "#d9a0b5"},
}
_SOLID = ("ground", "building", "water", "road", "bridge", "snow")
_ASPRS = {code: Style(asprs_name(code), _COLOURS[code], name in _SOLID) for code, name in ASPRS_NAMES.items()}

_NATURAL = {style.name: style for style in _ASPRS.values()} | {
    name: style
    for style, names in (
        (_ASPRS[1], ("other", "non ground", "clutter")),
        (_ASPRS[2], ("floor",)),
        (_ASPRS[5], ("vegetation", "tree")),
        (_ASPRS[7], ("noise",)),
        (_ASPRS[14], ("power line",)),
        (_ASPRS[15], ("pole", "transmission tower")),
        (_ASPRS[17], ("bridge deck",)),
        (_ASPRS[11], ("road surface",)),
        (Style("vehicle", "#19c8dc"), ("vehicle", "car")),
        (Style("truck", "#1170c9"), ("truck",)),
        (Style("fence", "#ff9430"), ("fence",)),
    )
    for name in names
}

_SPARE = ("#19c8dc", "#ff9430", "#c3b1e8", "#a3195b", "#0f6f7a", "#ffa8c8", "#1d3a8f", "#6b3f1d")
"""For codes that ASPRS does not name: none looks like ground or vegetation."""

_FEW = 24
"""With more classes than this, colours are dealt out among those in the picture, to keep them apart."""


def asprs_style(code: int) -> Style:
    """How a point file's class is drawn."""
    other = Style("user defined" if code >= OWN_CODES else "reserved", _SPARE[code % len(_SPARE)])
    style = _ASPRS.get(code, other)
    return style._replace(name=f"{style.name} ({code})")


def class_styles(classes: ClassMap, codes: Sequence[int]) -> dict[int, Style]:
    """How each of the raw codes in a picture is drawn. A familiar name gets its natural colour."""
    places = {code: (place, entry.name) for place, entry in enumerate(classes) for code in entry.codes}
    styles = {}
    for rank, code in enumerate(codes):
        if code not in places:
            styles[code] = Style("in no class", "#6b6b6b")
            continue
        place, name = places[code]
        plain = name.lower().replace("_", " ").replace("-", " ").removesuffix("s")
        dealt = Style(name, distinct_colour(place if len(classes) <= _FEW else rank))
        styles[code] = _NATURAL.get(plain, dealt)._replace(name=name)
    return styles


def distinct_colour(number: int) -> str:
    """A bright colour far from those of nearby numbers: hues step by the golden angle."""
    saturation, value = ((0.95, 0.92), (0.70, 1.0), (0.95, 0.68))[number % 3]
    red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(number * 0.381966 % 1, saturation, value))
    return f"#{red:02x}{green:02x}{blue:02x}"
