"""The place where dataset versions are kept: a local folder, or any fsspec URL.

A version's name is a hash of its content, so builders that race can only write the same bytes under one name. A builder
clears away what others left unfinished. One that was still alive then meets FileNotFoundError, and starts again.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import orjson

from loop_pipeline.datasets.writers.manifest import Manifest, own_files
from loop_pipeline.datasets.writers.options import LINEAGE, MANIFEST
from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings

LATEST = "latest"
_VERSION = re.compile(r"[0-9a-f]{16}")
_UNFINISHED = ".unfinished-"


class Destination:
    """A folder of folders, each with a manifest: versions, or else shards. Making one touches nothing."""

    def __init__(self, settings: Settings, url: str | None = None, *, subfolder: str = "") -> None:
        given = settings.datasets_url and settings.datasets_url.get_secret_value()
        if given and settings.folder != settings.home:
            given = f"{given.rstrip('/')}/projects/{settings.project}"
        self.url = url or given or str(settings.folder / "datasets")
        self.id = content_id(self.url)  # the URL may hold a password
        self._settings, self._subfolder = settings, subfolder

    @cached_property
    def shards(self) -> "Destination":
        """Those that the versions of the `shards` layout are made of."""
        return Destination(self._settings, self.url, subfolder="/shards")

    @cached_property
    def cache(self) -> "Destination":
        """The shards from which this machine last joined whole files."""
        return Destination(self._settings, str(self._settings.folder / "dataset-shards"))

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        from fsspec import url_to_fs

        try:
            return url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise Outage(f"LOOP_DATASETS_URL cannot be used: {error}") from None

    @property
    def fs(self) -> Any:
        return self._opened[0]

    @property
    def root(self) -> str:
        return self._opened[1].rstrip("/") + self._subfolder

    @property
    def local(self) -> bool:
        return bool(getattr(self.fs, "local_file", False)) and "file" in self.fs.protocol

    @property
    def _local_root(self) -> Path:
        return Path(self.root) if self.local else self._settings.folder / "uploads"

    def manifest(self, name: str) -> Manifest | None:
        try:
            return orjson.loads(self.fs.cat_file(f"{self.root}/{name}/{MANIFEST}"))
        except FileNotFoundError:
            return None

    def whole(self, name: str) -> Manifest | None:
        """The manifest, if all its files are there."""
        manifest = self.manifest(name)
        if manifest and all(self.fs.exists(f"{self.root}/{name}/{file}") for file in own_files(manifest)):
            return manifest
        return None

    def find(self, name: str) -> Manifest:
        """By `latest`, a version's name, or enough of its start."""
        names = [name] if name == LATEST else [each for each in self.versions() if each.startswith(name.lower())]
        if len(names) > 1:
            raise InvalidInput(f"{len(names)} dataset versions start with {name!r}. Give more of the name.")
        if not (manifest := names and self.manifest(names[0])):
            raise InvalidInput(f"There is no dataset version {name!r}. See `loop datasets list`, or run `loop run`.")
        return manifest

    def folders(self, manifest: Manifest) -> list[str]:
        """Where a version's data is."""
        if "shards" in manifest:
            return [f"{self.shards.root}/{shard}" for shard in manifest["shards"]]
        return [f"{self.root}/{manifest['version']}"]

    def lines(self, folders: Iterable[str], file: str) -> Iterator[dict[str, Any]]:
        for folder in folders:
            with self.fs.open(f"{folder}/{file}") as lines:
                yield from map(orjson.loads, lines)

    def versions(self) -> list[str]:
        """Finished or not."""
        paths = self.fs.ls(self.root, detail=False) if self.fs.exists(self.root) else []
        return sorted(name for path in paths if _VERSION.fullmatch(name := path.rstrip("/").rpartition("/")[2]))

    @contextmanager
    def staging(self) -> Iterator[Path]:
        folder = self._scratch()
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, staged: Path, version: str) -> bool:
        """Make the staged files a version, unless it is there already. Says whether it is new."""
        if self.whole(version):
            return False
        if not self.local:
            for name in own_files(orjson.loads((staged / MANIFEST).read_bytes())):
                self.fs.makedirs(f"{self.root}/{version}/{name}".rpartition("/")[0], exist_ok=True)
                self.fs.put_file(str(staged / name), f"{self.root}/{version}/{name}")
            return True
        for path in [*staged.rglob("*"), staged]:
            _sync(path)
        target = self._local_root / version
        if target.exists() and not self.whole(version):  # somebody took files out of it
            self._discard(target)
        try:
            staged.rename(target)
        except OSError:
            if not self.whole(version):
                raise
            return False
        return True

    def point_latest(self, version: str) -> None:
        if not (manifest := self.whole(version)):
            raise FileNotFoundError(f"dataset version {version} is incomplete")
        if self.local:
            self._link(version)
        elif self.manifest(LATEST) != manifest:
            self._copy(version, own_files(manifest))

    def _link(self, version: str) -> None:
        latest, link = self._local_root / LATEST, self._scratch()
        if latest.is_symlink() and latest.readlink().name == version:
            return
        if latest.is_dir() and not latest.is_symlink():  # the folder was copied by a tool that follows links
            self._discard(latest)
        link.symlink_to(version, target_is_directory=True)
        link.replace(latest)
        _sync(self._local_root)

    def _copy(self, version: str, files: list[str]) -> None:
        """Object stores have no links. `latest` has no manifest while its files are a mix of two versions."""
        self.remove([LATEST])
        for name in files:
            source, target = f"{self.root}/{version}/{name}", f"{self.root}/{LATEST}/{name}"
            self.fs.makedirs(target.rpartition("/")[0], exist_ok=True)
            with self.fs.open(source, "rb") as reader, self.fs.open(target, "wb") as writer:  # not all can copy
                shutil.copyfileobj(reader, writer)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            if self.local:
                self._discard(self._local_root / name)
                continue
            for path in (f"{name}/{MANIFEST}", name):
                with suppress(FileNotFoundError):
                    self.fs.rm(f"{self.root}/{path}", recursive=True)

    def tidy(self) -> None:
        for path in list(self._local_root.glob(f"{_UNFINISHED}*")):
            self._discard(path)
        if not self.local:
            self.remove(name for name in self.versions() if not self.fs.exists(f"{self.root}/{name}/{MANIFEST}"))

    def _discard(self, path: Path) -> None:
        """Move it away first, so that a live builder cannot publish a folder that is half deleted."""
        with suppress(FileNotFoundError):
            moved = path.rename(self._scratch())
            if moved.is_symlink():
                moved.unlink()
            else:
                shutil.rmtree(moved, ignore_errors=True)

    def _scratch(self) -> Path:
        return self._local_root / f"{_UNFINISHED}{uuid4().hex}"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_versions(destination: Destination, names: list[str]) -> None:
    """With the shards that no other version has."""
    if (destination.manifest(LATEST) or {}).get("version") in names:
        destination.remove([LATEST])
    destination.remove(names)
    if shards := set(destination.shards.versions()):
        manifests = filter(None, map(destination.manifest, destination.versions()))
        destination.shards.remove(shards.difference(*(manifest.get("shards", ()) for manifest in manifests)))


def versions_holding(settings: Settings, trace_ids: Iterable[str], destination: Destination | None = None) -> list[str]:
    """The versions that hold any of these traces. Versions never change, so erasing a trace means deleting them."""
    place, wanted = destination or Destination(settings), set(trace_ids)

    @cache  # versions share shards
    def holds(folder: str) -> bool:
        with suppress(FileNotFoundError):
            rows = place.lines([folder], LINEAGE)
            return any(row["trace_id"] in wanted or row.get("paired_trace_id") in wanted for row in rows)
        return False

    names = place.versions() if wanted else []
    return [name for name in names if any(map(holds, place.folders((place.manifest(name) or {}) | {"version": name})))]
