import numpy as np
import pytest

from fractalgen.generator.convert import cached


def rows(*scenes):
    return sorted(tuple(row) for scene in scenes for row in np.c_[scene.xyz.round(3), scene.codes].tolist())


def test_many_tiles_give_whole_labelled_tiles_and_leave_a_rare_class_to_training(data, tile, names):
    tile("a.laz", codes=(2, 6, 9)), tile("b.laz", codes=(0,)), tile("c.laz", codes=(0,))
    for name in "defgh":
        tile(f"{name}.laz")
    splits = names(cached("las", data))
    assert list(splits) == ["train", "val"]
    assert sorted(splits["train"] + splits["val"]) == list("abcdefgh")
    assert len(splits["val"]) == 1
    assert splits["val"][0] in "defgh"


@pytest.mark.parametrize("points", [50, 3000, 40_000])
def test_one_tile_is_cut_by_a_straight_line_and_loses_no_point(data, tile, points):
    tile("a.laz", points=points)
    train, val = cached("las", data)
    assert rows(train, val) == rows(*cached("las", data, hold_out=False))
    assert len(val) == pytest.approx(0.2 * points, rel=0.15)
    apart = (train.xyz.max(axis=0) < val.xyz.min(axis=0)) | (val.xyz.max(axis=0) < train.xyz.min(axis=0))
    assert apart[:2].any()


def test_a_partly_labelled_tile_is_cut_through_its_labels(data, tile):
    tile("a.laz", points=30_000, codes=lambda xyz: np.where((abs(xyz[:, :2] - 25) < 6).all(axis=1), 2, 0))
    shards = cached("las", data)
    assert shards.code_counts("val")[2] / shards.code_counts()[2] == pytest.approx(0.2, abs=0.02)


def test_a_corridor_is_cut_across(data, tile):
    tile("a.laz", points=3000, size=(20, 1000, 5))
    assert np.ptp(cached("las", data).read(1).xyz[:, :2], axis=0) == pytest.approx([20, 200], rel=0.2)


def test_tiles_too_uneven_to_hold_out_whole_are_cut(data, tile):
    tile("big.laz", points=20_000)
    for name in "abcd":
        tile(f"{name}.laz", points=50)
    shards = cached("las", data)
    assert sum(shards.code_counts("val").values()) / shards.totals.points == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("hold_out", [True, False])
def test_nothing_is_taken_from_the_test_split(data, tile, names, hold_out):
    tile("train/a.laz"), tile("test/b.laz")
    shards = cached("las", data, hold_out=hold_out)
    assert names(shards) == {"train": ["a"], "val": ["a"], "test": ["b"]}
    assert len(shards.read(2)) == 600


def test_without_holding_out_a_folder_or_a_file_is_the_test_split(data, tile, names):
    tile("a.laz")
    assert names(cached("las", tile("b.laz"), hold_out=False)) == {"test": ["b"]}
    assert names(cached("las", data, hold_out=False)) == {"test": ["a", "b"]}
