from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.neighbours import plan_tasks
from fractalgen.trainer.inference.tile import Extent


def extent(west, crs="EPSG:2154", points=10_000):
    bounds = Box(west, 0, west + 100, 100)
    return Extent(bounds=bounds, lowest=[[[west, 0, 0]]] * 3, points=points, area=10_000, crs=crs)


def test_only_tiles_side_by_side_in_one_crs_are_neighbours_and_share_a_survey():
    extents = {"a": extent(0), "near": extent(250, points=40_000), "overlapping": extent(80), "empty": None}
    extents |= {"far": extent(900), "epoch": extent(901), "other": extent(-100, "EPSG:2056")}
    tasks = {task.source: task for task in plan_tasks(extents, buffer=20, reach=200)}
    assert tasks["a"].neighbours == ["overlapping", "near"]
    assert tasks["a"].adjacent == ["overlapping"]
    assert not any(tasks[name].neighbours for name in ("far", "epoch", "other", "empty"))
    assert tasks["a"].survey is tasks["near"].survey
    assert (tasks["a"].survey.density, tasks["far"].survey.density) == (2, 1)
