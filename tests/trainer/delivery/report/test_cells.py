import numpy as np
import pytest

from fractalgen.trainer.delivery.report import cells


@pytest.mark.parametrize(("most", "side"), [(10**6, 0.5), (300, 4.0)])
def test_counts_and_extremes_survive_parts_and_coarser_cells(monkeypatch, most, side):
    monkeypatch.setattr(cells, "_MOST_CELLS", most)
    rng, grid = np.random.default_rng(0), cells.Cells()
    xyz, codes = rng.uniform(-30, 30, (20_000, 3)), rng.integers(1, 4, 20_000).astype(np.uint16)
    for part in np.array_split(np.arange(len(xyz)), 7):
        grid.add(xyz[part], codes[part], {"points": codes[part] != 3, "ground": codes[part] == 2})
    assert (grid.side, grid.table["points"].sum()) == (side, (codes != 3).sum())
    assert len(np.unique(grid.table[["column", "row"]])) == len(grid.table)
    for cell in grid.table[::37]:
        inside = (xyz[:, :2] // side == (cell["column"], cell["row"])).all(axis=1) & (codes != 3)
        ground = xyz[inside & (codes == 2)]
        assert (cell["ground"], cell["top_code"]) == (len(ground), codes[inside][xyz[inside, 2].argmax()])
        if len(ground):
            assert cell[["low_x", "low_y", "low"]].item() == pytest.approx(ground[ground[:, 2].argmin()])
            assert cell[["high_x", "high_y", "high"]].item() == pytest.approx(ground[ground[:, 2].argmax()])
