"""The units of a file's coordinates. Everything in memory is in metres."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.errors import FractalgenError

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}


@dataclass(frozen=True, kw_only=True)
class Units:
    """Metres per unit of x and y, and of z, which points down if it is a ``depth``."""

    horizontal: float = 1.0
    vertical: float = 1.0
    depth: bool = False

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read ``"us-ft"`` or ``"HORIZONTAL,VERTICAL"``. None means metres."""
        if text is None:
            return cls()
        names = [name.strip() for name in text.lower().split(",")]
        if len(names) > 2 or not all(name in METRES_PER for name in names):
            raise FractalgenError(
                f"cannot read the units {text!r}; give one of {', '.join(METRES_PER)}, "
                "or two as HORIZONTAL,VERTICAL"
            )
        return cls(horizontal=METRES_PER[names[0]], vertical=METRES_PER[names[-1]])

    @property
    def factors(self) -> NDArray[np.float64]:
        """(3,) what x, y and z are multiplied by to give metres with z up."""
        return np.array([self.horizontal, self.horizontal, -self.vertical if self.depth else self.vertical])
