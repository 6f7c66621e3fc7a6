from pathlib import Path

import pytest

from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.plan import Item, Survey, list_items, make_orders
from fractalgen.trainer.inference.tile import Extent


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_outputs_keep_their_places_and_earlier_outputs_are_no_inputs(tmp_path):
    touch(tmp_path, "a.LAZ", "north/a.laz", "b.copc.laz", "out/a.LAZ")
    items = list_items([tmp_path, tmp_path / "a.LAZ"], tmp_path / "out", rasters=True)
    assert [item.outputs for item in items] == [
        ["a.LAZ", "a.tif"],
        ["b.laz", "b.tif"],
        ["north/a.laz", "north/a.tif"],
    ]


@pytest.mark.parametrize(
    ("names", "out", "message"),
    [
        (["x/a.laz"], "x", "is an input"),
        (["x/a.laz", "y/A.laz"], "out", "would both give"),
        (["x/a.laz", "x/a.las"], "out", r"would both give .*a\.tif"),
    ],
)
def test_an_output_on_an_input_or_on_another_output_is_refused(tmp_path, names, out, message):
    touch(tmp_path, *names)
    with pytest.raises(FractalgenError, match=message):
        list_items([tmp_path / name for name in names], tmp_path / out, rasters=True)


def test_only_tiles_side_by_side_in_one_crs_are_neighbours():
    def survey(name, west, crs="EPSG:2154"):
        extent = Extent(bounds=Box(west, 0, west + 100, 100), lowest=[[[west, 0, 0]]] * 3)
        found = Survey(digest=name, points=1, crs=crs, assumed=False, extent=extent)
        return Item(path=Path(name), name=name, raster=None), found

    files = [survey("a", 0), survey("overlapping", 80), survey("near", 250), survey("far", 900)]
    files += [survey("epoch", 901), survey("other", -100, "EPSG:2056")]
    orders = {order.item.name: order for order in make_orders(dict(files), margin=20, reach=200)}
    assert [item.name for item in orders["a"].neighbours] == ["overlapping", "near"]
    assert orders["a"].lenders == ["overlapping"]
    assert not any(orders[name].neighbours for name in ("far", "epoch", "other"))
    assert orders["a"].origin[0] == orders["near"].origin[0] != orders["far"].origin[0]
