"""Figures of scenes: one in three views, or many on a sheet, with a legend."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scene
from fractalgen.generator.plot.palette import Style
from fractalgen.generator.plot.render import Splats, daylight, hillshade, render
from fractalgen.generator.plot.thinning import Sample, spacing, without_outliers
from fractalgen.generator.support.errors import FractalgenError

_WIDTH, _DPI = 1600, 100
_OBLIQUE = (205.0, 33.0)
"""The eye's bearing and elevation, degrees."""

_INK = "#333333"
_LEGEND_COLUMNS, _LEGEND_ROWS, _LEGEND_LINE = 6, 5, 26


def three_views(sample: Sample, styles: Mapping[int, Style], title: str) -> Figure:
    """A cloud from above, obliquely and in section."""
    if not len(sample.scene):
        raise FractalgenError(f"{title} has no points to draw")
    scene = without_outliers(sample.scene)
    splats, origin = _lit(scene, styles)
    notes = [f"{sample.counts.sum():,} points"]
    if len(sample.scene) < sample.counts.sum():
        notes.append(f"thinned to {len(sample.scene):,}")
    if outliers := len(sample.scene) - len(scene):
        notes.append(f"{outliers:,} far from the rest and not drawn")
    if origin.any():
        notes.append("x and y from {:,.0f} and {:,.0f} m".format(*origin))
    figure = _page(title, ", ".join(notes), 1130, sample.counts, styles)

    above = _panel(figure, 70, 110, 580, 580, "From above")
    pixels, extent = render(splats, 180, 90, 580, 580)
    above.imshow(pixels, extent=extent, interpolation="none")
    above.set(xlabel="x (m)", ylabel="y (m)")
    oblique = _panel(figure, 680, 110, 900, 610, "From the south-south-west")
    oblique.imshow(render(splats, *_OBLIQUE, 900, 610).pixels, interpolation="none")
    oblique.set_axis_off()
    _section(figure, above, splats, _colours(scene.codes, styles), scene.codes)
    return figure


def contact_sheet(
    samples: Mapping[str, Sample], styles: Mapping[int, Style], title: str, note: str
) -> Figure:
    """Oblique views of clouds, each under its caption."""
    columns = math.ceil(math.sqrt(len(samples)))
    width = (_WIDTH - 40) // columns
    height = width * 2 // 3
    counts = np.sum([sample.counts for sample in samples.values()], axis=0)
    figure = _page(title, note, 80 + math.ceil(len(samples) / columns) * (height + 30), counts, styles)
    for place, (caption, sample) in enumerate(samples.items()):
        row, column = divmod(place, columns)
        axes = _panel(figure, 20 + column * width, 110 + row * (height + 30), width, height, caption)
        axes.set_axis_off()
        if len(sample.scene):
            splats, _ = _lit(without_outliers(sample.scene), styles)
            axes.imshow(render(splats, *_OBLIQUE, width, height).pixels, interpolation="none")
    return figure


def _lit(scene: Scene, styles: Mapping[int, Style]) -> tuple[Splats, NDArray[np.float64]]:
    """Splats sized to each class's spacing, and the (3,) origin that was taken off map coordinates."""
    corner = scene.xyz.min(axis=0)
    origin = np.floor(corner) * [1, 1, 0] if np.abs(corner[:2]).max() > 1000 else np.zeros(3)
    xyz = scene.xyz - origin
    widest = np.ptp(xyz, axis=0).max() or 1.0
    radii, light = np.empty(len(xyz)), np.ones(len(xyz))
    order = np.argsort(scene.codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(scene.codes[order])) + 1)
    usual = spacing(xyz, widest)
    for rows in groups:
        if styles[scene.codes[rows[0]]].solid or len(groups) == 1:
            apart = min(spacing(xyz[rows], widest), 16 * usual)
            radii[rows], light[rows] = 1.4 * apart, hillshade(xyz[rows], 0.7 * apart)
        else:
            radii[rows] = 0.55 * min(spacing(xyz[rows], widest), 1.5 * usual)
    light *= daylight(xyz, radii)
    return Splats(
        xyz=xyz, radii=radii, colours=(_colours(scene.codes, styles) * light[:, None]).clip(0, 1)
    ), origin


def _colours(codes: NDArray[np.uint16], styles: Mapping[int, Style]) -> NDArray[np.float32]:
    table = np.zeros((max(styles) + 1, 3), np.float32)
    table[list(styles)] = [to_rgb(style.colour) for style in styles.values()]
    return table.take(codes, axis=0)


