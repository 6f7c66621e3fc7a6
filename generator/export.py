"""``fractalgen export``: one scene of a shard set, as a file that other tools open."""

from pathlib import Path

from fractalgen.generator.io.formats import las, ply
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.atomic import atomic_write
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError

_WRITERS = {".laz": las.write_scene, ".las": las.write_scene, ".ply": ply.write_scene}


def export(shards: str | Path | Shards, scene: int, out: str | Path) -> None:
    """Write a scene with ASPRS classes, and its raw codes and instances as the fields "code" and "instance".

    The file appears whole or not at all, and one that exists is refused.
    """
    out = Path(out)
    if (suffix := out.suffix.lower()) not in _WRITERS:
        raise FractalgenError(f"{out} has the suffix {suffix!r}; end it in {', '.join(_WRITERS)}")
    if out.exists():
        raise FractalgenError(f"{out} exists; choose another name, or delete it")
    shards = shards if isinstance(shards, Shards) else Shards(shards)
    points = shards.read(scene)
    with atomic_write(out) as temporary:
        _WRITERS[suffix](temporary, points, shards.manifest.classes)
    say(f"wrote {len(points):,} points to {out}")
