"""The files under a source that is read in place, and the checks that stand in for checksums."""

import os
from collections.abc import Callable

import numpy as np

from ftstore import kernels
from ftstore.errors import FormatError, ModelChangedError
from ftstore.io.disk import absolute
from ftstore.io.mapping import map_file
from ftstore.system import parallel

_BLOCK_VALUES = 300_000


class OverwrittenSourceError(FormatError, ModelChangedError):
    """A source was written to while a model was reading it."""


class SourceFile:
    """One of a source's files as it was when opened, whatever later comes to have its name."""

    def __init__(self, path: str, core: kernels.Core | None) -> None:
        """`core` is given to one of the files, which then answers for all the model's values."""
        self.path, self._core = absolute(path), core
        self.stamp = stamp(path)
        self.buffer = map_file(path)

    def check_unchanged(self) -> None:
        """Trainers save over their output, which changes the rows under a mapping. A rename does not."""
        now = stamp(self.path)
        if now[:2] == self.stamp[:2] and now[:4] != self.stamp[:4]:
            raise OverwrittenSourceError(f"{self.path}: the file was written to while open; open it again")

    def verify(self) -> None:
        self.check_unchanged()
        if (core := self._core) is None:
            return
        check_words(core, range(core.contents.words.rows))
        if (ngrams := core.contents.ngrams) is not None:
            _check_rows(core, core.bucket_rows, range(ngrams.slots), "n-gram bucket {:,}".format)
        if core.contents.classifier is not None:
            rows = core.label_rows()
            _check_rows(core, rows.__getitem__, range(len(rows)), "row {:,} of the output matrix".format)


def stamp(path: str) -> tuple[int, ...]:
    """Which file it is, its size, and when it was last written and last changed; empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_words(core: kernels.Core, span: range) -> None:
    _check_rows(core, core.rows, span, lambda index: f"the vector of {core.word(index)!r}")


def _check_rows(
    core: kernels.Core, rows: Callable[[np.ndarray], np.ndarray], span: range, describe: Callable[[int], str]
) -> None:
    for at in parallel.slices(len(span), _BLOCK_VALUES // core.contents.dim + 1):
        finite = np.isfinite(rows(np.arange(span[at].start, span[at].stop))).all(axis=1)
        if not finite.all():
            raise not_finite(core.name, describe(span[at][finite.argmin()]))


def not_finite(name: str, what: str) -> FormatError:
    return FormatError(f"{name}: {what} holds NaN or infinity; the model is damaged")
