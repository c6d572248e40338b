"""A backup is one zip file: `tables/NAME.native` in ClickHouse's own format, `home/PATH`, and `manifest.json`."""

import logging
import os
import shutil
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote, unquote_to_bytes
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel, ValidationError, field_validator

from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import file_checksum
from loop_pipeline.settings import Settings
from loop_pipeline.store.backup import home, transfer
from loop_pipeline.store.backup.transfer import Contents, ErasedMeanwhile, TableContents
from loop_pipeline.store.client import Store
from loop_pipeline.store.embedded.engine import Engine
from loop_pipeline.store.projects import create_project

logger = logging.getLogger(__name__)

_MANIFEST, _SETTINGS, _SETTINGS_ASIDE = "manifest.json", "loop.toml", "loop.restored.toml"
_TRIES = 3


class HomeFile(BaseModel):
    path: str
    """Within the home. Like `link` it is percent-encoded, since a file's name need not be text."""
    link: str = ""
    mode: int
    modified_ns: int

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        decoded = PurePosixPath(_decoded(path))
        if decoded.is_absolute() or ".." in decoded.parts or not decoded.parts:
            raise ValueError("a file lies outside the home")
        return path


class Manifest(BaseModel):
    format: Literal[1]
    store: Contents
    files: list[HomeFile]


@dataclass(frozen=True)
class Backup:
    file: Path
    bytes: int
    taken_at: datetime
    rows: dict[str, int]
    files: int
    notes: list[str]


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    rows: dict[str, int]
    expired: dict[str, int]
    files: int
    notes: list[str]


def back_up(settings: Settings, path: Path) -> Backup:
    path = path.expanduser().resolve()
    if path.exists():
        raise InvalidInput(f"{path} exists, and a backup replaces nothing. Name a new file.")
    if path.is_relative_to(settings.home):
        raise InvalidInput(f"{path} is inside the home, and would be lost with it. Name a file elsewhere.")
    if not settings.clickhouse_url and not Engine(settings.home).folder.exists():
        raise InvalidInput(f"There is no store in {settings.folder}. Check LOOP_HOME and LOOP_CLICKHOUSE_URL.")
    manifest = _write_until_nothing_is_erased(Store(settings), path)
    links = [settings.folder / _decoded(file.path) for file in manifest.files if file.link]
    outside = [link for link in links if not link.resolve().is_relative_to(settings.folder)]
    notes = [f"{link} is a link out of the home. What it leads to is not in the backup." for link in outside]
    if settings.datasets_url:
        notes.append("The datasets at LOOP_DATASETS_URL are not in the backup.")
    return Backup(path, path.stat().st_size, manifest.store.taken_at, manifest.store.rows, len(manifest.files), notes)


def _write_until_nothing_is_erased(store: Store, path: Path) -> Manifest:
    for _ in range(_TRIES - 1):
        try:
            return _write(store, path)
        except ErasedMeanwhile as error:
            logger.warning("%s Starting again.", error)
    return _write(store, path)


