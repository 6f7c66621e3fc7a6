"""What a survey's labels say about a model's classes. Each label is the set of classes that it allows."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from fractalgen.generator.io.classes import GROUND, OWN_CODES, UNCLASSIFIED, VEGETATION, ClassMap, PointClass
from fractalgen.generator.io.labels import NOT_LABELS

FEWEST_POINTS = 25
"""A code on fewer points is a stray, and does not show that the survey uses its class."""


def meanings(entry: PointClass, model: ClassMap) -> tuple[int, ...]:
    """The codes that mean one of a model's classes in a user's file, the usual one first.

    A private code does so only if the model learnt it from such files.
    """
    own = entry.codes if entry.codes[:1] == (entry.asprs,) else ()
    standard = [code for code in (entry.asprs, *model.written(entry)) if code < OWN_CODES]
    return tuple(dict.fromkeys([*own, *standard]))


def default_map(model: ClassMap, present: Collection[int]) -> ClassMap:
    """The model's classes that some codes are present for, with those codes. The rest are ignored."""
    entries, taken = [], set(NOT_LABELS)
    for entry in sorted(model, key=lambda entry: entry.asprs == UNCLASSIFIED):
        codes = tuple(code for code in meanings(entry, model) if code not in taken)
        if set(codes) & set(present):
            name = "unclassified" if codes == (UNCLASSIFIED,) else entry.name
            entries.append(PointClass(name=name, codes=codes, asprs=codes[0]))
            taken |= set(codes)
    return ClassMap(tuple(entries))


@dataclass(frozen=True, kw_only=True)
class LabelSets:
    """A class map, read as statements about a model's classes.

    Attributes:
        labels: The map.
        classes: Those of the tuned model: the initial ones, with the map's codes, then any new ones.
        allowed: For each label, the indices of the ``classes`` that a point with it may be.
        new: The indices of the classes that the map adds.
        taught: The names of the classes that some label in use singles out.
        scored: The map that held-out points are scored on.
    """

    labels: ClassMap
    classes: ClassMap
    allowed: tuple[frozenset[int], ...]
    new: range
    taught: tuple[str, ...]
    scored: ClassMap

    @classmethod
    def of(cls, model: ClassMap, labels: ClassMap, counts: Mapping[int, int]) -> Self:
        """``counts`` gives the training points of each code."""
        used = {code for code, points in counts.items() if points >= FEWEST_POINTS}
        owners = [_owner(entry, model, labels) for entry in model]
        allowed = [{i for i, owner in enumerate(owners) if owner == label} for label in labels]
        classes = _recoded(model, labels, owners)
        unused = [i for i, entry in enumerate(model) if _is_unused(entry, model, owners[i], used)]
        scored = list(labels)
        for place, label in enumerate(labels):
            if set(label.codes) <= set(VEGETATION):
                allowed[place] |= {i for i, entry in enumerate(model) if label.asprs in model.written(entry)}
            if UNCLASSIFIED in label.codes:
                allowed[place] |= set(unused)
                listed = {code for other in labels for code in other.codes}
                spare = (code for i in unused for code in model.written(model.classes[i]))
                extra = sorted(set(spare) - listed - counts.keys() - NOT_LABELS.keys())
                scored[place] = replace(label, codes=(*label.codes, *extra))
            elif not allowed[place]:
                allowed[place] = {len(classes)}
                classes.append(label)
        taught = (
            classes[min(own)].name
            for label, own in zip(labels, allowed, strict=True)
            if len(own) == 1 and used & set(label.codes)
        )
        return cls(
            labels=labels,
            classes=ClassMap(tuple(classes)),
            allowed=tuple(map(frozenset, allowed)),
            new=range(len(model), len(classes)),
            taught=tuple(dict.fromkeys(taught)),
            scored=ClassMap(tuple(scored)),
        )

    @property
    def unclassified(self) -> int | None:
        """The index of the label that lists code 1."""
        return next((i for i, label in enumerate(self.labels) if UNCLASSIFIED in label.codes), None)

    def with_unlisted(self, present: Collection[int]) -> Self:
        """With one more label, for the codes of the model's classes that the map leaves out.

        It allows all the initial classes, so those points hold the model as firmly as labels do.
        """
        known = {code for entry in self.classes for code in meanings(entry, self.classes)} - NOT_LABELS.keys()
        codes = tuple(sorted(known.intersection(present) - {c for label in self.labels for c in label.codes}))
        if not codes:
            return self
        labels = ClassMap((*self.labels, PointClass(name="left out", codes=codes, asprs=codes[0])))
        return replace(self, labels=labels, allowed=(*self.allowed, frozenset(range(self.new.start))))

    def widened(self, classes: Iterable[int]) -> Self:
        """With code 1 allowing these classes too. It then marks no error, so it is not scored."""
        label = self.unclassified
        allowed = (own | set(classes) if i == label else own for i, own in enumerate(self.allowed))
        scored = (entry for i, entry in enumerate(self.scored) if i != label)
        return replace(self, allowed=tuple(allowed), scored=ClassMap(tuple(scored)))


def _owner(entry: PointClass, model: ClassMap, labels: ClassMap) -> PointClass | None:
    """The label that has a model class's name, or else its usual code."""
    named = (label for label in labels if label.name.casefold() == entry.name.casefold())
    coded = (label for label in labels if set(meanings(entry, model)[:1]) & set(label.codes))
    return next(named, None) or next(coded, None)


def _is_unused(entry: PointClass, model: ClassMap, owner: PointClass | None, used: set[int]) -> bool:
    """Whether the survey has no code for a class, and so leaves it in 1."""
    return not used & {*meanings(entry, model), *(owner.codes if owner else ())} - {UNCLASSIFIED}


def _recoded(model: ClassMap, labels: ClassMap, owners: list[PointClass | None]) -> list[PointClass]:
    """The model's classes, each written as its label's first code.

    A label that is written as 1 only leaves its classes undecided, and they keep their own codes.
    """
    classes, taken = [], {code for label in labels for code in label.codes}
    given: set[PointClass] = set()
    for entry, owner in zip(model, owners, strict=True):
        named = owner is not None and owner.name.casefold() == entry.name.casefold()
        if (
            owner
            and (named or owner.asprs != UNCLASSIFIED)
            and not {entry.asprs, *owner.codes} <= {*VEGETATION}
        ):
            classes.append(replace(entry, asprs=owner.asprs, codes=() if owner in given else owner.codes))
            given.add(owner)
        else:
            own = entry.codes[:1] == (entry.asprs,) and not taken & set(entry.codes)
            classes.append(replace(entry, codes=entry.codes if own else ()))
    return classes


def numbered_as_asprs(classes: ClassMap) -> bool:
    """Whether a map's ground, if it has one, is written as 2. If not, it has a numbering of its own."""
    return all(entry.asprs == GROUND for entry in classes if entry.name.casefold() == "ground")
