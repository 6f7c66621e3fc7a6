"""A folder on a local disk or behind an fsspec URL."""

import shutil
from contextlib import suppress
from pathlib import Path

import fsspec
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from fractalgen.generator.support.atomic import atomic_write, write_error
from fractalgen.generator.support.errors import FractalgenError


class Folder:
    """Reads and writes whole files by name. It holds nothing open, so any thread or process may use it."""

    def __init__(self, location: str | Path) -> None:
        self.shown = str(location)
        self.url = self.shown if "://" in self.shown else str(Path(location).expanduser().absolute())
        try:
            files, self._root = self._locate()
        except (ImportError, ValueError) as error:
            raise FractalgenError(f"cannot open {self}: {error}") from error
        self.local = Path(self._root) if isinstance(files, LocalFileSystem) else None
        if self.local:
            self.url = str(self.local)

    def __str__(self) -> str:
        return self.shown

    def show(self, name: str) -> str:
        """A file's path, as the user would write it."""
        return f"{self.shown.rstrip('/')}/{name}"

    def names(self) -> set[str]:
        """What lies directly in the folder; nothing if there is no such folder."""
        files = self._files()
        files.invalidate_cache()
        try:
            paths = {path.rstrip("/") for path in files.ls(self._root, detail=False)}
        except FileNotFoundError:
            return set()
        return {path.rpartition("/")[2] for path in paths - {self._root}}

    def read(self, name: str, start: int, stop: int) -> bytes:
        """A range of a file's bytes, or as much of it as there is."""
        try:
            return self._files().cat_file(f"{self._root}/{name}", start=start, end=stop)
        except OSError:
            if self.size(name) > start:
                raise
            return b""  # object stores refuse a range that begins past the end

    def size(self, name: str) -> int:
        files = self._files()
        files.invalidate_cache()
        return files.size(f"{self._root}/{name}")

    def write(self, name: str, content: bytes) -> None:
        """Put a file in place in one step: by renaming on a disk, and by one upload elsewhere."""
        if self.local:
            with atomic_write(self.local / name, scratch=self.local) as temporary:
                temporary.write_bytes(content)
            return
        files, path = self._files(), f"{self._root}/{name}"
        try:
            try:
                files.pipe_file(path, content)
            except FileNotFoundError:  # a store with real folders, such as SFTP, or a mistyped bucket
                top = path[: path.index("/", 1)]
                if not (isinstance(files, DirFileSystem) or files.exists(top)):  # makedirs creates buckets
                    raise FractalgenError(
                        f"there is no {top} for {self}; check the name, or create it"
                    ) from None
                files.makedirs(path.rpartition("/")[0], exist_ok=True)
                files.pipe_file(path, content)
        except OSError as error:
            raise write_error(self.show(name), error) from error

    def remove(self, name: str) -> None:
        """Delete a file or a tree, if it is there."""
        files, path = self._files(), f"{self._root}/{name}"
        with suppress(FileNotFoundError):
            if not files.isdir(path):
                files.rm_file(path)
            elif self.local:
                shutil.rmtree(path)
            else:
                files.rm(path, recursive=True)

    def free_bytes(self) -> float:
        """The free space on a local disk. It is unknown for other storage, and counts as infinite."""
        return shutil.disk_usage(self.local).free if self.local else float("inf")

    def _files(self) -> fsspec.AbstractFileSystem:
        return self._locate()[0]  # fsspec keeps one connection for each process

    def _locate(self) -> tuple[fsspec.AbstractFileSystem, str]:
        return fsspec.url_to_fs(self.url) if "://" in self.url else (LocalFileSystem(), self.url)
