"""How a model travels: deltas as bytes, and snapshots as files at a path or an fsspec URL."""

import json
import os
from typing import Any, NamedTuple

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem
from safetensors import SafetensorError

from freshrank.events import FreshrankError
from freshrank.state.table import Arrays

FORMAT = 1
_HEADER, _SUFFIX, _LATEST = "header", ".safetensors", "latest"


class Delta(NamedTuple):
    """The rows that turn the model version `base` into `version`."""

    version: int
    base: int
    arrays: Arrays

    def encode(self) -> bytes:
        return _encode(self.arrays, version=self.version, base=self.base)

    @classmethod
    def decode(cls, data: bytes) -> "Delta":
        arrays, header = _decode(data, "a delta")
        return cls(header["version"], header["base"], arrays)


class Snapshot(NamedTuple):
    version: int
    shape: dict[str, Any]  # the settings that shape the weights
    position: dict[str, int]  # where each of the transport's logs stood
    arrays: Arrays


class Snapshots:
    """A folder of snapshots, named by version, and a pointer to the latest that a checkpoint covers."""

    def __init__(self, url: str) -> None:
        try:
            self._files, self._folder = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise FreshrankError(f"cannot use snapshots at {url}: {error}") from None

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
        try:
            arrays, header = _decode(self._files.cat_file(self._path(version)), self._path(version))
        except FileNotFoundError:
            raise FreshrankError(f"the snapshot {self._path(version)} is missing") from None
        return Snapshot(header["version"], header["shape"], header["position"], arrays)

    def write(self, snapshot: Snapshot) -> None:
        data = _encode(
            snapshot.arrays, version=snapshot.version, shape=snapshot.shape, position=snapshot.position
        )
        self._replace(self._path(snapshot.version), data)

    def announce(self, version: int, keep: int) -> None:
        """Point `latest` at a version. All but it and the `keep` − 1 before it are removed."""
        if self.latest() != version:
            self._replace(f"{self._folder}/{_LATEST}", str(version).encode())
        versions = self.versions()
        for unwanted in set(versions) - set([v for v in versions if v <= version][-keep:]):
            self._files.rm_file(self._path(unwanted))

    def _path(self, version: int) -> str:
        return f"{self._folder}/{version}{_SUFFIX}"

    def _replace(self, path: str, data: bytes) -> None:
        unfinished, local = f"{self._folder}/unfinished", isinstance(self._files, LocalFileSystem)
        try:
            self._files.makedirs(self._folder, exist_ok=True)
            with self._files.open(unfinished, "wb") as file:
                file.write(data)
                if local:
                    file.flush()
                    os.fsync(file.fileno())
            self._files.mv(unfinished, path)
            if local and os.name == "posix":
                _sync_folder(self._folder)
        except OSError as error:
            raise FreshrankError(f"cannot write {path}: {error}") from None


def _sync_folder(folder: str) -> None:
    """A power cut could otherwise undo a rename that a committed checkpoint relies on."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _encode(arrays: Arrays, **header: Any) -> bytes:
    text = json.dumps({"format": FORMAT, **header}).encode()
    return safetensors.numpy.save(arrays | {_HEADER: np.frombuffer(text, np.uint8)})


def _decode(data: bytes, what: str) -> tuple[Arrays, dict[str, Any]]:
    try:
        arrays = safetensors.numpy.load(data)
        header = json.loads(arrays.pop(_HEADER).tobytes())
    except (SafetensorError, KeyError) as error:
        raise FreshrankError(f"{what} is damaged: {error}") from None
    if header["format"] > FORMAT:
        raise FreshrankError(
            f"{what} has format {header['format']}, from a newer freshrank: upgrade to read it"
        )
    return arrays, header
