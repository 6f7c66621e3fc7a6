import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder


class Strict(MemoryFileSystem):
    """Like SFTP, it writes only into folders that exist. Like S3, ``makedirs`` would create a bucket."""

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("strict://"))

    def pipe_file(self, path, value, **options):
        self.info(path.rpartition("/")[0])
        super().pipe_file(path, value, **options)


def test_folders_are_created_inside_a_bucket_and_a_bucket_never_is(tmp_path):
    fsspec.register_implementation("strict", Strict, clobber=True)
    folder = Folder(f"strict://{tmp_path.name}/new/shards")
    with pytest.raises(FractalgenError, match=f"there is no /{tmp_path.name} for"):
        folder.write("a", b"content")
    assert not Strict().exists(tmp_path.name)
    Strict().mkdir(tmp_path.name)
    folder.write("a", b"content")
    assert folder.read("a", 0, 7) == b"content"
