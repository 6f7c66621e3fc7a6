from itertools import combinations, product

import numpy as np
import pytest

from fractalgen.generator.io.formats.geotiff import Pixels
from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference import neighbours
from fractalgen.trainer.inference.neighbours import plan_tasks
from fractalgen.trainer.inference.relief import Relief
from fractalgen.trainer.inference.tile import Extent


def hills(x, y):
    return 0.3 * x + 5 * np.sin(y / 20)


def extent(west, south=0, side=100, *, crs="EPSG:2154", heights=hills, count=4000):
    xy = np.random.default_rng([int(west) % 997, int(south) % 997]).uniform(0, side, (count, 2))
    xy += np.array([west, south])
    xyz, bounds = np.column_stack([xy, heights(*xy.T)]), Box(*xy.min(axis=0), *xy.max(axis=0))
    relief = Relief.empty(bounds, count / side**2)
    relief.add(xyz, np.zeros(3))
    return Extent(bounds=bounds, lowest=[xyz[:1]] * 3, points=count, area=side**2, crs=crs, relief=relief)


def planned(extents):
    return {task.source: task for task in plan_tasks(extents, buffer=20, reach=200)}


def sites(extents):
    tasks = planned(extents).values()
    return sorted({tuple(sorted(t.source for t in tasks if t.survey is task.survey)) for task in tasks})


def test_only_tiles_side_by_side_in_one_crs_are_neighbours_and_share_a_survey(monkeypatch):
    monkeypatch.setattr(neighbours, "GROUP_POINTS", 0)
    extents = {"a": extent(0), "near": extent(190, count=16_000), "overlapping": extent(80), "empty": None}
    extents |= {"far": extent(900), "epoch": extent(901), "other": extent(-100, crs="EPSG:2056")}
    tasks = planned(extents)
    assert {group.first for group in tasks["a"].neighbours} == {"overlapping", "near"}
    assert tasks["a"].adjacent == [group.first for group in tasks["a"].buffers] == ["overlapping"]
    assert not any(tasks[name].neighbours for name in ("far", "epoch", "other", "empty"))
    assert tasks["a"].survey is tasks["near"].survey
    assert (tasks["a"].survey.density, tasks["far"].survey.density) == (0.8, 0.4)


@pytest.mark.parametrize("crs", ["", "EPSG:2154"])
@pytest.mark.parametrize(("west", "step"), [(100, 30), (90, -12), (50, 3)])
def test_tiles_are_neighbours_only_where_their_surfaces_meet(crs, west, step):
    first = extent(0, crs=crs)
    assert sites({"a": first, "b": extent(west, crs=crs)}) == [("a", "b")]
    other = extent(west, crs=crs, heights=lambda x, y: hills(x, y) + step)
    assert sites({"a": first, "b": other}) == [("a",), ("b",)]


def test_two_sites_on_one_level_are_told_apart_by_what_stands_on_them():
    bare = extent(0, crs="", heights=lambda x, y: 0 * x)
    wooded = extent(50, crs="", heights=lambda x, y: 15.0 * (np.arange(len(x)) % 2))
    assert sites({"a": bare, "b": wooded}) == [("a",), ("b",)]


def test_epochs_and_slivers_are_never_classified_together_with_the_tiles_under_them():
    epochs = {f"{year}/{at}": extent(100 * at) for year in (2020, 2024) for at in range(2)}
    assert sites(epochs) == [("2020/0", "2020/1"), ("2024/0", "2024/1")]
    tiles = {"0": extent(85, side=12, count=100), "a": extent(0), "b": extent(100)}
    assert sites(tiles) == [("0",), ("a", "b")]


def test_small_tiles_are_grouped_so_that_buffers_do_not_grow_by_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "GROUP_POINTS", 30_000)
    extents = {(i, j): extent(10 * i, 10 * j, 10, count=100) for i, j in product(range(40), range(25))}
    tasks = plan_tasks(extents, buffer=20, reach=200)
    groups = list(dict.fromkeys(task.group for task in tasks))
    assert [task.source for task in tasks] == [source for group in groups for source in group.sources]
    assert len(tasks) == 1000
    assert 4 <= len(groups) <= 8
    assert max(len(task.adjacent) for task in tasks) <= 24


@pytest.mark.parametrize(("count", "overlap"), [(4000, 0), (300, 0), (4000, 15)])
@pytest.mark.parametrize("cell", [0.1, 0.5, 3.0, 8.0, 150.0])
def test_the_rasters_of_a_grid_of_tiles_meet_without_overlap_or_gap(count, overlap, cell):
    places = product(range(-100, 200, 100), repeat=2)
    extents = {(x, y): extent(x - overlap, y - overlap, 100 + 2 * overlap, count=count) for x, y in places}
    rasters = {at: Pixels.over(extents[at].bounds, cell, task.seams) for at, task in planned(extents).items()}
    assert not any(all(a.within(b).shape) for a, b in combinations(rasters.values(), 2))
    for (x, y), raster in rasters.items():
        assert x == 100 or raster.east == rasters[x + 100, y].west
        assert y == 100 or raster.north == rasters[x, y + 100].south


def test_a_raster_is_not_cut_where_no_other_takes_over():
    tasks = planned({"a": extent(0), "b": extent(80, 50)})
    assert np.isnan([tasks["a"].seams, tasks["b"].seams]).all()
