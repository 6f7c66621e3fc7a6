"""Time ``predict`` and score its ground, beside PDAL's SMRF with its default settings.

python benchmarks/predict.py speed --points 20000000
python benchmarks/predict.py ground FOLDER

``speed`` classifies one LAZ at 14 points/m2, from process start to the written file. ``ground`` takes a
folder of LAS or LAZ tiles in which ground has the code 2, and hides their classes from both tools. The
reference terrain is the triangulation of the labelled ground, and SMRF's is that of the ground it finds.
``pdal`` must be on the PATH.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import laspy
import numpy as np
import psutil
import pyproj
import rasterio
from numpy.typing import NDArray
from scipy.interpolate import LinearNDInterpolator

from fractalgen.generator.io.classes import GROUND
from fractalgen.generator.io.formats import las
from fractalgen.generator.io.formats.files import point_files
from fractalgen.generator.io.formats.las.crs import read_crs
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.recipes import survey

DENSITY = 14.0
SCENE_WIDTH = 240.0
CORNER, EPSG = (700_000.0, 6_600_000.0, 0.0), 2154
PULSE_SECONDS = 2e-6
UNSCORED = (0, 7, 12, 18, 65, 66)  # never classified, noise, overlap and artificial points
POLL_SECONDS = 0.05


def make_tile(path: Path, points: int) -> None:
    """One generated scene, mirrored at its edges to fill a square, in point format 6 with times and a CRS."""
    scene = survey.scene(survey.prepare(survey.Config(density=DENSITY, width=SCENE_WIDTH), 0), 0)
    random = np.random.default_rng(0)
    scene = scene.take(random.random(len(scene)) < DENSITY * SCENE_WIDTH**2 / len(scene))
    side = SCENE_WIDTH * math.sqrt(points / len(scene))
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = np.array(CORNER), np.full(3, 0.01)
    header.add_crs(pyproj.CRS(EPSG))
    with laspy.open(path, "w", header=header) as writer:
        for place in np.ndindex(*[math.ceil(side / SCENE_WIDTH)] * 2):
            xy = scene.xyz[:, :2] * (-1) ** np.array(place) + (np.array(place) + 0.5) * SCENE_WIDTH
            inside = (xy < side).all(axis=1)
            part = scene.take(inside)
            records = laspy.ScaleAwarePointRecord.zeros(len(part), header=header)
            records.x, records.y, records.z = (np.column_stack([xy[inside], part.xyz[:, 2]]) + CORNER).T
            for name in ("return_number", "number_of_returns"):
                records[name] = part.columns[name]
            records.intensity = random.normal(1000, 100, len(part)).astype(np.uint16)
            records.gps_time = 3e8 + PULSE_SECONDS * np.cumsum(part.columns["return_number"] == 1)
            writer.write_points(records)


def predict(source: Path, out: Path, *options: object) -> list[object]:
    program = [sys.executable, "-c", "from fractalgen.cli import main; main()"]
    return [*program, "predict", source, "--out", out, *options]


def smrf(source: Path, target: Path) -> list[object]:
    return ["pdal", "translate", source, target, "smrf", "--writers.las.forward=all"]


def run(command: list[object]) -> tuple[float, float, int]:
    """A command's seconds on the clock and on the processors, and its peak bytes of memory."""
    start, before, peak = time.perf_counter(), psutil.Process().cpu_times(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(POLL_SECONDS)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed")
    after = psutil.Process().cpu_times()
    spent = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, spent, peak


def speed(arguments: argparse.Namespace, folder: Path) -> None:
    tile, small, weights = folder / "tile.laz", folder / "small.laz", ("--weights", arguments.weights)
    make_tile(small, 50_000)
    make_tile(tile, arguments.points)
    run(predict(small, folder / "warm", *weights))  # compiles the kernels, if this is the first run
    rows = [
        ("predict", small, predict(small, folder / "small", *weights)),
        ("predict", tile, predict(tile, folder / "out", *weights)),
        *[("SMRF (ground only)", tile, smrf(tile, folder / "smrf.laz"))] * (not arguments.alone),
    ]
    print(f"| {'':<18} |      points | seconds | CPU seconds |  points/s | peak GiB |\n{'|---' * 6}|")
    for name, source, command in rows:
        points, (seconds, spent, peak) = LasFile(source).count, run(command)
        print(
            f"| {name:<18} | {points:>11,} | {seconds:7.1f} | {spent:11.1f} | {points / seconds:9,.0f} "
            f"| {peak / 2**30:8.2f} |"
        )


def read(path: Path) -> Scene:
    return concatenate(list(las.read_parts(path)))


def triangulated(scene: Scene, xy: NDArray[np.float64]) -> NDArray[np.float64]:
    """The height of the scene's ground at (n, 2) places; NaN outside its hull."""
    ground = scene.xyz[scene.codes == GROUND]
    return LinearNDInterpolator(ground[:, :2] - ground[0, :2], ground[:, 2])(xy - ground[0, :2])


def scores(labelled: Path, ours: Path, theirs: Path) -> list[float]:
    """Percent of wrong points for each tool, then the RMSE in metres of each one's terrain."""
    reference, found = read(labelled), [read(ours), read(theirs)]
    scored, ground = ~np.isin(reference.codes, UNSCORED), reference.codes == GROUND
    errors = [100 * np.mean(((scene.codes == GROUND) != ground)[scored]) for scene in found]
    units = read_crs(LasFile(labelled)).units()
    with rasterio.open(ours.with_suffix(".tif")) as model:
        heights = model.read(1, masked=True).filled(np.nan).ravel() * units.vertical
        xy = np.column_stack(model.xy(*np.indices(model.shape).reshape(2, -1))) * units.horizontal
    misses = np.array([heights, triangulated(found[1], xy)]) - triangulated(reference, xy)
    return [*errors, *np.sqrt(np.mean(misses[:, np.isfinite(misses).all(axis=0)] ** 2, axis=1))]


def ground(arguments: argparse.Namespace, folder: Path) -> None:
    tiles = [path for path in point_files(arguments.folder) if path.suffix.lower() in (".las", ".laz")]
    print("| tile | error %: ours | SMRF | terrain RMSE m: ours | SMRF |\n|---|---|---|---|---|")
    rows = []
    for index, tile in enumerate(tiles):
        bare, theirs = folder / f"{index}{tile.suffix}", folder / f"{index}-smrf.las"
        las.copy_with_classes(tile, bare, np.zeros(LasFile(tile).count, np.uint8), {})
        run(predict(bare, folder / "out", "--weights", arguments.weights, "--dtm", arguments.cell))
        run(smrf(bare, theirs))
        rows.append(scores(tile, folder / "out" / bare.name, theirs))
        print("| {} | {:.2f} | {:.2f} | {:.3f} | {:.3f} |".format(tile.stem, *rows[-1]), flush=True)
    print("| mean | {:.2f} | {:.2f} | {:.3f} | {:.3f} |".format(*np.mean(rows, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(required=True)
    timing, scoring = modes.add_parser("speed"), modes.add_parser("ground")
    timing.add_argument("--points", type=int, default=20_000_000)
    timing.add_argument(
        "--alone", action="store_true", help="leave out SMRF, which holds all points in memory"
    )
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--cell", type=float, default=1.0, help="of the terrain model")
    for mode, job in ((timing, speed), (scoring, ground)):
        mode.add_argument("--weights", default="shipped")
        mode.set_defaults(job=job)
    arguments = parser.parse_args()
    if not shutil.which("pdal") and not getattr(arguments, "alone", False):
        raise SystemExit("pdal is not on the PATH; conda-forge has it")
    with tempfile.TemporaryDirectory() as folder:
        arguments.job(arguments, Path(folder))


if __name__ == "__main__":
    main()
