import pytest

from fractalgen.generator.io.units import Units
from fractalgen.generator.support.errors import FractalgenError


def test_one_unit_serves_both_directions_and_two_serve_one_each():
    assert Units.parse("ft") == Units(horizontal=0.3048, vertical=0.3048)
    assert Units.parse("M, US-ft") == Units(horizontal=1.0, vertical=1200 / 3937)


@pytest.mark.parametrize("text", ["", "yards", "m,m,m", "m,"])
def test_other_units_are_refused_with_the_choices(text):
    with pytest.raises(FractalgenError, match="m, cm, mm, ft, us-ft"):
        Units.parse(text)
