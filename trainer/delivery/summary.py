"""What ``predict`` did."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fractalgen.generator.io.classes import ASPRS_NAMES, UNCLASSIFIED, asprs_name
from fractalgen.trainer.delivery.output_folder import CompletionRecord
from fractalgen.trainer.inference.output_codes import OutputCodes


@dataclass(kw_only=True)
class Report:
    """The result of a batch.

    Attributes:
        names: The name of each class code.
        counts: The number of points by class code, over the files written and those skipped.
        kept: The number of those points that kept their input class, by the reason.
        written, skipped: Classified copies that were made, and that were already finished.
        mosaics: The VRT files of the rasters.
        failures: One line for each file that has no copy, and each mosaic that could not be written.
    """

    names: Mapping[int, str]
    counts: Counter[int] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    mosaics: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, record: CompletionRecord) -> None:
        self.counts.update(record.counts)
        self.kept.update(record.kept)

    def __str__(self) -> str:
        total = self.counts.total()
        lines = [f"skipped {path}: already finished" for path in self.skipped]
        for code, count in sorted(self.counts.items()):
            lines.append(f"{code:>3}  {self.names.get(code, ''):<20}{count:>15,}  {count / total:6.1%}")
        if self.kept:
            lines.append(f"{self.kept.total():,} points kept their input class; --keep none classifies them:")
            lines += [f"{count:>15,}  {reason}" for reason, count in self.kept.most_common()]
        lines += [f"mosaic: {path}" for path in self.mosaics]
        tally = f"{len(self.written):,} written, {len(self.skipped):,} skipped, {len(self.failures):,} failed"
        return "\n".join([*lines, f"{total:,} points; files: {tally}"])


def code_names(output_codes: OutputCodes) -> dict[int, str]:
    """The model's name for a code that one class alone is written as, and else the standard's."""
    owners = Counter(output_codes.written.values())
    own = {codes[0]: name for name, codes in output_codes.written.items() if len(codes) == owners[codes] == 1}
    if output_codes.ground != UNCLASSIFIED:
        own.pop(UNCLASSIFIED, None)
    return {code: asprs_name(code) for code in ASPRS_NAMES} | own
