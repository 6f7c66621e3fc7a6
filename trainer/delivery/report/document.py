"""The contents of report.json and review.geojson. Coordinates are the files' own, and all else is metres."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from fractalgen.generator.io.classes import ClassMap, asprs_name
from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.units import Units
from fractalgen.trainer.delivery.report.accuracy import REACH, Residual, statistics
from fractalgen.trainer.delivery.report.delivery import ReportedTile
from fractalgen.trainer.delivery.report.places import MOST_IN_ALL, Place
from fractalgen.trainer.delivery.report.reference import scores_of
from fractalgen.trainer.delivery.report.tile import TileFigures

Json = dict[str, Any]

FORMAT_VERSION = 1


def coverage(tiles: Sequence[TileFigures]) -> Json:
    """The figures that one tile and a whole delivery have in common."""
    counts = sum((Counter(tile.counts) for tile in tiles), Counter())
    area, voids, pulses, ground, rated, unsure, withheld = (
        sum(getattr(tile, name) for tile in tiles)
        for name in ("area", "void_area", "pulses", "ground", "rated", "unsure", "withheld")
    )
    heights = [height for tile in tiles for height in tile.heights or ()]
    return {
        "points": counts.total(),
        "withheld": withheld,
        "classes": {str(code): count for code, count in sorted(counts.items())},
        "area": round(area),
        "void_area": round(voids),
        "pulse_density": round(pulses / (area - voids), 2) if area > voids else None,
        "ground_density": round(ground / (area - voids), 2) if area > voids else None,
        "ground_heights": [round(min(heights), 2), round(max(heights), 2)] if heights else None,
        "low_confidence": round(unsure / rated, 4) if rated else None,
    }


def class_names(codes: Sequence[str]) -> dict[str, str]:
    return {code: asprs_name(int(code)) or f"class {code}" for code in codes}


def tile_entry(tile: ReportedTile, steps: int, task: ClassMap, scored: ClassMap) -> Json:
    entry: Json = {"name": tile.name, "failure": tile.failure}
    if figures := tile.figures:
        system, unit = _system(tile.crs), figures.units.horizontal
        scores = scores_of(task, scored, figures.confusion) if figures.confusion else None
        entry |= {
            "crs": system.name if system else None,
            "metres_per_unit": [unit, figures.units.vertical],
            "bounds": [round(edge / unit, 2) for edge in figures.bounds] if figures.bounds else None,
            **coverage([figures]),
            "places": figures.found + steps,
            "scores": {k: v for k, v in scores.to_json().items() if k in ("miou", "accuracy", "iou")}
            if scores
            else None,
        }
    return entry


def place_entries(tiles: Sequence[ReportedTile], steps: Mapping[str, Sequence[Place]]) -> list[Json]:
    """The worst places of the whole delivery, from the worst."""
    found = [
        (place, tile, tile.figures.units, index)
        for tile in tiles
        if tile.figures
        for index, place in enumerate([*tile.figures.places, *steps.get(tile.name, ())])
    ]
    found.sort(key=lambda entry: -entry[0].priority)
    entries = []
    for rank, (place, tile, units, index) in enumerate(found[:MOST_IN_ALL], 1):
        x, y, z = ((place.x, place.y, place.z) / units.factors).tolist()
        longitude, latitude = _wgs84(tile.crs, x, y, units) or (None, None)
        entries.append(
            {
                "rank": rank,
                "kind": place.kind,
                "description": place.description,
                "tile": tile.name,
                "number_in_tile": index + 1,
                **{"x": round(x, 2), "y": round(y, 2), "z": round(z, 2)},
                **{"longitude": longitude, "latitude": latitude},
                **{"size": round(place.size, 2), "area": round(place.area, 1)},
                "priority": round(place.priority, 1),
            }
        )
    return entries


def checkpoint_section(residuals: Sequence[Residual]) -> Json:
    def entry(one: Residual) -> Json:
        point = one.checkpoint
        reason = f"no ground on all sides within {REACH:g} m" if one.tile else "outside the delivery"
        return {
            **{"name": point.name, "x": point.x, "y": point.y, "z": point.z, "tile": one.tile},
            "cover": one.cover,
            "cover_from": one.cover and ("table" if point.cover else "points"),
            "error": None if one.error is None else round(one.error, 4),
            "not_measured": reason if one.error is None else None,
        }

    return {
        "open": statistics(residuals, "open"),
        "vegetated": statistics(residuals, "vegetated"),
        "points": list(map(entry, residuals)),
    }


def review(places: Sequence[Json], tiles: Sequence[ReportedTile]) -> Json:
    """GeoJSON in WGS 84, or in the files' own coordinates if no tile has a CRS. One file never mixes them."""
    on_the_globe = any(_system(tile.crs) for tile in tiles)
    axes = ("longitude", "latitude") if on_the_globe else ("x", "y")
    features = [
        {
            "type": "Feature",
            "geometry": None
            if place[axes[0]] is None
            else {"type": "Point", "coordinates": [place[axis] for axis in axes]},
            "properties": {
                key: value for key, value in place.items() if key not in ("longitude", "latitude")
            },
        }
        for place in places
    ]
    description = " ".join(["Places to inspect, from the worst.", *coordinates_notice(tiles)])
    return {"type": "FeatureCollection", "description": description, "features": features}


def coordinates_notice(tiles: Sequence[ReportedTile]) -> list[str]:
    """What a reader must know if some places cannot be given in WGS 84."""
    unknown = [tile.name for tile in tiles if tile.figures and not _system(tile.crs)]
    if not any(_system(tile.crs) for tile in tiles):
        return ["No CRS is known, so review.geojson is in the files' own coordinates and not in WGS 84."]
    text = (
        "No CRS is known for {}, so places there have no geometry in review.geojson, only the file's x and y."
    )
    return [text.format(some(unknown))] if unknown else []


def some(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


@lru_cache
def _system(crs: Crs) -> Any:
    """The pyproj CRS, if it can be tied to the globe. A user's own projection in GeoTIFF keys cannot."""
    if not (definition := crs.definition if isinstance(crs.definition, str) else crs.name):
        return None
    import pyproj

    try:
        system = pyproj.CRS(definition)
    except pyproj.exceptions.CRSError:
        return None
    return system if system.is_projected else None


@lru_cache
def _transformer(crs: Crs) -> Any:
    import pyproj

    return pyproj.Transformer.from_crs(_system(crs).to_2d(), "EPSG:4326", always_xy=True)


def _wgs84(crs: Crs, x: float, y: float, units: Units) -> tuple[float, float] | None:
    if not (system := _system(crs)):
        return None
    # The unit of the file, or the one that the user gave, need not be that of the CRS.
    scale = units.horizontal / crs.scale / system.axis_info[0].unit_conversion_factor
    longitude, latitude = _transformer(crs).transform(x * scale, y * scale)
    return (round(longitude, 7), round(latitude, 7)) if math.isfinite(longitude + latitude) else None
