import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest

from fractalgen.generator.build import build
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.recipes import RECIPES, paper, recipe_named
from fractalgen.generator.support import lock
from fractalgen.generator.support.config import override
from fractalgen.generator.support.errors import FractalgenError

CONFIG = paper.Config(categories=4)
SCENES = 400
RELEASED = Path(__file__).parents[1] / "fixtures" / "built-v1"
SCRIPT = """
import sys
from fractalgen.generator.build import build
from fractalgen.generator.recipes import paper

print("started")
build(sys.argv[1], scenes={scenes}, recipe="paper", config=paper.Config(categories=4), {options})
"""


def small(out, scenes=6, **options):
    return build(out, **{"scenes": scenes, "recipe": "paper", "config": CONFIG, "workers": 1} | options)


def stamps(folder, pattern="[!.]*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {
        path.relative_to(folder).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files
    }


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(*arguments):
    """A Python process, killed at the end with all that it started."""
    with psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def building(tmp_path, out, options):
    """A build in a plain script, which has no ``__main__`` guard."""
    (tmp_path / "script.py").write_text(SCRIPT.format(scenes=SCENES, options=options))
    return running(tmp_path / "script.py", out)


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return small(tmp_path_factory.mktemp("reference"), SCENES).digest


@pytest.mark.parametrize("format", ["zarr", "hdf5"])
def test_shards_hold_the_recipes_scenes_in_under_5_bytes_a_point(tmp_path, format, capsys):
    shards = small(tmp_path, format=format, seed=3)
    scene = paper.scene(paper.prepare(CONFIG, 3), 5)
    read = shards.read(5)
    assert sorted(zip(read.codes, read.columns["instance"], strict=True)) == sorted(
        zip(scene.codes, scene.columns["instance"], strict=True)
    )
    for axis in range(3):
        assert sorted(read.xyz[:, axis]) == pytest.approx(sorted(scene.xyz[:, axis]), abs=0.00251)
    assert shards.manifest.splits == {"train": range(6)}
    assert shards.manifest.source["seed"] == 3
    assert (
        sum(path.stat().st_size for path in tmp_path.rglob("0*/*" if format == "zarr" else "0*"))
        < 5 * 6 * 40_000
    )
    notices = capsys.readouterr().err
    assert "paper recipe" in notices
    assert "--recipe survey" in notices


@pytest.mark.parametrize("recipe", RECIPES)
def test_workers_get_the_same_config_back_from_the_manifest(recipe):
    config = recipe_named(recipe).Config()
    assert override(config, json.loads(json.dumps(asdict(config)))) == config


def test_more_scenes_extend_the_set_without_touching_it(tmp_path, monkeypatch):
    fresh = small(tmp_path / "fresh", 37, format="hdf5").digest
    small(tmp_path / "set", 33)
    before = stamps(tmp_path / "set")
    monkeypatch.delattr(paper, "prepare")  # the stored assets are used
    assert small(tmp_path / "set", 37).digest == fresh
    assert {name for name, _ in before.items() - stamps(tmp_path / "set").items()} == {"manifest.json"}


def test_an_unfinished_build_may_be_finished_with_fewer_scenes(tmp_path, monkeypatch):
    make = paper.scene
    with monkeypatch.context() as patch:
        patch.setattr(paper, "scene", lambda assets, index: make(assets, index) if index < 33 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            small(tmp_path / "set", 5000)
    assert small(tmp_path / "set", 34).digest == small(tmp_path / "fresh", 34).digest


@pytest.mark.parametrize("then", [3, 20, 40])
def test_a_set_outlives_an_extension_that_is_given_up(tmp_path, monkeypatch, then):
    digest, make = small(tmp_path / "set", 3).digest, paper.scene
    with monkeypatch.context() as patch:
        patch.setattr(paper, "scene", lambda assets, index: make(assets, index) if index < 36 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            small(tmp_path / "set", 30_000)
    assert (Shards(tmp_path / "set").digest, Shards(tmp_path / "set").damage()) == (digest, [])
    made = stamps(tmp_path / "set", "0000003-0000034.jsonl")
    shards = small(tmp_path / "set", then)
    assert (shards.digest, shards.damage()) == (small(tmp_path / "fresh", then).digest, [])
    assert made
    assert stamps(tmp_path / "set", "0000003-0000034.jsonl") == ({} if then == 20 else made)


def test_building_again_repairs_exactly_what_is_damaged(tmp_path, capsys):
    digest = small(tmp_path).digest
    before = stamps(tmp_path)
    assert (small(tmp_path).digest, stamps(tmp_path)) == (digest, before)

    shutil.rmtree(tmp_path / "0000000-0000000.zarr")
    (tmp_path / "0000001-0000001.jsonl").unlink()
    os.truncate(tmp_path / "0000002-0000002.zarr/c.0.0.0", 1000)
    for name in ("0000003-0000003.zarr/c.0.0.0", "assets.npz"):
        content = bytearray((tmp_path / name).read_bytes())
        content[200] ^= 4
        (tmp_path / name).write_bytes(content)
    assert len(Shards(tmp_path).damage()) == 5
    repaired = small(tmp_path)
    assert (repaired.digest, repaired.damage()) == (digest, [])
    assert capsys.readouterr().err.count("repaired") == 4
    kept = {name[:7] for name, _ in before.items() & stamps(tmp_path).items()}
    assert kept == {"0000004", "0000005", "manifes"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "made with seed 0, not 1"),
        ({"format": "hdf5"}, "made with format 'zarr', not 'hdf5'"),
        ({"config": paper.Config(categories=4, noise=0.1)}, r"made with config\.noise 0\.2, not 0\.1"),
        ({"recipe": "cad", "config": None}, "made with recipe 'paper', not 'cad'"),
        ({"scenes": 1}, "already reaches 2 scenes"),
        ({"scenes": 0}, "number of scenes is 0"),
        ({"scenes": 10**12}, "from 1 to 10,000,000"),
        ({"seed": -1}, "seed is -1"),
        ({"workers": 0}, "workers is 0"),
        ({"format": "laz"}, "zarr or hdf5"),
        ({"config": 0.1}, r"paper\.Config"),
    ],
)
def test_another_build_in_the_same_folder_is_refused_and_changes_nothing(tmp_path, options, message):
    small(tmp_path, 2)
    before = stamps(tmp_path)
    with pytest.raises(FractalgenError, match=message):
        small(tmp_path, **{"scenes": 2} | options)
    assert stamps(tmp_path) == before


