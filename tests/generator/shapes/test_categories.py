import numpy as np
import pytest

from fractalgen.generator.shapes.categories import Rule, candidates, search
from fractalgen.generator.shapes.ifs import chaos_game, determinants
from fractalgen.generator.support.errors import FractalgenError


def fitted(maps, seed):
    orbit = chaos_game(maps, determinants(maps), 4000, seed)
    return orbit, 2 * (orbit - orbit.min()) / (orbit.max() - orbit.min()) - 1


def test_the_table_is_exactly_the_candidates_that_pass_the_variance_threshold():
    maps, seeds = candidates(Rule(), seed=3, batch=0)
    passing = [row for row, seed in enumerate(seeds) if (fitted(maps[row], seed)[1].var(axis=0) > 0.05).all()]
    assert 0.005 < len(passing) / len(seeds) < 0.03
    table = search(Rule(), len(passing), seed=3)
    assert np.array_equal(table.maps, maps[passing])
    assert np.array_equal(table.seeds, seeds[passing])


def test_a_row_gives_back_its_centred_shape():
    for maps, _, seed, centre, scale in zip(*search(Rule(), 5, seed=0), strict=True):
        orbit, shape = fitted(maps, seed)
        assert np.allclose((orbit - centre) * scale, shape - shape.mean(axis=0))


def test_candidates_have_two_to_seven_maps_with_entries_within_one():
    maps, _ = candidates(Rule(), seed=0, batch=0)
    assert set(maps.any(axis=(2, 3)).sum(axis=1)) == {2, 3, 4, 5, 6, 7}
    assert (maps.min(), maps.max()) == pytest.approx((-1, 1), abs=1e-3)


def test_the_table_depends_on_the_seed_and_not_on_the_threads_or_its_length():
    table = search(Rule(), 60, seed=1, threads=1)
    for ours, theirs in zip(table, search(Rule(), 70, seed=1, threads=3), strict=True):
        assert np.array_equal(ours, theirs[:60])
    assert not set(table.seeds) & set(search(Rule(), 10, seed=2).seeds)


def test_a_threshold_that_nothing_meets_is_refused():
    with pytest.raises(FractalgenError, match=r"ifs.variance is 0.99 .* lower it"):
        search(Rule(variance=0.99, iterations=100), 5, seed=0)
