"""Which of a task's classes each of a model's classes stands for."""

from collections.abc import Collection

from fractalgen.generator.io.classes import (
    HIGH_NOISE,
    HIGH_VEGETATION,
    LOW_NOISE,
    LOW_VEGETATION,
    MEDIUM_VEGETATION,
    UNCLASSIFIED,
    ClassMap,
    PointClass,
)

_WRITTEN_AS = {
    HIGH_VEGETATION: (HIGH_VEGETATION, MEDIUM_VEGETATION, LOW_VEGETATION),
    LOW_NOISE: (LOW_NOISE, HIGH_NOISE),
}


def written_codes(entry: PointClass) -> tuple[int, ...]:
    """The ASPRS codes that ``predict`` writes for a class, the usual one first."""
    return _WRITTEN_AS.get(entry.asprs, (entry.asprs,))


def match(model: ClassMap, trusted: Collection[str], task: ClassMap, *, asprs: bool) -> list[list[int]]:
    """For each class of the model, the task's classes that it may be, the likeliest first.

    They match by name, or else by the code that is written. An untrusted class that the task does not list
    counts as code 1, as it is written.

    Args:
        asprs: Whether the task's raw codes are ASPRS codes. Otherwise it is a published set, whose
            unclassified class takes whatever has no other.
    """

    def listing(codes: tuple[int, ...]) -> list[int]:
        found = (
            i
            for code in codes
            for i, entry in enumerate(task)
            if code in (entry.codes if asprs else (entry.asprs,))
        )
        return list(dict.fromkeys(found))

    def candidates(entry: PointClass) -> list[int]:
        named = [i for i, name in enumerate(task.names) if name.casefold() == entry.name.casefold()]
        rest = listing((UNCLASSIFIED,)) if entry.name not in trusted or not asprs else []
        return named or listing(written_codes(entry)) or rest

    return [candidates(entry) for entry in model]
