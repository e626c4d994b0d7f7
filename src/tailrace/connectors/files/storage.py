"""Every access to the file system. Changes are durable when a call returns, and failures are `TailraceError`s."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader, BufferedWriter, FileIO
from pathlib import Path
from typing import Any, BinaryIO

from tailrace.model.errors import Problem, TailraceError, TransientError

_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_PASSING = (errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ETIMEDOUT)
_LONGEST_NAME_BYTES = 255
_MAKE_WRITABLE = "Give this user write access there, or choose another target."


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    modified: int


def canonical(path: Path) -> str:
    return os.path.realpath(path)


def is_folder(path: Path) -> bool:
    with _reading(path):
        return path.is_dir()


def file_at(path: Path) -> File | None:
    with _reading(path):
        if not path.is_file():
            return None
        status = path.stat()
    return File(path, status.st_size, status.st_mtime_ns)


def children(folder: Path) -> list[Path]:
    with _reading(folder):
        return sorted(folder.iterdir()) if folder.is_dir() else []


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    with _reading(path), path.open("rb") as stream:
        yield stream


class _Output(FileIO):
    """Names its own failures, so that they are not confused with those of whatever supplies the data."""

    def write(self, data: Any) -> int:
        with _writing(Path(str(self.name))):
            return super().write(data)


@contextmanager
def created(path: Path) -> Iterator[BinaryIO]:
    """A new file in a folder that exists. A failure removes it."""
    with _writing(path):
        output = _Output(path, "x")
    try:
        stream = BufferedWriter(output)
        yield stream
        stream.flush()
        with _writing(path):
            os.fsync(output.fileno())
            output.close()
            _sync(path.parent)
    except BaseException:
        with suppress(OSError):
            output.close()
        with suppress(OSError):
            path.unlink()
        raise


def make_folder(path: Path) -> None:
    if not is_folder(path):
        make_folder(path.parent)
        with _writing(path):
            path.mkdir(exist_ok=True)
            _sync(path.parent)


def move(source: Path, target: Path) -> None:
    """Atomic. It replaces a file at `target`."""
    with _writing(target):
        source.replace(target)
        _sync(target.parent)


def remove(path: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    with _writing(path), suppress(FileNotFoundError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
        _sync(path.parent)


def write_problems(folder: Path) -> Iterator[Problem]:
    """Why files could not be created in a folder, which need not exist yet. Writes nothing."""
    if any(len(os.fsencode(name)) > _LONGEST_NAME_BYTES for name in folder.parts):
        yield Problem("files.long-name", f"{folder} is too long a name for a folder.", "Use a shorter name.")
        return
    existing = _nearest_existing(folder)
    if not existing.is_dir():
        yield Problem("files.unwritable", f"{existing} is a file, where a folder is needed.", "Choose another target.")
    elif not os.access(existing, os.W_OK | os.X_OK):
        yield Problem("files.unwritable", f"The folder {existing} is not writable.", _MAKE_WRITABLE)


def ignores_case(folder: Path) -> bool:
    """Asks for an existing name in the other case, since planning may not create one."""
    existing = _nearest_existing(folder)
    for path in (*children(existing)[:1], existing, *existing.parents):
        if path.name != path.name.swapcase():
            try:
                return path.samefile(path.with_name(path.name.swapcase()))
            except OSError:
                return False
    return False


def _nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.lexists(candidate))


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Check the path, and that this user can read it."
        raise _failure(error, Problem("files.unreadable", f"Cannot read {path}: {error.strerror}.", fix)) from error


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        what = f"Cannot write {path}: {error.strerror}."
        if error.errno in _FULL:
            fix = "The disk is full, or a size limit was reached. Make room, then run the same command to resume."
            raise TailraceError(Problem("files.disk-full", what, fix)) from error
        raise _failure(error, Problem("files.unwritable", what, _MAKE_WRITABLE)) from error


def _failure(error: OSError, problem: Problem) -> TailraceError:
    return TransientError(problem) if error.errno in _PASSING else TailraceError(problem)
