"""Standard output. Commands write UTF-8, which files and pipes get as it is, whatever the locale."""

import codecs
import errno
import io
import os
import stat
import sys
from typing import Any


def prepare() -> None:
    if sys.stdout is None:  # started with it closed, as a daemon may be
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty() and codecs.lookup(sys.stdout.encoding).name != "utf-8":
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Terminal(sys.stdout)), "utf-8", line_buffering=True)
    # A stored word is printed as the bytes that it has in the model.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")


class _Terminal(io.RawIOBase):
    """Shows UTF-8 on a terminal that has another encoding. What it cannot show is spelled as an escape."""

    def __init__(self, terminal: io.TextIOWrapper) -> None:
        terminal.reconfigure(errors="backslashreplace")
        self._terminal, self._decoder = terminal, codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def write(self, data: Any) -> int:
        self._terminal.write(self._decoder.decode(bytes(data)))
        self._terminal.flush()
        return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()


def reader_left(error: BaseException) -> bool:
    """Whether the error means that a pipe's reader has gone, which Windows calls an invalid argument."""
    cause = error.__cause__ or error
    if sys.platform == "win32" and isinstance(cause, OSError) and cause.errno == errno.EINVAL:
        ours = cause is error or str(error).startswith("standard output")
        return ours and cause.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)
