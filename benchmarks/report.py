"""``report`` on a folder of classified LAZ tiles, beside decoding them and doing nothing else.

python benchmarks/report.py TILES
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from fractalgen.generator.io.formats.files import point_files
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.trainer import report


def core_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path)
    tiles = parser.parse_args().tiles
    files = [LasFile(path) for path in point_files(tiles)]
    millions = sum(file.count for file in files) / 1e6
    with tempfile.TemporaryDirectory() as folder:
        report(files[0].path, Path(folder, "warm"))  # compiles the kernels and imports the libraries
        for name, work in {
            "decoding alone": lambda: sum(len(part) for file in files for part in file.records()),
            "report": lambda: report(tiles, Path(folder, "out")),
            "report again": lambda: report(tiles, Path(folder, "out")),
        }.items():
            print(f"{name:<16}{core_seconds(work) / millions:6.3f} core-seconds a million points")
        print(f"report.html     {Path(folder, 'out/report.html').stat().st_size / 1e6:6.1f} MB")
    print(f"peak memory     {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:6.2f} GB")


if __name__ == "__main__":
    main()