def _section(figure: Figure, above: Axes, splats: Splats, colours: NDArray, codes: NDArray) -> None:
    """Draw the strip along the longer side that holds the most worth seeing, and mark it on the plan."""
    width, height, strips = 1510, 300, 25
    spans = np.ptp(splats.xyz, axis=0)
    along, across = (1, 0) if spans[1] > 1.2 * spans[0] else (0, 1)
    worth = np.bincount(codes).take(codes) ** -0.5  # rare classes count for more
    totals, edges = np.histogram(splats.xyz[:, across], strips, weights=worth)
    central = totals * np.hanning(strips + 2)[1:-1] ** 0.5
    near, far = edges[central.argmax() :][:2]
    rows = np.flatnonzero((splats.xyz[:, across] >= near) & (splats.xyz[:, across] <= far))
    xyz = splats.xyz[rows][:, [along, across, 2]]
    length, _, rise = np.ptp(xyz, axis=0)
    stretch = int(np.clip(length * height / (width * rise), 1, 5)) if rise else 1
    radius = max(length / width, rise * stretch / height) * (1.5 if len(rows) < 10_000 else 1.0)
    dots = Splats(xyz=xyz * [1, 1, stretch], radii=np.full(len(rows), radius), colours=0.9 * colours[rows])
    pixels, (left, right, bottom, top) = render(dots, 180, 0, width, height)

    heading = f"Section at {'xy'[across]} = {near:,.1f} to {far:,.1f} m"
    axes = _panel(figure, 70, 775, width, height, heading + (f", heights x {stretch}" if stretch > 1 else ""))
    axes.imshow(
        pixels, extent=(left, right, bottom / stretch, top / stretch), aspect="auto", interpolation="none"
    )
    axes.set(xlabel=f"{'xy'[along]} (m)", ylabel="z (m)")
    for edge in (near, far):
        (above.axhline if across else above.axvline)(edge, color=_INK, linewidth=0.6, dashes=(6, 4))


def legend_entries(counts: NDArray[np.int64], styles: Mapping[int, Style]) -> list[tuple[str, str]]:
    """The text and colour of each line of a legend: the largest classes, then one line for the rest."""
    totals: Counter[Style] = Counter()
    for code, style in styles.items():
        totals[style] += int(counts[code])
    ranked, room = totals.most_common(), _LEGEND_COLUMNS * _LEGEND_ROWS
    if len(ranked) > room:
        # Among scores of classes a colour no longer names one, so only the truly large keep a line.
        large = sum(count * room > counts.sum() for _, count in ranked)
        listed = room - 1 if len(ranked) <= 2 * room else large
        rest = [count for _, count in ranked[listed:]]
        ranked[listed:] = [(Style(f"{len(rest):,} more classes", "none"), sum(rest))]
    shares = [count / max(counts.sum(), 1) for _, count in ranked]
    return [
        (f"{_cut(style.name, 44)}  {f'{share:.1%}' if share >= 0.001 else '<0.1%'}", style.colour)
        for (style, _), share in zip(ranked, shares, strict=True)
    ]


def _page(title: str, note: str, height: int, counts: NDArray, styles: Mapping[int, Style]) -> Figure:
    """A figure with a heading, ``height`` pixels down to the end of its panels, and a legend below."""
    entries = legend_entries(counts, styles)
    letters = max((len(text) for text, _ in entries), default=0)
    columns = min(_LEGEND_COLUMNS, (_WIDTH - 90) // (9 * letters + 30))
    total = height + math.ceil(len(entries) / columns) * _LEGEND_LINE + 24
    figure = Figure(figsize=(_WIDTH / _DPI, total / _DPI), dpi=_DPI, facecolor="white")
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(total, 0))
    page.set_axis_off()
    page.text(20, 38, _cut(title, 120), size=16, weight="bold", color=_INK, parse_math=False)
    page.text(20, 64, note, size=11, color=_INK, parse_math=False)
    for place, (text, colour) in enumerate(entries):
        row, column = divmod(place, columns)
        x, y = 78 + column * (_WIDTH - 90) / columns, height + 18 + row * _LEGEND_LINE
        page.plot(x, y, "s", color=colour, markersize=11)
        page.text(x + 16, y, text, size=10.5, color=_INK, va="center_baseline", parse_math=False)
    return figure


def _panel(figure: Figure, left: int, top: int, width: int, height: int, heading: str) -> Axes:
    """Axes at a place given in pixels, so that a rendering is shown as it is."""
    across, down = figure.get_size_inches() * _DPI
    axes = figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))
    axes.set_title(_cut(heading, width // 9), loc="left", size=11, color=_INK, parse_math=False)
    axes.tick_params(labelsize=9, color="#999999", labelcolor=_INK)
    axes.spines[:].set_color("#cccccc")
    return axes


def _cut(text: str, letters: int) -> str:
    """Text of at most this many letters. A file name's bytes that are not UTF-8 cannot be drawn."""
    text = text.encode(errors="replace").decode()
    return text if len(text) <= letters else text[: letters - 1] + "…"
