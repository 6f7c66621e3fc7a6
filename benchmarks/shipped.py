"""The figures of the shipped model's card.

python benchmarks/shipped.py DATA [--weights RUN]     where DATA holds airborne/ and isprs/
"""

from pathlib import Path

import click
import laspy
import numpy as np

from fractalgen.generator.recipes import make_scene
from fractalgen.generator.recipes.survey import CLASSES
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.model import Model
from fractalgen.trainer.jobs.evaluate import evaluate
from fractalgen.trainer.jobs.predict import classify

TASK = "ground=2 building=6 other=1,3,4,5,64"
FILTER = "ground=2 object=1,3,4,5,6,7,9,14,15,17,18,64"
RARE = {"water": (9,), "bridge": (17,), "pole": (15,), "wire": (14,), "noise": (7, 18)}


def ground_errors(weights: str, data: Path, split: str | None) -> dict[str, float]:
    """Percent of each tile's points that are ground in only one of the reference and the prediction."""
    scenes = evaluate(weights, "las", data=data, classes=FILTER, split=split).scenes
    return {name: 100 - scores.accuracy for name, scores in scenes.items()}


def false_alarms(weights: str, folders: list[Path]) -> None:
    """How many of 10,000 points of real ground, vegetation and buildings are given each rarer class."""
    written = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.laz"))):
        tile = laspy.read(path)
        written.append(
            Model.load(weights)
            .classify(tile, keep="none")
            .codes[np.isin(tile.classification, (2, 3, 4, 5, 6))]
        )
    codes = np.concatenate(written)
    print(
        "false alarms in 10,000:",
        {name: round(1e4 * float(np.isin(codes, own).mean()), 1) for name, own in RARE.items()},
    )


def hard_cases(weights: str) -> None:
    """Simulated, from a seed that no training used."""
    ground = CLASSES.names.index("ground")
    for density in (1, 20):
        slope = make_scene(
            "survey", 0, 99, {"land_use": "forest", "slope": 45, "density": density, "width": 120}
        )
        returns = {name: slope.columns[name] for name in ("return_number", "number_of_returns")}
        said, real = classify(slope.xyz, weights=weights, **returns) == 2, slope.codes == ground
        print(
            f"wooded 45 degree slope at {density}/m2: {said[real].mean():.1%} of the ground found, "
            f"{(said != real).mean():.1%} error"
        )
        xyz = np.random.default_rng(0).uniform(-120, 120, (240 * 240 * density, 3)) * (1, 1, 0.0004)
        from_middle = np.abs(xyz[:, :2]).max(1)
        xyz[from_middle < 75, 2] += 8
        said = classify(xyz, weights=weights) == 2
        print(
            f"150 m flat roof at {density}/m2: {said[from_middle < 50].mean():.1%} of its middle is ground, "
            f"and {said[from_middle > 75].mean():.1%} of the ground"
        )


def block_borders(weights: str) -> None:
    """Errors within 2 m of a border between blocks, against the rest, in simulated towns."""
    classifier, wrong, near = Classifier.load(weights), [], []
    for index in range(4):
        scene = make_scene("survey", index, 99, {"land_use": "suburb", "density": 10, "width": 380})
        grid = MinHeightGrid(classifier.grid_cell)
        grid.add(scene.xyz)
        for block, probabilities in classifier.blocks(
            lambda box, s=scene: s.take(box.holds(s.xyz)), grid, grid, grid.density
        ):
            xy = block.xyz[:, :2]
            inner = np.abs(xy).max(1) < 180  # the scene's own edge is no border
            wrong.append((probabilities.argmax(1) != block.codes)[inner])
            near.append((np.minimum(xy - xy.min(0), xy.max(0) - xy).min(1) < 2)[inner])
    errors, border = np.concatenate(wrong), np.concatenate(near)
    print(f"errors at block borders {errors[border].mean():.2%}, and inside {errors[~border].mean():.2%}")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--weights", default="shipped")
@click.option("--test", is_flag=True, help="Report the test split too.")
def main(data: Path, weights: str, test: bool) -> None:
    errors = ground_errors(weights, data / "isprs", None)
    print(
        f"isprs ground error {np.mean(list(errors.values())):.2f}%:",
        {k: round(v, 2) for k, v in errors.items()},
    )
    for split in ("val", "test") if test else ("val",):
        scores = evaluate(weights, "las", data=data / "airborne", classes=TASK, split=split)
        print(f"{split}: {scores.miou:.2f} mIoU, by class {scores.iou.round(1)}")
        print(
            "  ground error:",
            {k: round(v, 2) for k, v in ground_errors(weights, data / "airborne", split).items()},
        )
    false_alarms(weights, [data / "airborne" / "train", data / "airborne" / "val", data / "isprs"])
    hard_cases(weights)
    block_borders(weights)


if __name__ == "__main__":
    main()
