"""``fractalgen inspect``: what a shard set holds, and whether all of it is sound."""

from pathlib import Path
from typing import Any

from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.shard import REPAIR
from fractalgen.generator.support.errors import FractalgenError

_LISTED = 12
"""The most classes, or damaged files, that are printed."""


def summarise(path: str | Path, *, verify: bool = False) -> dict[str, Any]:
    """The manifest's facts as JSON. ``verify`` also checks every byte, and raises if any file is damaged."""
    shards = Shards(path)
    if verify:
        _verify(shards)
    manifest, counts = shards.manifest, shards.code_counts()
    return {
        "path": str(path),
        "scenes": len(shards),
        "points": shards.totals.points,
        "classes": [
            entry | {"points": sum(counts.get(code, 0) for code in entry["codes"])}
            for entry in manifest.classes.to_json()
        ],
        "digest": shards.digest,
        "splits": {name: len(scenes) for name, scenes in manifest.splits.items()},
        "columns": list(manifest.columns),
        "scale": manifest.scale,
        "resolution": manifest.resolution,
        "format": manifest.format,
        "format_version": manifest.format_version,
        "shards": len(manifest.boundaries) - 1,
        "bytes": shards.totals.bytes,
        "source": manifest.source,
        "verified": verify,
    }


def _verify(shards: Shards) -> None:
    from fractalgen.generator.support.console import progress

    with progress("checking shards", len(shards.manifest.boundaries) - 1) as advance:
        faults = [f"{error.file} {error.fault}" for error in shards.damage(advance)]
    if faults:
        more = f", and {len(faults) - _LISTED:,} more are damaged" if len(faults) > _LISTED else ""
        raise FractalgenError(f"{', '.join(faults[:_LISTED])}{more}; {REPAIR}")


def describe(summary: dict[str, Any]) -> str:
    """A summary as text, with the largest classes first."""
    source, points = summary["source"], max(summary["points"], 1)
    made = (
        f"{source['recipe']} recipe, seed {source.get('seed')}"
        if "recipe" in source
        else source.get("dataset")
    )
    splits = ", ".join(f"{name} {scenes:,}" for name, scenes in summary["splits"].items())
    rows = {
        "source": made or "own scenes",
        "scenes": f"{summary['scenes']:,} ({splits})",
        "points": f"{summary['points']:,} at {summary['resolution'] * 1000:g} mm",
        "columns": ", ".join(summary["columns"]) or "none",
        "stored": f"{summary['shards']:,} {summary['format']} shards, {summary['bytes'] / 1e6:,.1f} MB, "
        f"{summary['bytes'] / points:.2f} bytes a point" + (", all verified" if summary["verified"] else ""),
        "digest": summary["digest"],
        "classes": f"{len(summary['classes']):,}",
    }
    classes = sorted(summary["classes"], key=lambda entry: -entry["points"])
    shares = [(entry["name"], entry["points"]) for entry in classes]
    if len(shares) > 2 * _LISTED:
        shares[_LISTED:] = [(f"{len(shares) - _LISTED:,} more", sum(count for _, count in shares[_LISTED:]))]
    width = max((len(name) for name, _ in shares), default=0)
    lines = [f"{name:<9}{value}" for name, value in rows.items()]
    lines += [f"  {name:<{width}}{count:>16,}{count / points:>8.1%}" for name, count in shares]
    return "\n".join(lines)
