"""Which of a task's classes each of a model's classes stands for."""

from collections.abc import Collection, Iterable

from fractalgen.generator.io.classes import GROUND, OWN_CODES, UNCLASSIFIED, WATER, ClassMap, PointClass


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
