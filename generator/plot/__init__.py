"""Pictures of shards, of point files and of scenes in memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fractalgen.generator.io.classes import (
    GROUND,
    HIGH_VEGETATION,
    LOW_VEGETATION,
    UNLABELLED,
    ClassMap,
    asprs_name,
)
from fractalgen.generator.io.formats.files import FORMATS, read_parts
from fractalgen.generator.io.formats.pairs import paired_parts
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.plot.figures import contact_sheet, three_views
from fractalgen.generator.plot.palette import Style, asprs_style, class_styles, distinct_colour
from fractalgen.generator.plot.thinning import Sample, thin
from fractalgen.generator.support.atomic import atomic_write
from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError

_MOST_POINTS = 1_000_000
_SHEET_SCENES, _SHEET_POINTS = 12, 150_000

# A comparison's code is 256 times the reference's class plus the file's; these three each stand for a group.
_NO_REFERENCE, _RIGHT, _RIGHT_GROUND = 0, 257, 257 * GROUND
_NOT_ERRORS = {
    _NO_REFERENCE: Style("no reference", "#e4e9f2"),
    _RIGHT: Style("right, not ground", "#b9b9b9"),
    _RIGHT_GROUND: Style("right, ground", "#e8e5df", solid=True),
}
_ERROR_COLOURS = ("#e6194b", "#1f6fe0", "#ff9d00", "#13a84a", "#a32cc4", "#00c2d1", "#ff6fc0", "#8a5a1e")


def show(
    source: str | Path,
    out: str | Path,
    *,
    scene: int | None = None,
    reference: str | Path | None = None,
    units: str | None = None,
) -> None:
    """Write a PNG of shards (a contact sheet, or one ``scene``) or of a point file of any size.

    With ``reference``, a file of the same points, it shows where the classes differ. ``units`` are those of
    point files that do not state their own.
    """
    out = Path(out)
    require(out.suffix.lower() == ".png", "the picture's name", str(out), "one that ends in .png")
    if Path(source).is_file() or (Path(source).suffix.lower() in FORMATS and not Path(source).is_dir()):
        require(scene is None, "scene", scene, f"left out, since {source} is a file and not shards")
        if reference is None:
            figure = _draw_file(Path(source), units)
        else:
            figure = _draw_errors(Path(source), Path(reference), units)
    else:
        require(
            reference is None, "reference", str(reference), f"left out, since {source} is not a point file"
        )
        figure = _draw_shards(source, scene)
    with atomic_write(out) as temporary:
        figure.savefig(temporary, dpi="figure")


def draw(scene: Scene, classes: ClassMap | None = None, *, title: str = "") -> Figure:
    """A scene from above, obliquely and in section. Without ``classes``, its codes are ASPRS codes."""
    return _draw_sample(thin([scene], _MOST_POINTS), classes, title or scene.name or "Scene")


def _draw_sample(sample: Sample, classes: ClassMap | None, title: str) -> Figure:
    if classes is None:
        return three_views(sample, {code: asprs_style(code) for code in sample.codes}, title)
    return three_views(sample, class_styles(classes, sample.codes), title)


def _draw_file(path: Path, units: str | None) -> Figure:
    return _draw_sample(thin(read_parts(path, units=units), _MOST_POINTS), None, path.name)


def _draw_shards(source: str | Path, scene: int | None) -> Figure:
    shards = Shards(source)
    classes = shards.manifest.classes
    name = shards.manifest.recipe or shards.manifest.dataset or str(source)

    def sample(index: int, most: int) -> Sample:
        return thin(shards.read_parts(index), most)

    def caption(index: int) -> str:
        return f"scene {index}  {shards.info(index).name}".rstrip()

    if scene is not None:
        require(
            0 <= scene < len(shards), "scene", scene, f"from 0 to {len(shards) - 1}, as {source} has them"
        )
        return _draw_sample(sample(scene, _MOST_POINTS), classes, f"{name}, {caption(scene)}")
    indices = np.linspace(0, len(shards) - 1, min(len(shards), _SHEET_SCENES)).round().astype(int).tolist()
    samples = {caption(index): sample(index, _SHEET_POINTS) for index in indices}
    styles = class_styles(classes, sorted({code for each in samples.values() for code in each.codes}))
    note = f"{len(indices)} of {len(shards):,} scenes, {len(classes):,} classes"
    return contact_sheet(samples, styles, name, note)


def _draw_errors(path: Path, reference: Path, units: str | None) -> Figure:
    sample = thin((_compared(*pair) for pair in paired_parts(path, reference, units)), _MOST_POINTS)
    errors = sorted(set(sample.codes) - set(_NOT_ERRORS), key=lambda code: -sample.counts[code])
    styles = {code: style for code, style in _NOT_ERRORS.items() if sample.counts[code]}
    for rank, code in enumerate(errors):
        colour = _ERROR_COLOURS[rank] if rank < len(_ERROR_COLOURS) else distinct_colour(rank)
        styles[code] = Style(" as ".join(map(_compared_name, divmod(code, 256))), colour)
    wrong, judged = sample.counts[errors].sum(), sample.counts.sum() - sample.counts[_NO_REFERENCE]
    if not judged:
        raise FractalgenError(f"{reference} has no classified points; pass a labelled file as the reference")
    return three_views(sample, styles, f"{wrong / judged:.2%} wrong: {path.name} against {reference.name}")


def _compared(found: Scene, truth: Scene) -> Scene:
    given, right = (
        np.where((codes >= LOW_VEGETATION) & (codes <= HIGH_VEGETATION), HIGH_VEGETATION, codes.astype(int))
        for codes in (found.codes, truth.codes)
    )
    codes = np.select(
        [(right == 0) | (right == UNLABELLED), given != right, right == GROUND],
        [_NO_REFERENCE, right.clip(max=255) * 256 + given.clip(max=255), _RIGHT_GROUND],
        _RIGHT,
    )
    return replace(found, codes=codes.astype(np.uint16))


def _compared_name(code: int) -> str:
    return (
        {HIGH_VEGETATION: "vegetation", 255: "255 or more"}.get(code) or asprs_name(code) or f"class {code}"
    )
