import pytest

from fractalgen.generator.support import lock
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder


@pytest.fixture(autouse=True)
def quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.1)


@pytest.mark.parametrize("prefix", ["", "memory://"])
def test_a_folder_has_one_writer_at_a_time(tmp_path, prefix):
    location = prefix + tmp_path.as_posix()
    with (
        lock.locked(Folder(location)),
        pytest.raises(FractalgenError, match="another process is writing"),
        lock.locked(Folder(location + "/")),
    ):
        pass
    with lock.locked(Folder(location)):
        assert Folder(location).names() == {lock.LOCK}


def test_the_lease_of_a_dead_writer_is_taken_over(tmp_path):
    folder = Folder(f"memory://{tmp_path.as_posix()}")
    folder.write(lock.LOCK, b"dead")
    with lock.locked(folder):
        assert folder.read(lock.LOCK, 0, 100) != b"dead"
    assert folder.names() == set()
