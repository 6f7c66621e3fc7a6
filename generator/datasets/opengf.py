"""OpenGF (Qin et al. 2021): ground filtering, with 151 training tiles, 9 for validation and 3 test sites."""

from pathlib import Path

from fractalgen.generator.io.classes import GROUND, UNCLASSIFIED, ClassMap, PointClass
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, tiles_in_splits
from fractalgen.generator.io.labels import Scoring

OUTLIER = 0


def tiles(data: Path) -> list[SceneFiles]:
    return tiles_in_splits(data, ".laz", ".las")


DATASET = Dataset(
    missing="download it from https://github.com/Nathan-UW/OpenGF "
    "and put Training/, Validation/ and Test/ there",
    tiles=tiles,
    classes=ClassMap(
        (
            PointClass(name="non_ground", codes=(1, OUTLIER), asprs=UNCLASSIFIED),
            PointClass(name="ground", codes=(2,), asprs=GROUND),
        )
    ),
    scale="airborne",
    size=163,
    test_size=3,
    scoring=Scoring(outliers=(OUTLIER,), terrain_rmse=True, coordinates_only=True),
)
