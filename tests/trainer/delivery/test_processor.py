import laspy
import numpy as np
import pyproj
import pytest
import torch

from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.jobs.predict import predict


@pytest.mark.parametrize(
    ("point_format", "codes", "expected"),
    [(1, None, [7, 18]), (6, None, [18, 18]), (1, "noise=7,18", [18, 18])],
)
def test_high_noise_is_7_where_the_format_reserves_18(
    tmp_path, write_las, field, point_format, codes, expected
):
    xyz = np.vstack([[1010, 2010, 1100], [1010, 2010, 130], field()])
    given = 18 * (np.arange(len(xyz)) == 1)
    path = write_las(tmp_path / "a.las", xyz, point_format=point_format, classification=given)
    report = predict(path, tmp_path / "out", codes=codes)
    assert list(laspy.read(tmp_path / "out/a.las").classification[:2]) == expected
    assert report.counts[18] == expected.count(18)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(2**60, np.uint8),
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")),
    ],
)
def test_running_out_of_memory_is_one_line_for_each_file(tmp_path, write_las, field, monkeypatch, allocate):
    calls = []
    monkeypatch.setattr(Classifier, "blocks", lambda *_: calls.append(1) or allocate())
    paths = [write_las(tmp_path / f"{at}.las", field(1000 + 20 * at)) for at in range(2)]
    for path, failure in zip(paths, predict(paths, tmp_path / "out").failures, strict=True):
        assert str(path) in failure
        assert "memory" in failure
        assert "\n" not in failure
    assert len(calls) == 1


def test_an_empty_tile_is_named_and_finished(tmp_path, write_las, field, caplog):
    path = write_las(tmp_path / "a.laz", field()[:0])
    assert predict(path, tmp_path / "out", dtm=1).written
    assert f"{path} has no points" in caplog.text
    assert predict(path, tmp_path / "out", dtm=1).skipped


@pytest.mark.parametrize("cell", [1e-4, 1e-320])
def test_too_many_pixels_are_refused(tmp_path, write_las, field, cell):
    report = predict(write_las(tmp_path / "a.laz", field()), tmp_path / "out", dtm=1, chm=cell)
    assert "raise --chm" in report.failures[0]


def test_a_full_disk_is_a_failure_and_leaves_no_output(tmp_path, write_las, field):
    resource = pytest.importorskip("resource")
    path, limits = write_las(tmp_path / "a.laz", field()), resource.getrlimit(resource.RLIMIT_FSIZE)
    predict(path, tmp_path / "whole", dtm=0.04)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "whole/a.tif").stat().st_size - 10, limits[1]))
    try:
        report = predict(path, tmp_path / "out", dtm=0.04)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (report.written, len(report.failures), list((tmp_path / "out").glob("[!.]*"))) == ([], 1, [])
    assert predict(path, tmp_path / "out", dtm=0.04).written


def test_unrelated_sites_on_local_grids_get_the_classes_that_they_get_alone(tmp_path, write_las, field):
    first = write_las(tmp_path / "in/a.las", field(side=30), crs=None)
    write_las(tmp_path / "in/b.las", field(1015, side=30, density=20, height=94), crs=None)
    predict(tmp_path / "in", tmp_path / "both", confidence=True)
    predict(first, tmp_path / "alone", confidence=True)
    assert (tmp_path / "both/a.las").read_bytes() == (tmp_path / "alone/a.las").read_bytes()


def test_a_prj_goes_with_its_points_and_a_changed_one_redoes_them(tmp_path, write_las, field):
    path, prj = write_las(tmp_path / "in/a.las", field(), crs=None), tmp_path / "in/a.prj"
    np.savetxt(tmp_path / "in/a.csv", field(), "%.2f", ",", header="X,Y,Z", comments="")
    prj.write_text(pyproj.CRS(2154).to_wkt("WKT1_ESRI"))
    assert predict(path, tmp_path / "out").written
    assert len(predict(tmp_path / "in", tmp_path / "out").written) == 1
    prj.write_text(pyproj.CRS(2264).to_wkt("WKT1_ESRI"))
    assert len(predict(tmp_path / "in", tmp_path / "out").written) == 2
    assert (tmp_path / "out/a.prj").read_text() == prj.read_text()


def test_what_lies_beside_the_tiles_is_left_out(tmp_path, write_las, field):
    write_las(tmp_path / "in/a.las", field())
    beside = {
        "dem.asc": "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n4 5 6\n",
        "a_info.txt": "lasinfo (240220) report for 'a.las'\n  scale factor x y z:  0.01 0.01 0.01\n"
        "  number of points by return: 1600 0 0 0 0\n  min x y z:  1000.00 2000.00 100.00\n",
        "index.csv": "file,min_x,min_y,max_x,max_y,points\na.las,1000,2000,1020,2020,1600\n",
    }
    for name, text in beside.items():
        (tmp_path / "in" / name).write_text(text)
    report = predict(tmp_path / "in", tmp_path / "out")
    assert (report.written, report.failures) == ([tmp_path / "out/a.las"], [])
