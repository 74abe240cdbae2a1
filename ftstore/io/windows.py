"""Opening, replacing and deleting files on Windows, which protects those that are open or read-only."""

import ctypes
import filecmp
import os
import stat
import sys
from contextlib import suppress

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID  # noqa: E402

_READ, _DELETE = 0x80000000, 0x10000
_SHARE_READ_AND_DELETE, _OPEN_EXISTING, _DELETE_ON_CLOSE = 5, 3, 0x04000000
_ASIDE = ".ftstore-old"  # a folder, so that finding what is in it needs no listing of its parent
_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.argtypes, _create_file.restype = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE), HANDLE


def _open(path: str, access: int, sharing: int, flags: int) -> int:
    if "\0" in path:
        raise ValueError("embedded null byte")
    handle = _create_file(path, access, sharing, None, _OPEN_EXISTING, flags, None)
    if handle == HANDLE(-1).value:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = path
        raise error
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def open_unwritable(path: str, flags: int) -> int:
    """A descriptor for reading. Unlike one from `os.open`, it lets others rename the file but not write."""
    return _open(path, _READ, _SHARE_READ_AND_DELETE, 0)


def remove(path: str) -> bool:
    """Delete a file unless a process has it open.

    `os.unlink` could succeed on an open one, and leave its name unusable until the last process closes it.
    """
    mode = os.stat(path).st_mode
    os.chmod(path, stat.S_IWRITE)
    try:
        os.close(_open(path, _DELETE, 0, _DELETE_ON_CLOSE))
    except PermissionError:
        os.chmod(path, mode)
        return False
    return True


def replace(staged: str, path: str) -> None:
    """A file that is open or read-only cannot be replaced, but it can be renamed to make way."""
    folder = os.path.dirname(path)
    try:
        os.replace(staged, path)
    except PermissionError:
        if not os.path.isfile(path):
            raise
        filecmp.clear_cache()
        if filecmp.cmp(staged, path, shallow=False):  # as in a store, whose files must never be absent
            remove(staged)
            return
        aside = os.path.join(folder, _ASIDE, os.urandom(8).hex())
        os.makedirs(os.path.dirname(aside), exist_ok=True)
        os.rename(path, aside)
        try:
            os.rename(staged, path)
        except BaseException:
            os.rename(aside, path)
            raise
    remove_displaced(folder)


def remove_displaced(folder: str) -> None:
    """Delete the files that made way for others, once nobody uses them."""
    aside = os.path.join(folder, _ASIDE)
    with suppress(OSError):
        for name in os.listdir(aside):
            remove(os.path.join(aside, name))
        os.rmdir(aside)
