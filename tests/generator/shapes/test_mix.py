import pytest

from fractalgen.generator.shapes.categories import Rule, search
from fractalgen.generator.shapes.ifs import chaos_game, determinants
from fractalgen.generator.shapes.mix import instance


@pytest.fixture(scope="module")
def table():
    return search(Rule(), 4, seed=0)


@pytest.fixture(scope="module")
def owner(table):
    """The category that each point comes from."""
    return {
        tuple(point): category
        for category, (maps, _, seed, centre, scale) in enumerate(zip(*table, strict=True))
        for point in (chaos_game(maps, determinants(maps), 4000, seed) - centre) * scale
    }


def points(table, category, index, count=1000, noise=0.2):
    return list(map(tuple, instance(table, category, index, count, iterations=4000, noise=noise)))


@pytest.mark.parametrize("category", range(4))
def test_an_instance_is_four_fifths_its_own_and_one_fifth_of_any_one_other(table, owner, category):
    minors = set()
    for index in range(20):
        sources = [owner[point] for point in points(table, category, index)]
        assert sources == [category] * 800 + sources[-1:] * 200
        minors.add(sources[-1])
    assert minors == set(range(4)) - {category}


def test_an_instance_is_fixed_by_its_number_whatever_the_count(table):
    whole = set(points(table, 1, 7, 4000))
    assert set(points(table, 1, 7, 500)) < whole
    assert not set(points(table, 1, 8, 500)) < whole


def test_points_are_drawn_without_replacement(table, owner):
    assert set(points(table, 2, 0, 4000, noise=0)) == {point for point in owner if owner[point] == 2}


def test_more_points_than_the_orbit_has_are_refused(table):
    with pytest.raises(ValueError, match="4001"):
        points(table, 0, 0, 4001)
