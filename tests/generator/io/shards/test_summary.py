import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fractalgen.generator.io.shards.summary import describe, summarise
from fractalgen.generator.support.errors import FractalgenError

FROZEN = Path(__file__).parents[3] / "fixtures/shards/hdf5"


def test_a_summary_counts_scenes_points_and_classes():
    summary = json.loads(json.dumps(summarise(FROZEN, verify=True)))
    assert (summary["scenes"], summary["points"], summary["splits"]) == (2, 4203, {"train": 1, "test": 1})
    assert {entry["name"]: entry["points"] for entry in summary["classes"]} == {"ground": 200, "other": 4003}
    lines = [" ".join(line.split()) for line in describe(summary).splitlines()]
    assert lines[-4:] == [f"digest {summary['digest']}", "classes 2", "other 4,003 95.2%", "ground 200 4.8%"]


def test_a_long_list_of_classes_ends_in_their_sum():
    classes = [{"name": f"c{number}", "points": number} for number in range(100)]
    lines = describe(summarise(FROZEN) | {"classes": classes}).splitlines()
    assert lines[-1].split()[:3] == ["88", "more", f"{sum(range(88)):,}"]


def test_verifying_names_every_damaged_file(tmp_path):
    shutil.copytree(FROZEN, tmp_path / "set")
    (tmp_path / "set/0000000-0000000.h5").write_bytes(b"cut")
    (tmp_path / "set/0000001-0000001.h5").unlink()
    with pytest.raises(FractalgenError, match=r"0\.h5 has 3 bytes in place of .*1\.h5 is missing; to repair"):
        summarise(tmp_path / "set", verify=True)


def test_inspecting_loads_no_heavy_library():
    code = (
        "import sys; from fractalgen.generator.io.shards.summary import summarise;"
        f"summarise({str(FROZEN)!r}, verify=True);"
        "print({'numba', 'zarr', 'h5py', 'dask', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
