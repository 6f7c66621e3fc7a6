"""What a model's classes mean: their codes, and the classes of a task that they stand for."""

from collections.abc import Collection, Iterable, Mapping

from fractalgen.generator.io.classes import (
    BUILDING,
    GROUND,
    NOISE,
    OWN_CODES,
    UNCLASSIFIED,
    VEGETATION,
    WATER,
    ClassMap,
    PointClass,
)
from fractalgen.trainer.inference.evidence import Role

WIRES, POLE, BRIDGE = (13, 14), 15, 17

_ROLE_OF_CODE = {
    **{WATER: Role.WATER, BUILDING: Role.BUILDING, BRIDGE: Role.BRIDGE, POLE: Role.POLE},
    **dict.fromkeys(VEGETATION, Role.VEGETATION),
    **dict.fromkeys(WIRES, Role.WIRE),
    **dict.fromkeys(NOISE, Role.NOISE),
}
_ROLE_OF_NAME = {role.name.lower(): role for role in _ROLE_OF_CODE.values()}


def ground_class(classes: ClassMap) -> str:
    """The name of the class that is called ground, or else of the one that is written as 2; or nothing."""
    named = (entry.name for entry in classes if entry.name.casefold() == "ground")
    return next(named, "") or next((entry.name for entry in classes if entry.asprs == GROUND), "")


def usual_codes(classes: ClassMap) -> dict[str, tuple[int, ...]]:
    """The codes of each class, from low to high.

    A map whose ground is not 2 has a numbering of its own, in which 5 and 7 need not be vegetation and noise.
    """
    ground = ground_class(classes)
    standard = all(entry.asprs == GROUND for entry in classes if entry.name == ground)
    return {entry.name: classes.written(entry) if standard else (entry.asprs,) for entry in classes}


def is_outdoor(classes: ClassMap) -> bool:
    """In a room, the class that happens to be numbered 2 is no terrain."""
    return not {"floor", "ceiling"} & {name.casefold() for name in classes.names}


def roles_of(classes: ClassMap, written: Mapping[str, tuple[int, ...]], ground: int) -> tuple[Role, ...]:
    """Each class's role, from its name or else its standard code. All that is written as ground is ground."""
    name = ground_class(classes)
    standard = all(entry.asprs == GROUND for entry in classes if entry.name == name)

    def role(entry: PointClass) -> Role:
        coded = _ROLE_OF_CODE.get(entry.asprs, Role.OTHER) if standard else Role.OTHER
        return (
            Role.GROUND
            if written[entry.name] == (ground,)
            else _ROLE_OF_NAME.get(entry.name.casefold(), coded)
        )

    return tuple(map(role, classes))


def input_codes(entry: PointClass) -> tuple[int, ...]:
    """The codes that mean a class in a user's file. A recipe's or a published set's raw codes do not."""
    return entry.codes if entry.codes[:1] == (entry.asprs,) else (entry.asprs,)


def written_codes(entry: PointClass, classes: ClassMap) -> tuple[int, ...]:
    """The ASPRS codes that ``predict`` writes for a class, the usual one first."""
    return tuple(sorted(classes.written(entry), key=lambda code: abs(code - entry.asprs)))


def taken_for_ground(entry: PointClass, trusted: Collection[str]) -> bool:
    """A model that is not trusted with water finds it on level ground, which must not lose its class."""
    return entry.asprs == WATER and entry.name not in trusted


def match(model: ClassMap, trusted: Collection[str], task: ClassMap, *, asprs: bool) -> list[list[int]]:
    """For each class of the model, the task's classes that it may be, the likeliest first.

    They match by name, or else by a standard code: those from 64 up mean something else in each data set.
    An untrusted class that the task does not list counts as it is written: as code 1, or water as ground.

    Args:
        asprs: Whether the task's raw codes are ASPRS codes. Otherwise it is a published set, whose
            unclassified class takes whatever has no other.
    """

    def listing(codes: Iterable[int]) -> list[int]:
        listed = [entry.codes if asprs else (entry.asprs,) for entry in task]
        return list(dict.fromkeys(i for code in codes for i, own in enumerate(listed) if code in own))

    def candidates(entry: PointClass) -> list[int]:
        named = [i for i, name in enumerate(task.names) if name.casefold() == entry.name.casefold()]
        coded = listing(code for code in written_codes(entry, model) if code < OWN_CODES)
        rest = listing([UNCLASSIFIED]) if entry.name not in trusted or not asprs else []
        level = listing([GROUND]) if taken_for_ground(entry, trusted) else []
        return named or coded or level or rest

    return [candidates(entry) for entry in model]
