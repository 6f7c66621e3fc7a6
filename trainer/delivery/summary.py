"""What ``predict`` did."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fractalgen.trainer.inference.output_codes import OutputCodes

_ASPRS_NAMES = {
    **{0: "never classified", 1: "unclassified", 2: "ground", 3: "low vegetation", 4: "medium vegetation"},
    **{5: "high vegetation", 6: "building", 7: "low noise", 8: "key point", 9: "water", 10: "rail"},
    **{11: "road surface", 12: "overlap", 13: "wire guard", 14: "wire", 15: "transmission tower"},
    **{16: "wire connector", 17: "bridge deck", 18: "high noise"},
}


@dataclass(kw_only=True)
class Report:
    """The outcome of a batch.

    Attributes:
        names: Of the class codes.
        counts: Points by class code, over the files written and those skipped.
        written, skipped: Classified copies that were made, and that were already finished.
        failures: One line for each file that has no copy.
    """

    names: Mapping[int, str]
    counts: Counter[int] = field(default_factory=Counter)
    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        total = self.counts.total()
        lines = [f"skipped {path}: already finished" for path in self.skipped]
        for code, count in sorted(self.counts.items()):
            lines.append(f"{code:>3}  {self.names.get(code, ''):<20}{count:>15,}  {count / total:6.1%}")
        tally = f"{len(self.written):,} written, {len(self.skipped):,} skipped, {len(self.failures):,} failed"
        return "\n".join([*lines, f"{total:,} points; files: {tally}"])


def code_names(output_codes: OutputCodes) -> dict[int, str]:
    """The model's name for a code that one class alone is written as, and else the standard's."""
    owners = Counter(output_codes.written.values())
    own = {codes[0]: name for name, codes in output_codes.written.items() if len(codes) == owners[codes] == 1}
    return _ASPRS_NAMES | own | {1: _ASPRS_NAMES[1]}
