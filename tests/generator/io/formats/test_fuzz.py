"""Damaged headers, CRSs and PLY give points or a one-line error, within a cap on memory and time."""

import re
import struct
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest

resource = pytest.importorskip("resource")

XYZ = np.random.default_rng(0).uniform(0, 50, (60, 3)) + np.array([1e6, 8e6, 0])
WKT = pyproj.CRS("EPSG:3857+6360").to_wkt("WKT1_GDAL")
KEYS = struct.pack(
    "<20H", 1, 1, 0, 4, 3072, 0, 1, 3857, 3076, 0, 1, 32767, 3077, 34736, 1, 0, 4096, 0, 1, 5703
)
WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"9" * 19,
    b"9" * 5000,
    b"list",
    b"double",
    b"x",
    b"]",
    b"\xff",
    b"\0",
]
MUTANTS = 120

READER = """
import resource, sys, warnings
from pathlib import Path
import numpy as np, psutil, pyproj
from fractalgen.generator.io.formats import files
from fractalgen.generator.support.errors import FractalgenError

most = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_DATA, (most, most))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
warnings.simplefilter("error", RuntimeWarning)
for path in sorted(Path(sys.argv[1]).glob("*[0-9].[lp][al]?")):
    print(path.name, end=" ", flush=True)
    try:
        count = len(xyz := files.read(path).xyz)
        assert np.isfinite(xyz).all()
        files.crs_of(path)
        extras = {"confidence": np.ones(count, "f4")}
        files.copy_with_classes(path, path.with_name("copy"), np.ones(count, "u1"), extras)
        print("read")
    except FractalgenError as error:
        assert path.name in str(error) and len(str(error).splitlines()) == 1, error
        print("refused")
"""


def las_bytes(path, point_format):
    las = laspy.create(point_format=point_format)
    las.add_extra_dim(laspy.ExtraBytesParams("instance", "u4"))
    records = {2112: WKT.encode()} if point_format >= 6 else {34735: KEYS, 34736: struct.pack("<d", 1)}
    las.vlrs.extend(laspy.VLR("LASF_Projection", number, "", data) for number, data in records.items())
    las.x, las.y, las.z = XYZ.T
    las.write(path)
    return path.read_bytes()


def with_other_bytes(data, rng):
    """Changes fall at or after bytes that are not zero, in the header, the records or the chunk table."""
    data = np.frombuffer(data, np.uint8).copy()
    regions = [(94, 255), (227, int(data[96:100].view("<u4")[0]) + 100), (len(data) - 20, len(data))]
    for _ in range(rng.integers(1, 4)):
        start, stop = regions[rng.integers(3)]
        at = rng.choice(np.r_[0, np.flatnonzero(data[start:stop])]) + start + rng.integers(2)
        data[at : at + rng.choice([1, 1, 4])] = rng.choice([0, 1, 127, 255, rng.integers(256)])
    return data.tobytes()


def with_other_words(data, rng):
    for _ in range(rng.integers(1, 3)):
        words = list(re.finditer(rb"[\w.]+", data[:900]))
        word = words[rng.integers(len(words))]
        data = data[: word.start()] + WORDS[rng.integers(len(WORDS))] + data[word.end() :]
    return data


@pytest.mark.parametrize("seed", [0])
def test_damaged_files_are_read_or_refused(tmp_path, write_ply, seed):
    rng = np.random.default_rng(seed)
    elements = {"camera": np.zeros(2, [("focal", "f4")]), "vertex": np.rec.fromarrays(XYZ.T, names="x,y,z")}
    samples = {
        f"{form}{suffix}": las_bytes(tmp_path / f"a{suffix}", form)
        for form in (1, 6)
        for suffix in (".las", ".laz")
    }
    for form in ("ascii", "binary_big_endian"):
        samples[f"{form}.ply"] = write_ply(tmp_path / "a.ply", elements, form).read_bytes()
    for index in range(MUTANTS):
        for name, data in samples.items():
            mutate = with_other_words if "ply" in name else with_other_bytes
            (tmp_path / name.replace(".", f"_{index}.")).write_bytes(mutate(data, rng))
        (tmp_path / f"prj_{index}.ply").write_bytes(samples["ascii.ply"])
        (tmp_path / f"prj_{index}.prj").write_bytes(with_other_words(WKT.encode(), rng))
    done = subprocess.run(
        [sys.executable, "-c", READER, tmp_path], capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout[-40:] + done.stderr[-2000:]
    outcomes = done.stdout.split()[1::2]
    assert len(outcomes) == MUTANTS * (len(samples) + 1)
    assert min(outcomes.count("read"), outcomes.count("refused")) > MUTANTS
