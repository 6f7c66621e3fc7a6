"""The ``fractalgen`` command: parse, call, print. Everything heavy is imported where it is used."""

import gc
import importlib
import json
import re
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from fractalgen.trainer.features import FEATURES
from fractalgen.trainer.models import BACKBONES
from fractalgen.trainer.models.allocator import keep_freed_memory
from fractalgen.trainer.objectives import OBJECTIVES

_TRAIN_EXTRA = ("torch", "safetensors", "tensorboard", "rasterio")
_PATH = click.Path(path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _LazyChoice(click.Choice):
    """The names that a module lists. It is imported only when they are needed."""

    def __init__(self, module: str, name: str, *, case_sensitive: bool = True) -> None:
        self.module, self.list_name, self.case_sensitive = module, name, case_sensitive

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(getattr(importlib.import_module(f"fractalgen.{self.module}"), self.list_name))


_DATASETS = _LazyChoice("generator.datasets", "DATASETS", case_sensitive=False)


class _Commands(click.Group):
    """Turns each error that a user can cause into one line and a non-zero exit."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A shell leaves the ~ of ``--out=~/x`` and of a quoted path as it is."""
        home = re.compile(r"^(--[\w-]+=|)~(?=[/\\]|$)")
        return super().parse_args(ctx, [home.sub(lambda at: f"{at[1]}{Path.home()}", arg) for arg in args])

    def invoke(self, ctx: click.Context) -> Any:
        from fractalgen.generator.support.errors import FractalgenError

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FractalgenError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            if error.name not in _TRAIN_EXTRA:
                raise
            raise click.ClickException(
                f"{ctx.invoked_subcommand} needs {error.name}, which is in the [train] extra: "
                'run pip install ".[train]" in the fractalgen folder'
            ) from error


def _options(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _print_batch(result: Any) -> None:
    """Print what a batch did, and fail if any of its files did."""
    click.echo(result)
    for failure in result.failures:
        click.echo(f"Error: {failure}", err=True)
    if result.failures:
        raise SystemExit(1)


_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_device = click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda if there is one]")
_scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
_units = click.option("--units", help="m, cm, mm, ft, us-ft or HORIZONTAL,VERTICAL.  [default: from the CRS]")
_all_classes = click.option(
    "--all-classes", is_flag=True, help="Also give the classes that the model is not trusted with."
)
_run = click.option(
    "--out", required=True, type=_PATH, metavar="RUN", help="Folder for the weights and logs."
)
_shard_writing = _options(
    click.option("--out", required=True, metavar="DIR", help="Folder or fsspec URL for the shards."),
    click.option("--format", type=click.Choice(("zarr", "hdf5")), default="zarr"),
    click.option("--workers", type=_COUNT, help="Local processes.  [default: one a core]"),
    _scheduler,
)
_labelled_data = _options(
    click.option("--data", required=True, type=_PATH, metavar="DIR", help="The labelled files."),
    click.option("--classes", metavar="MAP", help='For example "ground=2 building=6 other=1,3,4,5".'),
    _units,
)
_training = _options(
    click.option(
        "--model", type=click.Choice(BACKBONES), help=f"[default: that of --init, or {BACKBONES[0]}]"
    ),
    click.option(
        "--preset", help="airborne, indoor, objects, paper, building or debug.  [default: from the data]"
    ),
    click.option("--steps", type=_COUNT, help="Optimiser steps."),
    click.option("--batch", type=_COUNT, help="Crops a step, over all processes."),
    click.option("--lr", type=float, help="Peak learning rate."),
    click.option("--features", metavar="LIST", help=f"Any of {','.join(FEATURES)}."),
    click.option("--seed", type=click.IntRange(min=0)),
    _device,
    click.option("--config", type=_FILE, help="Training settings in TOML."),
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="fractalgen")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Labelled airborne LiDAR from formulas, and models that classify real surveys."""
    if ctx.invoked_subcommand in ("pretrain", "finetune", "evaluate", "predict", "study"):
        keep_freed_memory()
    if {"-h", "--help"}.isdisjoint(sys.argv):
        from fractalgen.generator.support.console import announce_compilation, showing_notices

        ctx.with_resource(showing_notices())
        if ctx.invoked_subcommand != "inspect":
            announce_compilation()


@main.command()
@click.option("--scenes", required=True, type=_COUNT, help="Scenes in all; more than before extends a set.")
@click.option("--recipe", type=_LazyChoice("generator.recipes", "RECIPES"), default="survey")
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option("--config", type=_FILE, help="The recipe's settings in TOML.")
@click.option("--meshes", type=_PATH, metavar="DIR", help="The OFF meshes of the cad recipe.")
@_shard_writing
def build(meshes: Path | None, **options: Any) -> None:
    """Generate labelled scenes into shards."""
    from fractalgen.generator.build import build
    from fractalgen.generator.recipes import recipe_config
    from fractalgen.generator.support.config import override

    if meshes:
        options["config"] = override(
            recipe_config(options["recipe"], options["config"]), {"meshes": str(meshes)}
        )
    build(**options)


@main.command()
@click.argument("dataset", type=_DATASETS)
@_labelled_data
@_shard_writing
def convert(**options: Any) -> None:
    """Convert a real data set into shards."""
    from fractalgen.generator.convert import convert

    convert(**options)


@main.command()
@click.argument("shards")
@click.option("--verify", is_flag=True, help="Read everything and check it against its checksums.")
@_json
def inspect(shards: str, verify: bool, as_json: bool) -> None:
    """Summarise a folder of shards."""
    from fractalgen.generator.io.shards.summary import describe, summarise

    summary = summarise(shards, verify=verify)
    click.echo(json.dumps(summary, indent=2) if as_json else describe(summary))


@main.command()
@click.argument("source", metavar="SHARDS|FILE|DIR")
@click.option("--scene", type=int, help="Draw this scene in three views, not a contact sheet.")
@click.option("--reference", type=_FILE, help="Draw where FILE's classes differ from this file's.")
@click.option("--out", required=True, type=_PATH, metavar="FILE.png")
@_units
def show(**options: Any) -> None:
    """Draw shards, a point file or a folder of tiles."""
    from fractalgen.generator.plot import show

    show(**options)


@main.command()
@click.argument("shards")
@click.option("--scene", type=int, help="Write this scene to a .laz, .las or .ply file.")
@click.option(
    "--layout", type=_LazyChoice("generator.io.formats.layouts", "LAYOUTS"), help="Write all to a folder."
)
@click.option("--out", required=True, metavar="FILE|DIR")
@click.option("--workers", type=_COUNT, help="Local processes, for --layout.  [default: one a core]")
@_scheduler
def export(shards: str, scene: int | None, out: str, **options: Any) -> None:
    """Write one scene as LAZ, LAS or PLY, or a whole set for another trainer."""
    from fractalgen.generator.export import export, export_set

    if scene is None and options["layout"]:
        export_set(shards, out, **options)
    elif scene is not None and not any(options.values()):
        export(shards, scene, out)
    else:
        raise click.UsageError("give either --scene, or --layout with any of --workers and --scheduler")


@main.command()
@click.option("--shards", required=True, metavar="DIR")
@_run
@click.option("--objective", type=click.Choice(OBJECTIVES), default="supervised")
@click.option("--init", metavar="RUN|FILE|shipped|none", default="none", help="Weights to start from.")
@_training
def pretrain(**options: Any) -> None:
    """Train a model on shards."""
    from fractalgen.trainer.jobs.pretrain import pretrain

    pretrain(**options)


@main.command()
@click.argument("dataset", type=_DATASETS)
@_labelled_data
@_run
@click.option(
    "--init", metavar="RUN|FILE|shipped|none", help="[default: shipped, if the model and scale match]"
)
@click.option("--before", type=_PATH, metavar="DIR", help="The files before editing: learn from the changes.")
@click.option("--fraction", type=click.FloatRange(0, 1, min_open=True), help="Share of the labels to use.")
@_training
def finetune(**options: Any) -> None:
    """Train a model on labelled real data."""
    from fractalgen.trainer.jobs.finetune import finetune

    if outcome := getattr(finetune(**options), "outcome", None):
        click.echo(outcome)


@main.command()
@click.argument("weights", metavar="RUN|FILE|shipped")
@click.argument("dataset", type=_DATASETS, required=False)
@_labelled_data
@click.option(
    "--split", type=click.Choice(("train", "val", "test")), help="[default: test, or val without one]"
)
@_all_classes
@_device
@_json
def evaluate(as_json: bool, **options: Any) -> None:
    """Score a model, or files that another tool classified, on every labelled point."""
    from fractalgen.trainer.jobs.evaluate import evaluate

    scores = evaluate(**options)
    click.echo(json.dumps(scores.to_json(), indent=2) if as_json else scores)


@main.command()
@click.argument("inputs", metavar="FILE|DIR...", nargs=-1, required=True, type=_PATH)
@click.option("--out", required=True, type=_PATH, metavar="DIR", help="Outputs keep their names.")
@click.option("--weights", metavar="RUN|FILE", default="shipped")
@click.option("--keep", metavar="CODES", help="Input classes that stay as they are, or none.")
@click.option(
    "--codes",
    metavar="MAP",
    help='Codes to write, for example "vegetation=5"; usgs writes 1, 2, 7, 9, 17 and 18 alone.',
)
@click.option(
    "--vegetation-heights",
    metavar="M,M",
    help="Metres at which codes 4 and 5 start.  [default: the model's, or 0.5,2]",
)
@_all_classes
@_units
@click.option("--confidence", is_flag=True, help="Add the class's probability as an extra dimension.")
@click.option("--hag", is_flag=True, help="Add the height above ground as an extra dimension.")
@click.option("--dtm", type=float, metavar="CELL", help="Also write the ground as a GeoTIFF.")
@click.option("--dsm", type=float, metavar="CELL", help="Also write the highest points as a GeoTIFF.")
@click.option("--chm", type=float, metavar="CELL", help="Also write the vegetation's height as a GeoTIFF.")
@_scheduler
@_device
def predict(**options: Any) -> None:
    """Write classified copies of LAS, LAZ, PLY or text files."""
    gc.disable()  # searching torch's and numba's objects for garbage takes a second, at import and at exit
    try:
        from fractalgen.trainer.jobs.predict import predict
    finally:
        gc.freeze()
        gc.enable()
    _print_batch(predict(**options))


@main.command()
@click.argument("tiles", metavar="DIR|FILE", type=_PATH)
@click.option("--out", required=True, type=_PATH, metavar="DIR", help="Folder for the report.")
@click.option("--reference", type=_PATH, metavar="DIR|FILE", help="True classes for all or some tiles.")
@click.option("--checkpoints", type=_FILE, metavar="FILE.csv", help="Surveyed points in the tiles' CRS.")
@click.option("--classes", metavar="MAP", help="What the reference is scored on.  [default: its codes]")
@_units
def report(**options: Any) -> None:
    """Describe a classified delivery, and list the places to inspect."""
    from fractalgen.trainer.jobs.report import report

    _print_batch(report(**options))


@main.command()
@click.argument("file", metavar="FILE.toml", type=_FILE)
@click.option("--out", required=True, type=_PATH, metavar="DIR", help="Folder for the runs and the tables.")
@click.option(
    "--data", type=_PATH, metavar="DIR", help="The labelled files, in place of the file's data.path."
)
@_device
def study(**options: Any) -> None:
    """Compare initialisations, backbones and shares of labels."""
    from fractalgen.trainer.jobs.study import study

    click.echo(study(**options), nl=False)


if __name__ == "__main__":
    main()
