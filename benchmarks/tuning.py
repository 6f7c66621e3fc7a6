"""What fine-tuning on a few labels gains on the same survey, and what it costs on others.

    python benchmarks/tuning.py DATA [--init WEIGHTS] [--only WORD] [--seeds 3]

DATA is the folder of public tiles in docs/benchmarks.md. Every case tunes on one 50 m tile of a French town,
at the default settings. The baseline is the initial model, in the same run.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from fractalgen.generator import FractalgenError
from fractalgen.trainer import Model, finetune
from fractalgen.trainer.models.allocator import keep_freed_memory

CODES = {
    **{"ground": [2], "vegetation": [3, 4, 5], "building": [6]},
    **{"water": [9], "bridge": [17], "wire": [13, 14], "pole": [15]},
}
ELSEWHERE = {
    "airborne/val/house.laz": "ground vegetation building",
    "airborne/val/nl_amsterdam_1.laz": "ground building",
    "airborne/val/nl_amsterdam_2.laz": "ground building",
    "world/us_williams_town_wires.laz": "vegetation building wire",
    "world/nl_powerline_b.laz": "ground water wire pole",
    "world/nl_sluice_water.laz": "ground water",
    "world/no_holtalen_valley.laz": "ground bridge",
    "world/us_mountain_lake.laz": "ground vegetation water",
    "world/fr_alps_chablais.laz": "ground vegetation",
}
"""Tiles of other surveys, and the classes that each labels reliably."""
TOWN = [f"airborne/train/fr_town_{number}.laz" for number in range(1, 7)]
NO_LABELS, LOW = [0, 7, 12, 18, 26, 65, 66], [1, 3, 4, 5]
BAND, TALL = 0.3, 2.0
"""Surveys disagree on the metres up to which low plants are ground, and from which they are vegetation."""


def classified(model: Model, path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tile's true codes, and the codes and heights that a model gives without seeing them."""
    tile = laspy.read(path)
    true = np.array(tile.classification)
    found = model.classify(
        tile.xyz, return_number=tile.return_number, number_of_returns=tile.number_of_returns
    )
    scored = ~np.isin(true, NO_LABELS)
    return true[scored], found.codes[scored], found.height_above_ground[scored]


def elsewhere(model: Model, data: Path) -> dict[str, float]:
    """Each class's mean IoU over the tiles of other surveys that label it."""
    ious = defaultdict(list)
    for name, classes in ELSEWHERE.items():
        true, found, heights = classified(model, data / name)
        disputed = (np.abs(heights) < BAND) & np.isin(true, [2, *LOW]) & np.isin(found, [2, *LOW])
        for kind in classes.split():
            rows = heights > TALL if kind == "vegetation" else ~disputed | (true == 2) & (found == 2)
            ours, theirs = (np.isin(codes[rows], CODES[kind]) for codes in (found, true))
            ious[kind].append(100 * (ours & theirs).sum() / (ours | theirs).sum())
    return {kind: float(np.mean(ious[kind])) for kind in CODES}


def town_errors(model: Model, data: Path) -> np.ndarray:
    """By town tile, the points wrongly in or out of the building class, and those with a wrong code."""
    results = (classified(model, data / name) for name in TOWN)
    return np.array(
        [[((true == 6) != (found == 6)).sum(), (true != found).sum()] for true, found, _ in results]
    )


def cases(data: Path, folder: Path, model: Model, seeds: int) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each case's name, the index of the town tile that it labels, and its arguments."""

    def recoded(name: str, source: str, change: Callable[[np.ndarray, laspy.LasData], np.ndarray]) -> Path:
        tile = laspy.read(data / source)
        tile.classification = change(np.array(tile.classification), tile)
        tile.write(folder / name)
        return folder / name

    def predicted(_: np.ndarray, tile: laspy.LasData) -> np.ndarray:
        return model.classify(tile, keep="none").codes

    whole, patches = data / TOWN[5], "cases/patches_rest0.laz"
    yield "no options", 5, {"data": whole}
    yield "other=1,3,4,5", 5, {"data": whole, "classes": "ground=2 building=6 other=1,3,4,5"}
    yield "ground=2 building=6", 5, {"data": whole, "classes": "ground=2 building=6"}
    yield "codes 1 and 2", 5, {"data": recoded("two.laz", TOWN[5], lambda codes, _: 1 + (codes == 2))}
    yield "no buildings", 5, {"data": data / "airborne/train/fr_rural_2.laz"}
    for seed in range(seeds):
        yield f"patches, seed {seed}", 4, {"data": data / patches, "seed": seed}
    yield "patches, the rest 1", 4, {"data": data / "cases/patches_rest1.laz"}
    edited = recoded(
        "edited.laz", patches, lambda codes, tile: np.where(codes, codes, predicted(codes, tile))
    )
    yield "patches, --before", 4, {"data": edited, "before": recoded("before.laz", patches, predicted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--init", default="shipped")
    parser.add_argument("--only", default="", help="part of the cases' names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--config", help="other settings, as a TOML file")
    args = parser.parse_args()
    keep_freed_memory()
    initial = Model.load(args.init)
    ious, errors = elsewhere(initial, args.data), town_errors(initial, args.data)
    print(f"{'':22}{'errors in the town':>20}  IoU on other surveys")
    print(f"{'':22}{'building':>10}{'any code':>10}", *(f"{kind:>10}" for kind in CODES), " core-seconds")
    print(
        f"{'initial':22}{errors[:, 0].sum():10,}{errors[:, 1].sum():10,}",
        *(f"{v:10.1f}" for v in ious.values()),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, tile, options) in enumerate(cases(args.data, Path(scratch), initial, args.seeds)):
            if args.only not in name:
                continue
            started, run = time.process_time(), Path(scratch, str(number))
            try:
                finetune("las", out=run, init=args.init, config=args.config, **options)
            except FractalgenError as error:
                print(f"{name:22}stopped: {error}")
                continue
            seconds, tuned = time.process_time() - started, Model.load(run)
            before, after = (np.delete(e, tile, 0).sum(0) for e in (errors, town_errors(tuned, args.data)))
            changes = (f"{iou - ious[kind]:+10.1f}" for kind, iou in elsewhere(tuned, args.data).items())
            town = "".join(f"{share:+10.0%}" for share in after / before - 1)
            print(f"{name:22}{town}", *changes, f"{seconds:13.0f}", flush=True)


if __name__ == "__main__":
    main()
