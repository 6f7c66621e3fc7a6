"""Conversion of one large tile, and reading of text and PLY, each beside a library that only reads the file.

python benchmarks/convert.py [--points 12000000] [--text-points 2000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import files, las
from fractalgen.generator.io.scene import Scene

DENSITY = 48.0  # points/m2, as in DALES
CLASSES = ClassMap.parse("ground=2 vegetation=5")


def survey(points: int) -> Scene:
    """Rolling ground with patches of canopy, in the order of scan lines."""
    rng, line = np.random.default_rng(0), int(points**0.5)
    xy = (np.column_stack(np.divmod(np.arange(points), line)) + rng.random((points, 2))) / DENSITY**0.5
    canopy = np.sin(xy[:, 0] / 9) * np.sin(xy[:, 1] / 7) > rng.random(points)
    z = 5 * np.sin(xy.sum(axis=1) / 80) + rng.normal(0, 0.03, points) + canopy * rng.random(points) * 15
    columns = {
        "intensity": rng.integers(0, 256, points, np.uint16),
        "return_number": np.ones(points, np.uint8),
        "number_of_returns": 1 + canopy.astype(np.uint8),
    }
    xyz = np.column_stack([xy + np.array([500_000, 5_400_000]), z]).round(2)
    return Scene(xyz=xyz, codes=np.where(canopy, 5, 2).astype(np.uint16), columns=columns)


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak GiB of a Python process with its children, from its start."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.PIPE)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.stderr.read().decode())
    return time.perf_counter() - start, peak / 2**30


def tile(folder: Path, points: int) -> None:
    for name, count in (("warm", 1000), ("whole/test", points)):
        (folder / name).mkdir(parents=True)
        las.write_scene(folder / name / "tile.laz", survey(count), CLASSES)
    path, convert = folder / "whole/test/tile.laz", ("-m", "fractalgen.cli", "convert", "las", "--data")
    command(*convert, folder / "warm", "--out", folder / "compiled")
    jobs = {
        "laspy.read, which only decodes": ("-c", f"import laspy; laspy.read({str(path)!r})"),
        "convert": (*convert, folder / "whole", "--out", folder / "a"),
        "convert, holding out an area": (*convert, path, "--out", folder / "b"),
    }
    print(f"one LAZ tile of {points:,} points, {path.stat().st_size / 1e6:.0f} MB, from process start")
    for name, arguments in jobs.items():
        seconds, memory = command(*arguments)
        print(f"  {name:34}{seconds:6.1f} s {memory:6.2f} GiB")


def rate(name: str, points: int, read: Callable[[], object]) -> None:
    start = time.process_time()
    read()
    print(f"  {name:34}{points / (time.process_time() - start) / 1e6:6.2f} M points/s")


def tables(folder: Path, points: int) -> None:
    scene, text, ply = survey(points), folder / "tile.txt", folder / "tile.ply"
    rows = np.column_stack([scene.xyz, scene.codes])
    np.savetxt(text, rows, "%.2f %.2f %.2f %d", header="x y z class")
    properties = "".join(f"property double {axis}\n" for axis in "xyz") + "property int class\n"
    header = f"ply\nformat ascii 1.0\nelement vertex {points}\n{properties}end_header"
    np.savetxt(ply, rows, "%.2f %.2f %.2f %d", header=header, comments="")
    print(f"text and ASCII PLY of {points:,} points, on one core")
    rate("text, numpy.loadtxt", points, lambda: np.loadtxt(text))
    rate("text, read_parts", points, lambda: list(files.read_parts(text)))
    rate(
        "text, copy_with_classes",
        points,
        lambda: files.copy_with_classes(text, folder / "c", scene.codes, {}),
    )
    rate("PLY, numpy.loadtxt", points, lambda: np.loadtxt(ply, skiprows=header.count("\n") + 1))
    rate("PLY, read_parts", points, lambda: list(files.read_parts(ply)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=12_000_000)
    parser.add_argument("--text-points", type=int, default=2_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tile(Path(folder), options.points)
        tables(Path(folder), options.text_points)


if __name__ == "__main__":
    main()
