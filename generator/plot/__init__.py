"""Pictures of shards, of point files and of scenes in memory."""

from collections.abc import Mapping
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
from fractalgen.generator.io.formats.files import FORMATS, point_files, read_parts
from fractalgen.generator.io.formats.pairs import paired_parts
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import MANIFEST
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
    """Write a PNG of a point file, or of shards or a folder of tiles (a contact sheet, or one ``scene``).

    With ``reference``, a file of the same points, it shows where the classes differ. ``units`` are those of
    point files that do not state their own.
    """
    out = Path(out).expanduser()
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
        figure = _draw_tiles(Path(source), scene, units) or _draw_shards(source, scene)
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


def _draw_tiles(folder: Path, scene: int | None, units: str | None) -> Figure | None:
    """None unless the folder holds point files."""
    if not folder.is_dir() or (folder / MANIFEST).exists() or not (paths := point_files(folder)):
        return None
    shown = {
        paths[index].relative_to(folder).as_posix(): paths[index]
        for index in _chosen(len(paths), scene, folder)
    }
    if scene is not None:
        return _draw_file(paths[scene], units)
    samples = {name: thin(read_parts(path, units=units), _SHEET_POINTS) for name, path in shown.items()}
    styles = {code: asprs_style(code) for code in _codes(samples)}
    return contact_sheet(samples, styles, str(folder), f"{len(samples)} of {len(paths):,} files")


def _draw_shards(source: str | Path, scene: int | None) -> Figure:
    shards = Shards(source)
    classes = shards.manifest.classes
    name = shards.manifest.recipe or shards.manifest.dataset or str(source)
    most = _SHEET_POINTS if scene is None else _MOST_POINTS
    samples = {
        f"scene {index}  {shards.info(index).name}".rstrip(): thin(shards.read_parts(index), most)
        for index in _chosen(len(shards), scene, source)
    }
    if scene is not None:
        [(caption, sample)] = samples.items()
        return _draw_sample(sample, classes, f"{name}, {caption}")
    note = f"{len(samples)} of {len(shards):,} scenes, {len(classes):,} classes"
    return contact_sheet(samples, class_styles(classes, _codes(samples)), name, note)


def _chosen(count: int, scene: int | None, source: str | Path) -> list[int]:
    """The scene that was asked for, or those of a contact sheet."""
    if scene is None:
        return np.linspace(0, count - 1, min(count, _SHEET_SCENES)).round().astype(int).tolist()
    require(0 <= scene < count, "scene", scene, f"from 0 to {count - 1}, as {source} has them")
    return [scene]


def _codes(samples: Mapping[str, Sample]) -> list[int]:
    return sorted({code for sample in samples.values() for code in sample.codes})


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
