"""Check that each backbone can learn: train it from scratch on one labelled tile, and score that same tile.

python benchmarks/overfit.py DATA/airborne/train/fr_town_3.laz
"""

import shutil
import tempfile
from pathlib import Path

import click

from fractalgen.trainer.jobs.evaluate import evaluate
from fractalgen.trainer.jobs.finetune import finetune
from fractalgen.trainer.models import BACKBONES

TASK = "ground=2 building=6 other=1,3,4,5,64"


@click.command(help=__doc__)
@click.argument("tile", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", "models", multiple=True, default=list(BACKBONES))
@click.option("--steps", default=120)
def main(tile: Path, models: list[str], steps: int) -> None:
    config = {"validations": 1, "model": {"points": 4096}}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        for split in ("train", "val"):
            (data / split).mkdir(parents=True)
            shutil.copy(tile, data / split)
        for model in models:
            run = Path(scratch, model)
            finetune("las", data, run, classes=TASK, init="none", model=model, steps=steps, config=config)
            print(
                f"{model:18} {evaluate(run, data=data, split='train').accuracy:.1f}% of its points",
                flush=True,
            )


if __name__ == "__main__":
    main()
