"""report.html: one file that holds its script, styles, figures and pictures.

The script builds the page from JSON, and sets every name as text, so that none can become markup.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from fractalgen.trainer.delivery.report import pictures
from fractalgen.trainer.delivery.report.delivery import Delivery, ReportedTile, outlines
from fractalgen.trainer.delivery.report.document import Json
from fractalgen.trainer.delivery.report.places import KINDS
from fractalgen.trainer.delivery.report.seams import sites

_EVERY_TILE_BYTES, _WORST_TILES_BYTES = 9 * 2**20, 6 * 2**20
"""The pictures of all tiles share the first, and those of the tiles with the worst places the second too."""
_WORST_TILES = 25


def page(document: Json, tiles: Sequence[ReportedTile], delivery: Delivery) -> bytes:
    mapped = outlines(tiles)
    site = dict(zip((tile.name for tile in mapped), sites(mapped) if mapped else (), strict=True))
    places = defaultdict(list)
    for place in document["places"]:
        places[place["tile"]].append(place)
    worst, drawn = list(places)[:_WORST_TILES], {}
    sections: dict[int, list[int]] = {}
    for index, tile in enumerate(tiles):
        if tile.figures and tile.figures.frame:
            found, cut = delivery.folder.drawings(tile.name)
            room = _EVERY_TILE_BYTES // len(mapped) + (
                _WORST_TILES_BYTES // len(worst) if tile.name in worst else 0
            )
            share = room / sum(map(len, found.values()))
            drawn[index] = {
                "site": site[tile.name],
                "frame": [edge / tile.figures.units.horizontal for edge in tile.figures.frame],
                "pictures": {
                    key: base64.b64encode(pictures.shrunk(picture, int(share * len(picture)))).decode()
                    for key, picture in found.items()
                },
            }
            sections |= {
                p["rank"]: cut[p["number_in_tile"] - 1] for p in places[tile.name] if p["kind"] != "step"
            }
    data = {
        "report": document,
        "drawn": drawn,
        "sections": sections,
        "colours": {code: delivery.palette(int(code)) for code in document["class_names"]},
        "kinds": {name: kind.title for name, kind in KINDS.items()},
        "density": {"steps": pictures.DENSITY_STEPS, "colours": pictures.DENSITY_COLOURS},
        "void": pictures.VOID_COLOUR,
        "errors": list(pictures.ERRORS.values())[::-1],
    }
    html, style, script = (
        resources.files(__package__).joinpath(f"page.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "css", "js")
    )
    embedded = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return html.format(style=style, script=script, data=embedded).encode()
