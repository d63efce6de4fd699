"""Atomic file writes."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

# Errors that only a write can cause. The system reports them with no file name.
OUT_OF_SPACE = (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)


@contextmanager
def atomic_writer(file: Any) -> Iterator[BinaryIO]:
    """Yield a stream whose contents replace `file` only if the block raises no exception.

    A file object, a pipe or a device cannot be replaced, and is written to directly.
    """
    if hasattr(file, "write"):
        yield file
    elif is_special_file(file):
        with _add_filename_to_errors(file), open(file, "wb") as stream:
            yield stream
    else:
        with _add_filename_to_errors(file), _open_temporary(file) as (stream, target):
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()
            os.replace(stream.name, target)


@contextmanager
def _add_filename_to_errors(file: Any) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in OUT_OF_SPACE:
            error.filename = os.fsdecode(file)
        raise


def get_file_id(file: str) -> Any:
    """Return a key that is equal for all names of one file, whether or not it exists yet."""
    if os.path.exists(file):
        status = os.stat(file)
        return status.st_dev, status.st_ino
    with _open_temporary(file) as (stream, target):
        directory, probe = os.path.split(stream.name)
        ignores_case = os.path.exists(os.path.join(directory, probe.upper()))
    name = os.path.basename(target)
    return get_file_id(directory), name.casefold() if ignores_case else name


def check_writable(file: str) -> None:
    """Raise now what `atomic_writer` would raise after the work."""
    if not is_special_file(file):
        with _open_temporary(file):
            pass


def is_special_file(file: Any) -> bool:
    return os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file))


@contextmanager
def _open_temporary(file: Any) -> Iterator[tuple[BinaryIO, str]]:
    name = os.fsdecode(file)
    target = os.path.realpath(name)
    if os.path.isdir(target) or name.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    temporary = os.path.join(os.path.dirname(target), f".sifs-{secrets.token_hex(6)}.tmp")
    mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else None
    opener = partial(os.open, mode=0o666 if mode is None else 0o600)
    try:
        with open(temporary, "xb", opener=opener) as stream:
            if mode is not None:
                os.chmod(temporary, mode)
            yield stream, target
    except OSError as error:
        if error.filename == temporary:
            error.filename = name
        raise
    finally:
        with suppress(OSError):
            os.unlink(temporary)
