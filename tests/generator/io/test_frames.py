import numpy as np
import pyproj
import pytest

from fractalgen.generator.io.formats import files
from fractalgen.generator.io.frames import require_metres
from fractalgen.generator.support.errors import FractalgenError


def land(width=100.0, depth=100.0, density=4.0, slope=0.0, trees=25.0):
    """Ground that rises to the north, with a third of the points in patches of trees."""
    rng = np.random.default_rng(0)
    x, y, share = rng.random((3, int(width * depth * density))) * [[width], [depth], [1]]
    wooded = np.sin(x / 7) * np.sin(y / 9) > 0.2
    return np.column_stack([x, y, slope * y + wooded * share * trees + rng.normal(0, 0.03, len(x))])


def room(*sides):
    rng = np.random.default_rng(0)
    xyz = rng.random((20_000, 3))
    xyz[np.arange(20_000), rng.integers(3, size=20_000)] = rng.integers(2, size=20_000)
    return xyz * sides


def geocentric(xyz):
    local = "+proj=tmerc +lon_0=10 +lat_0=48 +datum=WGS84"
    return np.column_stack(pyproj.Transformer.from_crs(local, 4978).transform(*xyz.T))


@pytest.mark.parametrize(
    ("xyz", "message"),
    [
        (geocentric(land()), "geocentric.*in_srs=EPSG:4978.*EPSG:32632"),
        (land()[:, [0, 2, 1]], "y seems to point up"),
        (land(trees=0, slope=0.05)[:, [0, 2, 1]] * [1, 1, -1], "y seems to point up"),
        (land() * 100, "--units cm or mm"),
        (land(density=100, width=30, depth=30) * 100, "--units cm or mm"),
        (land(trees=0) * 1000, "--units cm or mm"),
        (room(5, 4, 3) * 1000, "--units cm or mm"),
        (room(30, 1.5, 4) * 1000, "--units cm or mm"),
    ],
)
def test_a_frame_that_the_points_give_away_is_refused_unless_units_are_given(tmp_path, xyz, message):
    np.savetxt(tmp_path / "a.txt", xyz, "%.3f")
    with pytest.raises(FractalgenError, match=message):
        files.read(tmp_path / "a.txt")
    assert np.allclose(files.read(tmp_path / "a.txt", units="mm").xyz, xyz / 1000, atol=1e-5)


@pytest.mark.parametrize(
    "xyz",
    [
        land() + np.array([0, 6_370_000, 8_000]),
        land() / 0.3048,
        land(2000, 2000, density=0.01, slope=0.8, trees=60),
        land(slope=1.0),
        land(slope=2.5),
        land(slope=3.5, trees=0),
        land(500, 3, density=20, trees=50),
        land(15, 15, density=300, trees=70),
        land(5, 5, density=2000, trees=1),
        room(30, 2, 3),
        room(40, 12, 35),
        np.zeros((5000, 3)),
        np.r_[land(), land() + np.array([50_000, 50_000, 0])],
    ],
)
def test_sparse_steep_narrow_dense_and_indoor_clouds_pass(xyz):
    require_metres("a", xyz)


def test_no_public_tile_is_refused_without_its_crs_and_nearly_all_are_in_another_frame(real_data):
    missed = []
    for path in [*real_data.glob("[aiw]*/*.laz"), *real_data.glob("*/val/*.laz")]:
        xyz = next(files.read_parts(path)).xyz
        require_metres(path, xyz)
        for frame, wrong in {"mm": xyz * 1000, "cm": xyz * 100, "y up": xyz[:, [0, 2, 1]]}.items():
            try:
                require_metres(path, wrong)
                missed += [(path.name, frame)] * ("indoor" not in path.parts)
            except FractalgenError:
                pass
    assert set(missed) <= {("us_oregon_park_feet.laz", "y up"), ("us_brighton_drone.laz", "cm")}
