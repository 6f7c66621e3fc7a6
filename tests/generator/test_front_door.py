import subprocess
import sys

import numpy as np
import pytest

from fractalgen import generator

RELEASED_IMPORTS = """
from fractalgen.generator.build import build
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.plot import draw
from fractalgen.generator.recipes import make_assets, make_scene
from fractalgen.generator.convert import convert
"""
FRONT_DOOR = "from fractalgen.generator import build as first, convert as second\n"
QUIET_CALLS = """
import logging, os, signal, sys
from fractalgen.generator import build, convert

def state():
    ours, root = logging.getLogger("fractalgen"), logging.getLogger()
    process = dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT), sys.stderr, __spec__
    return process, ours.level, list(ours.handlers), root.level, list(root.handlers)

print("started")
before = state()
build("built", scenes=1, recipe="paper", config={"categories": 2})
shards = convert("las", "data", "converted", classes={"ground": 2, "building": [6]}, workers=2)
assert state() == before
print(shards.manifest.classes)
"""


def python(script, folder):
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "order", [(RELEASED_IMPORTS, FRONT_DOOR), (FRONT_DOOR, RELEASED_IMPORTS, FRONT_DOOR)]
)
def test_build_and_convert_are_the_functions_in_any_import_order(tmp_path, order):
    python("".join(order) + "assert (first, second) == (build, convert) and callable(build)", tmp_path)


def test_every_name_is_there_and_no_other():
    assert [getattr(generator, name).__name__ for name in generator.__all__] == generator.__all__
    assert set(generator.__all__) <= set(dir(generator))
    assert not hasattr(generator, "classify")


def test_a_script_without_a_main_guard_runs_once_and_sees_only_warnings(tmp_path, tile):
    tile("train/a.las"), tile("val/b.las")
    done = python(QUIET_CALLS, tmp_path)
    assert done.stdout == "started\nground=2 building=6\n"
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "no CRS gives the units of a.las and 1 more"
    ]


def test_read_gives_a_whole_file_in_metres(tile):
    feet, metres = generator.read(path := tile("a.laz"), units="ft"), generator.read(path)
    assert np.allclose(feet.xyz, metres.xyz * 0.3048)
    assert metres.codes.tolist() == [2, 6] * 300
    assert len(generator.read(tile("empty.laz", points=0))) == 0
