"""Draw landscapes.jpg, the contact sheet of docs/survey.md."""

from pathlib import Path

from fractalgen.generator.plot.figures import contact_sheet
from fractalgen.generator.plot.palette import class_styles
from fractalgen.generator.plot.thinning import thin
from fractalgen.generator.recipes import make_scene, survey

# The land use, sensor, pulses per square metre, width in metres and index of each scene.
SCENES = (
    ("city", "laser", 10, 120, 0),
    ("downtown", "laser", 6, 160, 1),
    ("informal", "laser", 12, 100, 2),
    ("suburb", "laser", 0.8, 250, 3),
    ("hall", "laser", 0.5, 500, 4),
    ("corridor", "laser", 8, 140, 5),
    ("wetland", "laser", 6, 150, 6),
    ("farmland", "photon", 6, 150, 7),
    ("plantation", "laser", 10, 110, 8),
    ("forest", "laser", 10, 110, 9),
    ("rainforest", "laser", 12, 100, 10),
    ("barren", "laser", 8, 130, 11),
    ("quarry", "laser", 5, 170, 12),
    ("coast", "laser", 8, 130, 13),
    ("village", "matching", 25, 80, 14),
    ("suburb", "laser", 300, 30, 15),
)

samples = {}
for land_use, sensor, density, width, index in SCENES:
    settings = {"land_use": land_use, "sensor": sensor, "density": density, "width": width}
    scene = make_scene("survey", index, config=settings)
    samples[f"{land_use}, {sensor}, {density:g}/m², {width} m"] = thin([scene], 200_000)
styles = class_styles(survey.CLASSES, range(len(survey.CLASSES)))
figure = contact_sheet(samples, styles, "survey", "land use, sensor, density and width")
figure.savefig(Path(__file__).with_suffix(".jpg"), pil_kwargs={"quality": 80})
