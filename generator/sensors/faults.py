"""A sensor's faults: false and lost echoes, birds, clouds, stray photons and sunken blobs. Metres."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Land

Fault = Callable[[Rng, Scene, Land], Scene]
"""Returns the scene with noise in it, and may change the one that it is given."""
Rows = NDArray[np.int64]

OUTLIER_SHARE = (5e-5, 2e-3)
CLOUD_HEIGHT = (40.0, 500.0)
CLEARANCE = 0.5
"""Metres. Nearer to the ground than this, a false point could not be told from a true one."""
ADDED_ECHO_CHANCE = 0.5
"""That a false echo follows a true return, and does not replace it."""


def high_outliers(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Single returns from haze and insects."""
    rows = _some(rng, scene, rng.log_uniform(*OUTLIER_SHARE))
    return _moved(rng, scene, rows, 20 + rng.arrays.exponential(rng.log_uniform(10, 150), len(rows)))


def low_outliers(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Single returns that came back by a detour."""
    rows = _some(rng, scene, rng.log_uniform(*OUTLIER_SHARE))
    rows = rows[_on_land(scene)[rows]]
    return _moved(rng, scene, rows, -0.8 - rng.arrays.exponential(rng.log_uniform(0.7, 20), len(rows)))


def low_clusters(rng: Rng, scene: Scene, land: Land) -> Scene:
    """A few points together far below the ground, as glass and puddles mirror them."""
    for _ in range(rng.count(1, 3)):
        rows = rng.arrays.permutation(_patch(rng, scene, rng.log_uniform(1, 6))[0])[: rng.count(3, 40)]
        depth = rng.log_uniform(2, 35) * (1 + rng.uniform(0, 0.5) * rng.arrays.random(len(rows)))
        scene = _moved(rng, scene, rows, -depth)
    return scene


def false_echoes(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Patches in which some of the pulses also return from under the ground."""
    share, deepest = rng.log_uniform(0.03, 0.35), rng.log_uniform(1.5, 12)
    shallowest = CLEARANCE if rng.chance(0.7) else deepest * rng.uniform(0.5, 0.9)
    radius = rng.log_uniform(2, max(land.width / 5, 3))
    rows = np.unique(np.concatenate([_patch(rng, scene, radius)[0] for _ in range(rng.count(1, 6))]))
    rows = rows[rng.arrays.random(len(rows)) < share]
    heights = -rng.arrays.uniform(shallowest, deepest, len(rows))
    if rng.chance(ADDED_ECHO_CHANCE):
        echoes = _moved(rng, scene.take(rows), np.arange(len(rows)), heights)
        _follow(scene, rows, echoes)
        return concatenate([scene, echoes])
    return _moved(rng, scene, rows, heights)


def birds(rng: Rng, scene: Scene, land: Land) -> Scene:
    """A flock, with a few returns from each bird."""
    centre = _aloft(rng, scene, land, rng.log_uniform(8, 120))
    flock = rng.arrays.normal(centre, np.array([3, 3, 0.5]) * rng.log_uniform(0.5, 5), (rng.count(1, 25), 3))
    return _added(rng, scene, land, rng.arrays.normal(np.repeat(flock, rng.count(1, 5), axis=0), 0.15))


def cloud(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Puffs or a sheet of cloud, smoke or fog, which may shade the land under it."""
    arrays, radius = rng.arrays, land.width * rng.log_uniform(0.04, 0.4)
    centre = _aloft(rng, scene, land, rng.log_uniform(*CLOUD_HEIGHT))
    spread = np.array([radius, radius, min(radius * rng.log_uniform(0.03, 0.7), 10)]) / 2
    puffs = arrays.normal(centre, spread, (rng.count(1, 8), 3))
    count = int(len(scene) * min(rng.log_uniform(0.1, 4) * (radius / land.width) ** 2, 0.12)) + 10
    xyz = arrays.normal(puffs[arrays.integers(len(puffs), size=count)], spread * rng.uniform(0.4, 1))
    if rng.chance(0.5):
        away = ((scene.xyz[:, :2] - centre[:2]) ** 2).sum(axis=1) / radius**2
        shaded = scene.take(arrays.random(len(scene)) > rng.uniform(0.3, 1.3) * np.exp(-away))
        scene = shaded if len(shaded) else scene
    return _added(rng, scene, land, xyz)


def stray_photons(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Sunlight and dark counts, spread evenly through the range gate above and below the land."""
    count = int(len(scene) * rng.log_uniform(0.001, 0.08))
    x, y = rng.arrays.uniform(-land.width / 2, land.width / 2, (2, count))
    above = rng.arrays.uniform(-rng.log_uniform(5, 80), rng.log_uniform(30, 150), count)
    xyz = np.column_stack([x, y, land.levels(x, y) + above])
    return _added(rng, scene, land, xyz[np.abs(above) > CLEARANCE])


def sunken_blobs(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Patches that image matching put under the ground, as a pit or as a loose piece."""
    for _ in range(rng.count(1, 5)):
        radius = rng.log_uniform(0.7, 5)
        rows, away = _patch(rng, scene, radius)
        ragged = rng.arrays.random(len(rows)) < rng.uniform(0.4, 1.5) - 0.4 * away
        rows, away = rows[ragged], away[ragged]
        bowl = (1 - away**2) * radius * rng.uniform(0.3, 2)
        depth = CLEARANCE + rng.log_uniform(0.2, 10) + bowl + rng.arrays.exponential(0.15, len(rows))
        scene = _moved(rng, scene, rows, -depth)
    return scene


def interior_echoes(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Returns from the rooms behind windows and skylights, which surveys label as building.

    Without them, only a bridge or the ground above false echoes would have points under it.
    """
    rows = np.flatnonzero(scene.codes == int(SurveyClass.BUILDING))
    x, y, z = scene.xyz[rows].T
    wave, ground = math.tau / rng.log_uniform(4, 40), land.levels(x, y)
    glazed = np.sin(wave * x + rng.angle()) * np.sin(wave * y + rng.angle()) > rng.uniform(-1, 0.7)
    entered = glazed & (z > ground + 2) & (rng.arrays.random(len(rows)) < rng.log_uniform(0.003, 0.15))
    echoes, ground, storey = scene.take(rows[entered]), ground[entered], rng.uniform(2.7, 6)
    height = (echoes.xyz[:, 2] - ground) * rng.arrays.random(len(echoes))
    on_floor = rng.arrays.random(len(echoes)) < rng.uniform(0, 1)
    echoes.xyz[:, 2] = ground + 0.3 + np.where(on_floor, height // storey * storey, height)
    echoes.xyz[:, :2] += rng.arrays.normal(0, rng.uniform(0, 0.7), (len(echoes), 2))
    if rng.chance(ADDED_ECHO_CHANCE):
        _follow(scene, rows[entered], echoes)
    inside = np.flatnonzero((np.abs(echoes.xyz[:, :2]) < land.width / 2).all(axis=1))
    return concatenate([scene, echoes.take(inside)])


def dark_patches(rng: Rng, scene: Scene, land: Land) -> Scene:
    """Wet or new asphalt that loses most pulses, so that thin returns alone do not mean water."""
    kept, lost = np.ones(len(scene), np.bool_), rng.uniform(0.4, 0.97)
    for _ in range(rng.count(1, 4)):
        rows = _patch(rng, scene, rng.log_uniform(3, max(land.width / 4, 4)))[0]
        kept[rows] = rng.arrays.random(len(rows)) > lost
    return scene.take(kept)


LASER: Mapping[Fault, float] = {
    high_outliers: 0.3, low_outliers: 0.4, low_clusters: 0.15, false_echoes: 0.1, birds: 0.1, cloud: 0.05,
    interior_echoes: 0.65, dark_patches: 0.1,
}  # fmt: skip
"""The chance of each fault in a scene."""
PHOTON_COUNTING: Mapping[Fault, float] = {
    stray_photons: 0.8,
    false_echoes: 0.25,
    cloud: 0.05,
    interior_echoes: 0.5,
}
MATCHING: Mapping[Fault, float] = {sunken_blobs: 0.5, low_outliers: 0.2, high_outliers: 0.1, birds: 0.1}


def add_faults(rng: Rng, scene: Scene, land: Land, chances: Mapping[Fault, float]) -> Scene:
    for fault, chance in chances.items():
        if len(scene) and rng.chance(chance):
            scene = fault(rng, scene, land)
    return scene


def _follow(scene: Scene, rows: Rows, echoes: Scene) -> None:
    """Number each echo as one more return of the pulse of its row, in place."""
    counts = np.minimum(scene.columns["number_of_returns"][rows] + 1, 7)
    scene.columns["number_of_returns"][rows] = counts
    echoes.columns["number_of_returns"][:] = echoes.columns["return_number"][:] = counts


def _some(rng: Rng, scene: Scene, share: float) -> Rows:
    return rng.arrays.integers(len(scene), size=1 + int(len(scene) * share))


def _on_land(scene: Scene) -> NDArray[np.bool_]:
    return (scene.codes == int(SurveyClass.GROUND)) | (scene.codes == int(SurveyClass.WATER))


def _patch(rng: Rng, scene: Scene, radius: float) -> tuple[Rows, NDArray[np.float64]]:
    """The ground and water round a random point, and the distance of each from it, in radii."""
    x, y, _ = scene.xyz[rng.count(0, len(scene) - 1)]
    rows = np.flatnonzero((np.abs(scene.xyz[:, 0] - x) < radius) & _on_land(scene))
    away = np.hypot(scene.xyz[rows, 0] - x, (scene.xyz[rows, 1] - y) * rng.log_uniform(0.6, 1.7)) / radius
    return rows[away < 1], away[away < 1]


def _aloft(rng: Rng, scene: Scene, land: Land, height: float) -> NDArray[np.float64]:
    """A place this far above nearly all of the scene."""
    heights = scene.xyz[:: math.ceil(len(scene) / 500), 2]
    return np.array(
        [rng.around(land.width / 2), rng.around(land.width / 2), np.quantile(heights, 0.99) + height]
    )


def _moved(rng: Rng, scene: Scene, rows: Rows, heights: NDArray[np.float64]) -> Scene:
    """Turn points into noise this much higher, in place. Most false echoes are faint."""
    scene.xyz[rows, 2] += heights
    scene.codes[rows], scene.columns["instance"][rows] = SurveyClass.NOISE, 0
    level = scene.columns["intensity"]
    level[rows] = np.ceil(level[rows] * rng.log_uniform(0.05, 1))
    return scene


def _added(rng: Rng, scene: Scene, land: Land, xyz: NDArray[np.float64]) -> Scene:
    """Add those of the (n, 3) points that lie in the tile as noise, with the columns of random returns."""
    xyz = xyz[(np.abs(xyz[:, :2]) < land.width / 2).all(axis=1)]
    noise = scene.take(rng.arrays.integers(len(scene), size=len(xyz)))
    noise.xyz[:], noise.columns["return_number"][:] = xyz, 1
    if rng.chance(0.5):
        noise.columns["number_of_returns"][:] = np.maximum(
            noise.columns["number_of_returns"], rng.count(1, 2)
        )
    return concatenate([scene, _moved(rng, noise, np.arange(len(xyz)), np.zeros(len(xyz)))])
