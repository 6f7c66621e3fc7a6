"""The classes that are scored, and the class that each written code counts as."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED, NOISE, OWN_CODES, UNCLASSIFIED, ClassMap, PointClass
from fractalgen.trainer.inference.class_mapping import usual_codes
from fractalgen.trainer.inference.output_codes import OutputCodes

if TYPE_CHECKING:  # a report reads this module, and should not wait for torch
    from fractalgen.trainer.weights.format import Weights

FILE_DATASETS = ("las", "demo")
"""The data sets that are a folder of files with ASPRS codes, as ``predict`` takes and writes them."""


def default_classes(weights: "Weights", output_codes: OutputCodes) -> str:
    """The map that a model was fine-tuned on a user's files with, or else that of the codes it writes."""
    if weights.provenance.get("data", {}).get("dataset") in FILE_DATASETS:
        return weights.provenance["classes"]
    names: dict[tuple[int, ...], str] = {}
    for name in output_codes.named:
        names.setdefault(output_codes.written[name], name)
    if (UNCLASSIFIED,) in output_codes.written.values():
        names[(UNCLASSIFIED,)] = "unclassified"
    listed = {name: ",".join(map(str, codes[::-1])) for codes, name in names.items() if codes != NOISE}
    return " ".join(f"{name}={codes}" for name, codes in listed.items())


def one_code_each(classes: ClassMap) -> OutputCodes:
    """Output codes that keep every class apart. A recipe needs them, since ASPRS lacks its classes."""
    numbered = (PointClass(name=name, codes=(), asprs=OWN_CODES + i) for i, name in enumerate(classes.names))
    return OutputCodes.of(ClassMap(tuple(numbered)), classes.names)


def class_of_code(
    task: ClassMap, output_codes: OutputCodes | None = None, *, asprs: bool = True
) -> NDArray[np.int32]:
    """For each of the 65,536 codes that may be written, the index of its class in a task, or ``IGNORED``.

    A code counts as the class that lists it. An unlisted 3 or 4 counts as the class that stands for all
    vegetation. Where a model and a task number a class of one name differently, the name decides.

    Args:
        asprs: Whether the task's raw codes are ASPRS codes. Otherwise only standard codes mean the same in
            the task and the model, and the task's unclassified class takes whatever has no other.
    """
    table = np.full(2**16, IGNORED, np.int32)
    for index, codes in enumerate(usual_codes(task).values()):
        table[[code for code in codes if asprs or code < OWN_CODES]] = index
    if asprs:
        for index, entry in enumerate(task):
            table[list(entry.codes)] = index
    else:
        table[table == IGNORED] = table[UNCLASSIFIED]
    if output_codes:
        indices = {name.casefold(): index for index, name in enumerate(task.names)}
        by_name = [
            (list(output_codes.written[name]), indices[name.casefold()])
            for name in output_codes.named
            if name.casefold() in indices and output_codes.written[name] != (UNCLASSIFIED,)
        ]
        renumbered = [(codes, index) for codes, index in by_name if index not in table[codes]]
        table[np.isin(table, [index for _, index in renumbered])] = IGNORED
        for written, index in renumbered:
            table[written] = index
    return table
