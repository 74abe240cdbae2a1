"""Writing files so that a failure, a full disk or a kill leaves nothing behind."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from ftstore.errors import FtstoreError, WriteError

StrPath = str | os.PathLike[str]
_WRITEBACK_BYTES = 32 << 20
_ACCESS_LIST = "system.posix_acl_access"
BINARY = getattr(os, "O_BINARY", 0)  # without it, Windows takes a descriptor's file for text

if sys.platform == "win32":
    from ftstore.io.windows import remove, remove_displaced, replace
else:
    replace = os.replace

    def remove(path: str) -> bool:
        """Whether the file has gone. Windows keeps one that is in use; here its users keep its content."""
        os.unlink(path)
        return True

    def remove_displaced(folder: str) -> None:
        """Only on Windows does `replace` leave anything behind."""


def anchored(path: StrPath) -> str:
    """The same path from any working folder. Nothing is resolved, as its links may be pointed elsewhere."""
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def absolute(path: StrPath) -> str:
    """As `os.path.abspath`, but ".." after a link leads where the system takes it."""
    head, up, tail = f"{os.sep}{os.fspath(path)}{os.sep}".rpartition(f"{os.sep}..{os.sep}")
    return os.path.abspath(
        os.path.join(os.path.realpath((head + up)[1:]), os.curdir + os.sep + tail) if up else path
    )


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Turn an OSError into a WriteError that names `path`."""
    try:
        yield
    except FtstoreError:  # a missing model file is an OSError too, and names its own cause
        raise
    except OSError as error:
        raise WriteError(f"{os.fspath(path)}: cannot write: {error.strerror or error}") from error


def check_target(target: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Before any work: refuse a target that cannot be a file, or that is one of the `inputs`."""
    path, name = os.path.realpath(target), os.fspath(target)
    if not os.path.isdir(os.path.dirname(path)):
        raise WriteError(f"{name}: cannot write: its folder does not exist")
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise WriteError(f"{name}: cannot write: it exists and is not a regular file")
    for other in inputs:
        if os.path.exists(other) and os.path.samefile(other, path):
            raise WriteError(f"{name}: cannot write: it is also an input ({os.fspath(other)})")


@contextmanager
def replacing(target: StrPath, *, read_only: bool = False) -> Iterator[IO[bytes]]:
    """Yield a new file that takes `target`'s place, synced, only if the block succeeds.

    It keeps the permissions of the file that it replaces. An OSError inside the block becomes a WriteError
    that names the target.
    """
    # A link is followed, as by any program that writes to it.
    path = os.path.realpath(target)
    check_target(target)
    folder = os.path.dirname(path)
    staged = os.path.join(folder, f".ftstore-{os.urandom(8).hex()}.tmp")
    # Windows refuses to overwrite a mapped file as it is, and could not delete a read-only one.
    mode = 0o444 if read_only and sys.platform != "win32" else 0o666
    with writing(target):
        try:
            inherits = hasattr(os, "fchown") and os.path.exists(path)
            descriptor, nameless = _create(folder, staged, mode & 0o600 if inherits else mode)
            with open(descriptor, "w+b") as file:
                if inherits:
                    _copy_permissions(path, descriptor, 0o555 if read_only else 0o777)
                yield file
                file.flush()
                os.fsync(descriptor)
                if nameless:
                    # A directory descriptor makes Python call linkat, which can follow this link.
                    os.link(f"/proc/self/fd/{descriptor}", staged, src_dir_fd=descriptor)
            replace(staged, path)
            sync_folder(folder)
        finally:
            with suppress(OSError):
                os.unlink(staged)


def _create(folder: str, staged: str, mode: int) -> tuple[int, bool]:
    """Open a file with no name where the system can, so that even SIGKILL leaves no litter."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), True
    return os.open(staged, os.O_CREAT | os.O_EXCL | os.O_RDWR | BINARY, mode), False


def _copy_permissions(path: str, descriptor: int, mask: int) -> None:
    """Give the new file the old one's owners and readers, as far as the system lets us, and never more."""
    old = os.stat(path)
    for owner in (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    if os.fstat(descriptor).st_gid != old.st_gid:
        mask &= 0o707 | (old.st_mode & 0o007) << 3  # another group gets what everyone had
    if hasattr(os, "getxattr"):
        with suppress(OSError):  # one that the folder handed down
            os.removexattr(descriptor, _ACCESS_LIST)
        with suppress(OSError):  # without it, its mask would become the group's rights
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    with suppress(OSError):  # FAT has no modes
        os.fchmod(descriptor, old.st_mode & mask)


def start_writeback(file: IO[bytes], written: int) -> None:
    """After writing `written` bytes: now and then, have the disk start on them, so fsync waits less."""
    end = file.tell()
    if hasattr(os, "posix_fadvise") and end // _WRITEBACK_BYTES > (end - written) // _WRITEBACK_BYTES:
        # On dirty pages this advice starts the write and leaves them cached.
        os.posix_fadvise(
            file.fileno(), max(0, end - _WRITEBACK_BYTES), _WRITEBACK_BYTES, os.POSIX_FADV_DONTNEED
        )


def sync_folder(folder: StrPath) -> None:
    """Make a rename in `folder` survive a power cut, where the file system allows it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
