"""Labelled point clouds from formulas and from real data sets. Nothing here imports torch."""

from typing import TYPE_CHECKING

from fractalgen.generator.support.lazy import export_lazily

if TYPE_CHECKING:
    from fractalgen.generator.build import build as build
    from fractalgen.generator.convert import convert as convert
    from fractalgen.generator.export import export_set as export_set
    from fractalgen.generator.io.classes import ClassMap as ClassMap
    from fractalgen.generator.io.formats.files import read as read
    from fractalgen.generator.io.scene import Box as Box
    from fractalgen.generator.io.scene import Scene as Scene
    from fractalgen.generator.io.shards import Shards as Shards
    from fractalgen.generator.plot import draw as draw
    from fractalgen.generator.recipes import make_assets as make_assets
    from fractalgen.generator.recipes import make_scene as make_scene
    from fractalgen.generator.support.errors import FractalgenError as FractalgenError

export_lazily(
    __name__,
    {
        "build": "build",
        "convert": "convert",
        "export_set": "export",
        "ClassMap": "io.classes",
        "read": "io.formats.files",
        "Box": "io.scene",
        "Scene": "io.scene",
        "Shards": "io.shards",
        "draw": "plot",
        "make_assets": "recipes",
        "make_scene": "recipes",
        "FractalgenError": "support.errors",
    },
)
