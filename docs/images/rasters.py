"""Draw rasters.jpg, the picture of docs/predict.md."""

import tempfile
from pathlib import Path

import rasterio
from matplotlib.colors import LightSource
from matplotlib.figure import Figure

from fractalgen.generator.io.formats.las import write_scene
from fractalgen.generator.recipes import make_scene, survey
from fractalgen.trainer import predict

CELL = 0.5

scene = make_scene(
    "survey", 3, config={"land_use": "village", "sensor": "laser", "density": 12, "width": 160}
)
figure = Figure(figsize=(13, 4.3), layout="constrained")
with tempfile.TemporaryDirectory() as folder:
    write_scene(Path(folder, "tile.las"), scene, survey.CLASSES)
    report = predict(Path(folder, "tile.las"), Path(folder, "out"), keep="none", dtm=CELL, dsm=CELL, chm=CELL)
    for axes, path in zip(figure.subplots(1, 3), report.mosaics, strict=True):
        with rasterio.open(path) as mosaic:
            values = mosaic.read(1, masked=True)
        if path.stem == "chm":
            figure.colorbar(axes.imshow(values), label="metres")
        else:
            axes.imshow(LightSource().hillshade(values, dx=CELL, dy=CELL), cmap="gray")
        axes.set(title=f"--{path.stem} {CELL}", xticks=[], yticks=[])
figure.savefig(Path(__file__).with_suffix(".jpg"), pil_kwargs={"quality": 80})