def test_a_toml_file_is_the_same_as_its_config(tmp_path):
    (tmp_path / "config.toml").write_text("categories = 4")
    assert (
        small(tmp_path / "set", 2, config=tmp_path / "config.toml").digest
        == small(tmp_path / "set", 2).digest
    )


def test_a_url_can_be_built_repaired_and_read(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.01)
    url = f"memory://{tmp_path.name}/set"
    small(url).folder.write("0000002-0000002.jsonl", b"")
    with pytest.raises(FractalgenError, match=f"{url}/0000002-0000002.jsonl"):
        Shards(url).read(2)
    assert small(url).digest == small(tmp_path).digest
    assert (Shards(url).read(2).xyz == Shards(tmp_path).read(2).xyz).all()


def test_a_killed_build_holds_off_a_second_one_and_is_then_finished(tmp_path, digest):
    out = tmp_path / "set"
    with building(tmp_path, out, "workers=2") as process:
        wait_until(lambda: list(out.glob("*.jsonl")))
        process.suspend()
        with pytest.raises(FractalgenError, match="another process is writing"):
            small(out, SCENES)
        workers = process.children(recursive=True)
        process.kill()
        assert (
            process.stdout.read() == "started\n"
        )  # ends once the workers have gone too; none ran the script
        assert len(workers) >= 2
    written = stamps(out, "*.jsonl")
    assert 0 < len(written) < 16
    assert small(out, SCENES).digest == digest
    assert written.items() <= stamps(out, "*.jsonl").items()


def test_a_cluster_that_loses_a_worker_builds_the_same_shards_at_a_url(tmp_path, digest):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, out = f"tcp://127.0.0.1:{port}", tmp_path / "set"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:
        stack.enter_context(running("-m", "dask", "scheduler", "--port", port, *loopback))
        worker = ("-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *loopback)
        workers = [stack.enter_context(running(*worker)) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        with pytest.raises(FractalgenError, match="a worker cannot see memory://"):
            small(f"memory://{tmp_path.name}", 2, scheduler=address)

        url = f"dir://set::file://{tmp_path.as_posix()}"  # remote to fractalgen, yet shared with the workers
        process = stack.enter_context(building(tmp_path, url, f"scheduler={address!r}"))
        wait_until(lambda: len(list(out.glob("*.jsonl"))) >= 2)
        workers[0].kill()
        assert len(list(out.glob("*.jsonl"))) < 16
        assert process.wait(120) == 0
        assert len(client.nthreads()) == 1
    assert (Shards(url).digest, Shards(out).damage()) == (digest, [])


@pytest.mark.parametrize("recipe", ["paper", "cad"])
def test_a_set_of_the_first_release_is_extended(tmp_path, recipe):
    old = Shards(shutil.copytree(RELEASED / recipe, tmp_path / "set"))
    before = stamps(tmp_path / "set", "0*")
    new = build(
        tmp_path / "set", scenes=2, recipe=recipe, format="hdf5", config=old.manifest.source["config"]
    )
    assert (len(new), new.manifest.revision, new.damage()) == (2, 1, [])
    assert before.items() < stamps(tmp_path / "set", "0*").items()


def test_a_set_of_another_revision_opens_and_is_not_extended(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe_named("survey"), "REVISION", 7)
    old = Shards(shutil.copytree(RELEASED / "survey", tmp_path / "set"))
    with pytest.raises(FractalgenError, match=r"revision 1 of the survey recipe.* makes revision 7"):
        build(tmp_path / "set", scenes=2, format="hdf5", config={"points": 1000})
    assert old.manifest.generated
    assert not old.manifest.asprs_codes
    assert len(Shards(tmp_path / "set").read(0)) == old.totals.points > 0
