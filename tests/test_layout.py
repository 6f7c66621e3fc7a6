import ast
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


def test_the_generator_needs_neither_torch_nor_the_trainer():
    assert [
        found for found in imports("generator") if found[1].startswith(("torch", "fractalgen.trainer"))
    ] == []


def test_only_jobs_reach_past_the_generators_io():
    beyond = [
        (path, name)
        for path, name in imports("trainer")
        if name.startswith("fractalgen.generator") and name.split(".")[2] not in ("io", "support")
    ]
    assert {path.parent.name for path, _ in beyond} == {"jobs"}


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in ("generator", "trainer") for path in (ROOT / top).rglob("*.py")}
    assert {
        "fractalgen",
        *(".".join(("fractalgen", *path.relative_to(ROOT).parts)) for path in folders),
    } == set(listed)


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from fractalgen import cli; print(sorted({'numpy', 'torch', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
