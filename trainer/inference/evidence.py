"""What the network says about each point, in the few bytes that wait for the terrain stage."""

from enum import IntEnum

import numba
import numpy as np
from numpy.typing import NDArray


class Role(IntEnum):
    """What a class is to the rules of the terrain stage, whatever its name and code."""

    OTHER = 0
    GROUND = 1
    WATER = 2
    VEGETATION = 3
    BUILDING = 4
    BRIDGE = 5
    WIRE = 6
    POLE = 7
    NOISE = 8
    FINAL = 9  # no rule changes it


Evidence = NDArray[np.uint8]
"""(n, 4) bytes for each point:

- ``ROLE``: that of its likeliest class off the terrain, or ``Role.GROUND`` for ground that is final.
- ``TERRAIN``: the probability of ground and water together, from 0 to ``CERTAIN``.
- ``WET``: the probability of water alone.
- ``PASSED``: 1 if its pulse went on to a later return.
"""
ROLE, TERRAIN, WET, PASSED = range(4)
CERTAIN = 255
LIKELY = 128
ROLES = len(Role)


@numba.njit(cache=True, nogil=True)
def weigh(
    probabilities: NDArray,
    choice_of: NDArray,
    roles: NDArray,
    choices: NDArray,
    evidence: NDArray,
    codes: NDArray,
    confidence: NDArray,
) -> None:
    """Fill in the evidence, and the likeliest code off the terrain with its probability.

    Args:
        probabilities: (classes, n).
        choice_of, roles: Each class's place among the ``choices`` of code, -1 on the terrain, and its role.
    """
    sums, most = np.zeros(len(choices), np.float32), np.zeros(len(choices), np.float32)
    role = np.zeros(len(choices), np.uint8)
    for i in range(len(codes)):
        terrain = wet = np.float32(0)
        for column, choice in enumerate(choice_of):
            chance = probabilities[column, i]
            if choice < 0:
                terrain += chance
                wet += chance * np.float32(roles[column] == Role.WATER)
            else:
                sums[choice] += chance
                if chance >= most[choice]:
                    most[choice], role[choice] = chance, roles[column]
        best, highest = 0, np.float32(-1)
        for choice in range(len(choices)):
            if sums[choice] > highest:
                best, highest = choice, sums[choice]
            sums[choice] = most[choice] = 0
        codes[i], confidence[i], evidence[i, ROLE] = choices[best], highest, role[best]
        evidence[i, TERRAIN] = min(terrain * CERTAIN + 0.5, CERTAIN)
        evidence[i, WET] = min(wet * CERTAIN + 0.5, CERTAIN)
