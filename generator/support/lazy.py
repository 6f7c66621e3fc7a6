"""A package's public names, each imported when it is first used."""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType


def export_lazily(package: str, homes: Mapping[str, str]) -> None:
    """Give ``package`` each name from its home, a module path relative to the package.

    A name wins over a submodule of the same name, which ``from package.submodule import ...`` still reaches.
    """

    class LazyPackage(ModuleType):
        def __getattr__(self, name: str) -> object:
            if name not in homes:
                raise AttributeError(f"module {package!r} has no attribute {name!r}")
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

        def __setattr__(self, name: str, value: object) -> None:
            if not (name in homes and isinstance(value, ModuleType)):  # an import binds each submodule here
                super().__setattr__(name, value)

        def __dir__(self) -> list[str]:
            return sorted({*vars(self), *homes})

    vars(sys.modules[package])["__all__"] = list(homes)
    sys.modules[package].__class__ = LazyPackage