def _write(store: Store, path: Path) -> Manifest:
    contents = transfer.describe(store)
    with home.whole_or_absent(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        files = [*_add_files(archive, store.settings.folder, before_tables=True)]
        for table in contents.tables:
            with archive.open(_member(table), "w", force_zip64=True) as member:
                member.writelines(transfer.read_table(store, table))
        files += _add_files(archive, store.settings.folder, before_tables=False)
        transfer.confirm_nothing_erased(store, contents)
        manifest = Manifest(format=1, store=contents, files=files)
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def _add_files(archive: ZipFile, folder: Path, *, before_tables: bool) -> Iterator[HomeFile]:
    for path in home.home_files(folder, before_tables=before_tables):
        with suppress(FileNotFoundError):  # it has turned into rows, or was deleted
            name, status = _encoded(path.relative_to(folder)), path.lstat()
            link = _encoded(path.readlink()) if path.is_symlink() else ""
            if not link:
                with home.opened(path) as content, archive.open(f"home/{name}", "w", force_zip64=True) as member:
                    shutil.copyfileobj(content, member)
            yield HomeFile(path=name, link=link, mode=status.st_mode, modified_ns=status.st_mtime_ns)


def restore(settings: Settings, path: Path, *, with_files: bool = True) -> Restored:
    """Into an empty store. All is checked before anything is written, and a restore that was cut short can be rerun."""
    with _checked(path) as (archive, manifest):
        places = {file.path: settings.folder / _decoded(file.path) for file in manifest.files if with_files}
        notes = []
        if _SETTINGS in places and _would_change_settings(archive, settings):
            places[_SETTINGS] = settings.folder / _SETTINGS_ASIDE
            notes.append(f"The backup's {_SETTINGS} is not in force. It is in {places[_SETTINGS]}: take what you need.")
        missing = [file for file in manifest.files if with_files and not _is_there(archive, file, places[file.path])]
        if in_the_way := [str(places[file.path]) for file in missing if os.path.lexists(places[file.path])]:
            raise InvalidInput(
                f"{len(in_the_way)} files would be overwritten, among them {in_the_way[0]}. "
                "Use a new LOOP_HOME, or keep the home's files with --no-files."
            )
        create_project(settings)
        with transfer.loading(Store(settings), manifest.store, partial(_rows, archive)) as loaded:
            for file in sorted(missing, key=lambda file: bool(file.link)):  # so that nothing is written through a link
                _extract(archive, file, places[file.path], settings.folder)
    return Restored(manifest.store.taken_at, loaded.rows, loaded.expired, len(places), notes + loaded.notes)


@contextmanager
def _checked(path: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    try:
        archive = ZipFile(path.expanduser())
        manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        needed = [*map(_member, manifest.store.tables), *(f"home/{f.path}" for f in manifest.files if not f.link)]
        if archive.testzip() or not set(needed) <= set(archive.namelist()):
            raise BadZipFile
    except (BadZipFile, KeyError, ValidationError, zlib.error, EOFError):
        raise InvalidInput(f"{path} is damaged, or is no file that `loop backup` of this release can read.") from None
    with archive:
        yield archive, manifest


def _would_change_settings(archive: ZipFile, settings: Settings) -> bool:
    """The home has settings of its own, or the backup's would lead away from the store that is being filled."""
    own = settings.folder / _SETTINGS
    if f"home/{_SETTINGS}" not in archive.namelist():  # it was a link, whose end may say anything
        return True
    saved = archive.read(f"home/{_SETTINGS}")
    if own.exists():
        return own.read_bytes() != saved
    target = settings.clickhouse_url and settings.clickhouse_url.get_secret_value()
    return tomllib.loads(saved.decode("utf-8-sig")).get("clickhouse_url", target) != target


def _is_there(archive: ZipFile, file: HomeFile, place: Path) -> bool:
    if file.link:
        return place.is_symlink() and _encoded(place.readlink()) == file.link
    saved = archive.getinfo(f"home/{file.path}")
    return place.is_file() and place.stat().st_size == saved.file_size and file_checksum(place) == saved.CRC


def _extract(archive: ZipFile, file: HomeFile, place: Path, folder: Path) -> None:
    if not file.link:
        with archive.open(f"home/{file.path}") as content:
            home.put_back(place, content, file.mode, file.modified_ns)
    elif place.parent.resolve().is_relative_to(folder):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(_decoded(file.link))
    else:
        raise InvalidInput(f"The link {place} would lie outside the home. Use a new LOOP_HOME, or --no-files.")


def _rows(archive: ZipFile, table: TableContents) -> Iterator[bytes]:
    logger.info("Loading %s", table.name)
    with archive.open(_member(table)) as member:
        yield from iter(partial(member.read, 1 << 20), b"")


def _member(table: TableContents) -> str:
    return f"tables/{table.name}.native"


def _encoded(path: Path) -> str:
    return quote(os.fsencode(path), safe="/ ")


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
