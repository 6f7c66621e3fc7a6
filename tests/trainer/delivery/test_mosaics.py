import os

import numpy as np
import pytest
import rasterio

from fractalgen.trainer.jobs.predict import predict

ALL = {"dtm": 1.0, "dsm": 1.0, "chm": 1.0}


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True), tuple(raster.bounds)


def test_a_mosaic_holds_the_tiles_of_every_run_whatever_their_names(tmp_path, write_las, field):
    names = [" a&<b>'é #1?.las", "north/C:x%20.v2.las", os.fsdecode(b"caf\xe9.las")]
    for at, name in enumerate(names):
        report = predict(write_las(tmp_path / "in" / name, field(1000 + 20 * at)), tmp_path / "out", **ALL)
        assert report.failures == []
    assert report.mosaics == [tmp_path / f"out/{product}.vrt" for product in ALL]
    (tmp_path / "out").rename(tmp_path / "moved")
    for product, expected in {"dtm": 100.6, "dsm": 100.6, "chm": 0}.items():
        values, bounds = read(tmp_path / f"moved/{product}.vrt")
        assert bounds == (1000, 2000, 1060, 2020)
        assert not values.mask.any()
        assert values.mean() == pytest.approx(expected, abs=0.1)


def test_a_resumed_run_leaves_the_mosaic_of_an_unbroken_one(tmp_path, write_las, field):
    for at in range(3):
        write_las(tmp_path / f"in/{at}.las", field(1000 + 20 * at))
    predict(tmp_path / "in", tmp_path / "out", dtm=3.0)
    first = {path: path.read_bytes() for path in (tmp_path / "out").glob("[!.]*")}
    for name in ("1.tif", "dtm.vrt"):
        (tmp_path / "out" / name).unlink()
    assert predict(tmp_path / "in", tmp_path / "out", dtm=3.0).written == [tmp_path / "out/1.las"]
    assert {path: path.read_bytes() for path in (tmp_path / "out").glob("[!.]*")} == first
    edges = [read(tmp_path / f"out/{at}.tif")[1][::2] for at in range(3)]
    assert edges == [(999, 1020), (1020, 1041), (1041, 1062)]


def test_each_crs_has_its_mosaic(tmp_path, write_las, field):
    predict(write_las(tmp_path / "in/a.las", field()), tmp_path / "out", dtm=1.0)
    write_las(tmp_path / "in/b.las", field(1020), crs=2056)
    write_las(tmp_path / "in/c.las", field(1040), crs=None)
    predict(tmp_path / "in", tmp_path / "out", dtm=1.0)
    found = {path.name: read(path)[1][0] for path in (tmp_path / "out").glob("*.vrt")}
    assert found == {"dtm-EPSG-2154.vrt": 1000, "dtm-EPSG-2056.vrt": 1020, "dtm-local.vrt": 1040}
    with rasterio.open(tmp_path / "out/dtm-EPSG-2056.vrt") as mosaic:
        assert (mosaic.crs.to_epsg(), mosaic.units) == (2056, ("metre",))


@pytest.mark.parametrize("earlier", [False, True])
def test_a_mosaic_of_the_users_own_is_kept(tmp_path, write_las, field, earlier):
    path = write_las(tmp_path / "a.las", field())
    predict(path, tmp_path / "out", dtm=1.0 if earlier else None)
    (tmp_path / "out/dtm.vrt").write_text("mine")
    report = predict(path, tmp_path / "out", dtm=2.0)
    assert "dtm.vrt" in report.failures[0]
    assert ((tmp_path / "out/dtm.vrt").read_text(), len(report.written)) == ("mine", 1)


@pytest.mark.parametrize("crs", [None, 2154, 5698])
def test_the_statistics_that_gdal_stores_in_a_mosaic_are_no_edit(tmp_path, write_las, field, crs):
    [path] = predict(write_las(tmp_path / "a.las", field(), crs), tmp_path / "out", dtm=0.7).mosaics
    with rasterio.open(path) as mosaic:
        mosaic.stats()
    assert b"STATISTICS" in path.read_bytes()
    assert predict(write_las(tmp_path / "b.las", field(1020), crs), tmp_path / "out", dtm=0.7).failures == []
    assert read(path)[1][2] > 1039
    with rasterio.open(path, "r+") as mosaic:
        mosaic.update_tags(checked="yes")
    assert "was edited" in predict(tmp_path / "b.las", tmp_path / "out", dtm=0.7).failures[0]


def test_a_plot_far_from_the_rest_of_its_file_is_classified_and_drawn(tmp_path, write_las, field):
    main, plot = field(side=220), field(side=45) + np.array([35_000, 35_000, 300])
    report = predict(write_las(tmp_path / "a.las", np.vstack([main, plot])), tmp_path / "out", dtm=0.5)
    assert report.counts[7] + report.counts[18] < 100
    with rasterio.open(tmp_path / "out/dtm.vrt") as mosaic:
        heights = [value for [value] in mosaic.sample([(1020, 2020), (20_000, 20_000), (36_020, 37_020)])]
    assert heights == pytest.approx([100.4, -9999, 400.4], abs=0.1)
    assert (tmp_path / "out/a.tif").stat().st_size < 3e6
