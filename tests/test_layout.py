import ast
import importlib
import subprocess
import sys
import tomllib
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = [path for top in ("generator", "trainer") for path in (ROOT / top).rglob("*.py")]


@cache
def imports():
    """Pairs of a source file's path and a name that it imports, as tuples without the package's name."""
    found = []
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    name = (prefix + alias.name).removeprefix("fractalgen.")
                    found.append((path.relative_to(ROOT).parts, tuple(name.split("."))))
    return found


def test_the_generator_needs_neither_torch_nor_the_trainer():
    assert [
        pair for pair in imports() if pair[0][0] == "generator" and pair[1][0] in ("torch", "trainer")
    ] == []


def test_only_jobs_reach_past_the_generators_io():
    assert [
        (path, name)
        for path, name in imports()
        if path[0] == "trainer" and path[1] != "jobs"
        if name[0] == "generator" and name[1] not in ("io", "support")
    ] == []


def test_no_folders_import_each_other():
    """An import counts between the two sibling folders where its paths part, so longer cycles count too."""
    needs = defaultdict(set)
    for path, name in imports():
        depth = next((at for at, (a, b) in enumerate(zip(path, name, strict=False)) if a != b), 0)
        importer, imported = Path(*path[: depth + 1]), Path(*name[: depth + 1])
        if importer != imported and (ROOT / importer).is_dir() and (ROOT / imported).is_dir():
            needs[importer].add(imported)
    assert Path("generator/datasets") in needs[Path("generator/convert")]
    TopologicalSorter(needs).prepare()  # raises an error that lists the cycle


def test_the_tests_mirror_the_tree():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [
        folder for folder in folders if folder.parts and not (ROOT / folder / "__init__.py").exists()
    ] == []


def test_each_data_set_and_recipe_is_one_listed_file():
    from fractalgen.generator.datasets import DATASETS
    from fractalgen.generator.recipes import RECIPES

    for folder, names in (("datasets", DATASETS), ("recipes", RECIPES)):
        assert {path.stem for path in (ROOT / "generator" / folder).glob("[!_]*.py")} == set(names)


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {".".join(("fractalgen", *path.parent.relative_to(ROOT).parts)) for path in SOURCES}
    assert {"fractalgen", *packages} == set(listed)


@pytest.mark.parametrize("words", [[], ["build"], ["convert"], ["pretrain"], ["finetune"], ["predict"]])
def test_help_imports_nothing_heavy(words):
    run = [sys.executable, "-X", "importtime", "-m", "fractalgen.cli", *words, "--help"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert imported & {"click", "numpy", "numba", "torch", "dask"} == {"click"}


@pytest.mark.parametrize(
    "name",
    [
        *("generator.build.build", "generator.io.scene.Box", "generator.io.shards.Shards"),
        *("generator.plot.draw", "generator.recipes.make_assets", "generator.recipes.make_scene"),
        *("trainer.data.dataset.SceneDataset", "trainer.jobs.evaluate.evaluate"),
        *("trainer.jobs.finetune.finetune", "trainer.jobs.predict.classify", "trainer.jobs.predict.predict"),
    ],
)
def test_a_released_name_is_defined_where_its_docs_imported_it(name):
    module, _, attribute = f"fractalgen.{name}".rpartition(".")
    assert getattr(importlib.import_module(module), attribute).__module__ == module
