"""How a model travels: deltas as bytes, and snapshots as files at a path or an fsspec URL."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem
from safetensors import SafetensorError, safe_open

from freshrank.events import FreshrankError
from freshrank.state.table import Arrays

FORMAT = 2
_HEADER, _SUFFIX, _LATEST = "header", ".safetensors", "latest"


class Delta(NamedTuple):
    """The rows that turn the model version `base` into `version`."""

    version: int
    base: int
    arrays: Arrays

    def encode(self) -> bytes:
        return safetensors.numpy.save(self.arrays | _header(version=self.version, base=self.base))

    @classmethod
    def decode(cls, data: bytes) -> "Delta":
        with _reading("a delta"):
            arrays = safetensors.numpy.load(data)
            header = _checked(arrays.pop(_HEADER), "a delta")
        return cls(header["version"], header["base"], arrays)


class Snapshot(NamedTuple):
    version: int
    shape: dict[str, Any]  # the settings' `layout`
    position: dict[str, int]  # where each of the transport's logs stood
    arrays: Mapping[str, np.ndarray]


class _Stored(Mapping[str, np.ndarray]):
    """Reads each array when it is asked for, so that a model is never in memory twice.

    The file stays open, so it may be pruned meanwhile.
    """

    def __init__(self, file: Any, paths: list[str]) -> None:
        self._file, self._paths = file, paths

    def __getitem__(self, path: str) -> np.ndarray:
        if path not in self._paths:
            raise KeyError(path)
        with _reading(f"a snapshot's {path}"):
            return self._file.get_tensor(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


class Snapshots:
    """A folder of snapshots, named by version, and a pointer to the latest that a checkpoint covers."""

    def __init__(self, url: str) -> None:
        try:
            self._files, self._folder = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            # The URL is left out, since it may hold a secret.
            raise FreshrankError(f"cannot use the snapshots setting: {error}") from None
        self._is_local = isinstance(self._files, LocalFileSystem)

    def versions(self) -> list[int]:
        """Oldest first."""
        self._files.invalidate_cache()
        paths = self._files.ls(self._folder, detail=False) if self._files.exists(self._folder) else []
        names = (path.rsplit("/", 1)[-1].removesuffix(_SUFFIX) for path in paths if path.endswith(_SUFFIX))
        return sorted(int(name) for name in names if name.isdecimal())

    def latest(self) -> int | None:
        self._files.invalidate_cache()
        try:
            return int(self._files.cat_file(f"{self._folder}/{_LATEST}"))
        except FileNotFoundError:
            return None

    def read(self, version: int) -> Snapshot:
        path = self._path(version)
        try:
            with _reading(path), self._fetched(path) as local:
                file = safe_open(local, "np", backend="pread")
                header = _checked(file.get_tensor(_HEADER), path)
        except FileNotFoundError:
            raise FreshrankError(f"the snapshot {path} is missing") from None
        paths = [one for one in file.keys() if one != _HEADER]  # noqa: SIM118 (it is no mapping)
        return Snapshot(header["version"], header["shape"], header["position"], _Stored(file, paths))

    def write(self, snapshot: Snapshot) -> None:
        header = _header(version=snapshot.version, shape=snapshot.shape, position=snapshot.position)
        arrays = {**snapshot.arrays, **header}
        self._replace(self._path(snapshot.version), lambda path: safetensors.numpy.save_file(arrays, path))

    def announce(self, version: int, keep: int) -> None:
        """Point `latest` at a version. All but it and the `keep` − 1 before it are removed."""
        if self.latest() != version:
            self._replace(f"{self._folder}/{_LATEST}", lambda path: path.write_text(str(version)))
        versions = self.versions()
        for unwanted in set(versions) - set([v for v in versions if v <= version][-keep:]):
            self._files.rm_file(self._path(unwanted))

    def remove(self) -> None:
        self._files.invalidate_cache()
        if self._files.exists(self._folder):
            self._files.rm(self._folder, recursive=True)

    def _path(self, version: int) -> str:
        return f"{self._folder}/{version}{_SUFFIX}"

    @contextmanager
    def _fetched(self, path: str) -> Iterator[str]:
        if self._is_local:
            yield path
            return
        with tempfile.TemporaryDirectory(prefix="freshrank-") as folder:
            self._files.get_file(path, local := f"{folder}/snapshot")
            yield local

    def _replace(self, path: str, write: Callable[[Path], object]) -> None:
        """The file appears whole or not at all. What an earlier attempt left behind goes."""
        unfinished = f"{self._folder}/unfinished"
        try:
            self._files.makedirs(self._folder, exist_ok=True)
            if self._is_local:
                _write_durably(Path(unfinished), Path(path), write)
                return
            with tempfile.TemporaryDirectory(prefix="freshrank-") as folder:
                write(local := Path(folder, "snapshot"))
                self._files.put_file(str(local), unfinished)
            self._files.mv(unfinished, path)
        except (OSError, SafetensorError) as error:
            raise FreshrankError(f"cannot write {path}: {error}") from None


def _write_durably(staging: Path, path: Path, write: Callable[[Path], object]) -> None:
    """`staging` is a folder, since safetensors writes through a temporary file that a crash would leave."""
    _remove(staging)
    try:
        staging.mkdir()
        write(file := staging / path.name)
        file.chmod(staging.stat().st_mode & 0o666)  # as the umask has it: workers may run as another user
        sync_path(file)
        file.replace(path)
        if os.name == "posix":
            sync_path(path.parent)  # or a power cut could undo a rename that a committed checkpoint relies on
    finally:
        _remove(staging)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _header(**facts: Any) -> Arrays:
    return {_HEADER: np.frombuffer(json.dumps({"format": FORMAT, **facts}).encode(), np.uint8)}


def _checked(stored: np.ndarray, what: str) -> dict[str, Any]:
    header = json.loads(stored.tobytes())
    if header["format"] > FORMAT:
        raise FreshrankError(
            f"{what} has format {header['format']}, from a newer freshrank: upgrade to read it"
        )
    return header


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, ValueError) as error:
        raise FreshrankError(f"{what} is damaged: {error}") from None
