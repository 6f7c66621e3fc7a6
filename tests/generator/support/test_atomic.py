import os

import pytest

from fractalgen.generator.support.atomic import atomic_write
from fractalgen.generator.support.errors import FractalgenError


def test_the_content_is_flushed_before_it_gets_its_name(tmp_path, monkeypatch):
    path, flushed = tmp_path / "new" / "a.laz", []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, path.exists())))
    with atomic_write(path) as temporary:
        assert temporary.suffix == ".laz"
        temporary.write_text("points")
    assert flushed == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", [OSError, FractalgenError])
def test_a_failure_keeps_the_old_file_and_names_it(tmp_path, kind):
    (path := tmp_path / "a.laz").write_text("old")

    def write():
        with atomic_write(path) as temporary:
            temporary.write_text("half")
            raise kind(f"{temporary} failed")

    with pytest.raises(FractalgenError, match=r"a\.laz"):
        write()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
