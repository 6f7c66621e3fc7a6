import numpy as np

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.trainer.inference.repeats import once_each


def test_the_network_sees_each_point_once_and_every_repeat_gets_its_result():
    distinct = np.unique(np.random.default_rng(0).uniform(-5, 5, (500, 3)).round(2), axis=0)
    xyz, seen = np.vstack([distinct, distinct[::3] + 1e-9]), []
    scene = Scene(xyz=xyz, codes=np.zeros(len(xyz), np.uint16), columns={"row": np.arange(len(xyz))})

    def classify(read):
        for box in (Box(-9, -9, 0.005, 9), Box(0.005, -9, 9, 9)):
            seen.append(len(block := read(box)))
            yield block, block.xyz.astype(np.float32)

    blocks = list(once_each(classify, lambda box: scene.take(box.holds(xyz))))
    assert sum(seen) == len(distinct)
    assert sorted(row for block, _ in blocks for row in block.columns["row"]) == list(range(len(xyz)))
    assert all(np.allclose(block.xyz, results, atol=1e-5) for block, results in blocks)
