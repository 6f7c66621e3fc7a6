import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from fractalgen.generator.build import build
from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import IGNORED
from fractalgen.generator.io.formats import las
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.augment import AugmentConfig, augment
from fractalgen.trainer.data.crops import Crops, share_of_labels
from fractalgen.trainer.data.dataset import SceneDataset
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.data.stream import Stream

CPU = torch.device("cpu")


@pytest.fixture
def crops(survey_shards):
    shards = Shards(survey_shards)
    spec, scenes = ModelSpec(points=500, crop=20), shards.manifest.splits["train"]
    return Crops(
        shards=shards,
        scenes=scenes,
        classes=shards.manifest.classes,
        spec=spec,
        columns=(),
        heights=True,
        seed=0,
        balance=0.5,
    )


def test_crops_keep_to_their_width_and_their_cap(crops):
    drawn = [crops[number] for number in range(12)]
    assert max(len(crop.xyz) for crop in drawn) == 500
    assert all(np.abs(crop.xyz[:, :2]).max() <= 10 for crop in drawn)


def test_crops_can_vary_in_size(crops):
    varied = replace(crops, spec=ModelSpec(points=800), smallest_crop=0.125)
    sizes = [len(varied[number].xyz) for number in range(30)]
    assert 50 < min(sizes) < 200 < 500 < max(sizes) <= 800


def test_cached_grids_give_the_same_crops(crops):
    reusing = replace(crops, crops_a_scene=3)
    for number in (0, 1, 128, 256):  # the last two come from the scene of the first
        found, fresh = reusing[number], replace(reusing)[number]
        assert all(np.array_equal(found.columns[name], fresh.columns[name]) for name in fresh.columns)
    assert len(reusing._grids) <= 2
    assert not crops._grids


@pytest.mark.parametrize(("sensor", "known"), [("matching", False), ("laser", True)])
def test_constant_return_counts_are_unknown(crops, tmp_path, sensor, known):
    config = {"sensor": sensor, "density": 4, "width": 40, "land_use": "forest"}
    shards = build(tmp_path, scenes=1, config=config, workers=1)
    crop = replace(crops, shards=shards, scenes=[0], columns=["number_of_returns"])[0]
    assert crop.columns["number_of_returns"].any() == known


def test_balance_centres_more_crops_on_rare_classes(crops):
    def on_ground(balance):
        drawn = map(replace(crops, balance=balance).__getitem__, range(80))
        return sum(crop.labels[np.abs(crop.xyz).sum(1).argmin()] == 0 for crop in drawn)

    assert on_ground(1.0) < on_ground(0.0) * 0.6


def test_ranks_and_micro_batches_share_out_the_same_crops(crops):
    def sizes(**layout):
        batches = Stream(crops=replace(crops, spec=ModelSpec(crop=12)), batch=5, **layout).batches(
            range(3, 4), CPU, 0
        )
        return [size for batch in batches for size in batch.sizes]

    shared = sizes(micro_batch=2, rank=0, ranks=2) + sizes(micro_batch=2, rank=1, ranks=2)
    assert sorted(shared) == sorted(sizes(micro_batch=5))


def test_a_share_of_the_labels_hides_the_rest(crops):
    scenes, limits = share_of_labels(crops.shards, crops.scenes, crops.classes, 0.25, seed=0)
    shown = sum((crops.shards.read(i).xyz[:, 0] <= limits.get(i, np.inf)).sum() for i in scenes)
    assert shown / crops.shards.totals.points == pytest.approx(0.25, abs=0.02)
    partly = replace(crops, scenes=list(limits), east_limits=limits, spec=ModelSpec())[0]
    hidden = partly.labels == IGNORED
    assert partly.xyz[hidden, 0].min() > partly.xyz[~hidden, 0].max()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_damaged_shard_is_named_in_one_line(crops, survey_shards, tmp_path, workers):
    shutil.copytree(survey_shards, tmp_path / "copy")
    (tmp_path / "copy" / "0000002-0000002.jsonl").unlink()
    stream = Stream(crops=replace(crops, shards=Shards(tmp_path / "copy")), batch=6, micro_batch=6)
    with pytest.raises(FractalgenError, match=r"^[^\n]*0000002-0000002[^\n]*$"):
        next(stream.batches(range(1), CPU, workers))


def test_augmenting_without_scale_keeps_distances(crops):
    batch = Stream(crops=crops, batch=1, micro_batch=1)[0]
    moved = augment(batch, AugmentConfig(scale=0), 0.5, np.random.default_rng(0)).points.xyz
    assert not torch.allclose(moved, batch.points.xyz)
    torch.testing.assert_close(torch.pdist(moved), torch.pdist(batch.points.xyz), atol=1e-4, rtol=0)


def test_a_crop_carries_its_scenes_density_and_augmentation_scales_it(crops):
    batch = Stream(crops=crops, batch=1, micro_batch=1)[0]
    scene = crops.shards.read(next(i for i in crops.scenes if crops._grid(i).density == batch.densities[0]))
    assert batch.densities[0] == pytest.approx(len(scene) / np.ptp(scene.xyz[:, :2], axis=0).prod(), rel=0.3)
    moved = augment(batch, AugmentConfig(scale=0.5), 0.5, np.random.default_rng(0))
    before, after = (torch.pdist(each.points.xyz[:, :2]).mean().item() for each in (batch, moved))
    assert moved.densities[0] == pytest.approx(batch.densities[0] * (before / after) ** 2, rel=1e-3)


def test_the_torch_data_set_gives_whole_scenes(survey_shards):
    dataset, scene = SceneDataset(survey_shards), Shards(survey_shards).read(2)
    assert len(list(dataset)) == 6
    assert np.allclose(dataset[2]["xyz"].double() + dataset[2]["origin"], scene.xyz, atol=1e-4)
    assert dataset[2]["labels"].tolist() == scene.codes.tolist()
    assert dataset[2]["instance"].tolist() == scene.columns["instance"].tolist()


def test_hidden_labels_do_not_steer_the_crops(crops, tmp_path):
    def drawn(name, east_code):
        scene = crops.shards.read(0)
        codes = np.where(scene.xyz[:, 0] > 1.234, np.uint16(east_code), scene.codes)
        for split in ("train", "val"):
            (folder := tmp_path / name / split).mkdir(parents=True)
            las.write_scene(folder / f"{split}.laz", replace(scene, codes=codes), crops.classes)
        shards = cached("las", tmp_path / name, classes="ground=2 vegetation=5,3,4 building=6")
        own = replace(crops, shards=shards, scenes=[0], classes=shards.manifest.classes, east_limits={0: 1.2})
        return [own[number] for number in range(20)]

    for first, second in zip(drawn("a", 0), drawn("b", 2), strict=True):
        assert np.array_equal(first.xyz, second.xyz)
        assert np.array_equal(first.labels, second.labels)
