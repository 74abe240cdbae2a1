"""The files under a source that is read in place, and the checks that stand in for checksums."""

from collections.abc import Callable

import numpy as np

from ftstore import kernels
from ftstore.errors import FormatError
from ftstore.io.disk import absolute
from ftstore.io.guards import FileGuard
from ftstore.system import parallel


class SourceFile:
    """One of a source's files as it was when opened, whatever later comes to have its name."""

    def __init__(self, guard: FileGuard, core: kernels.Core | None) -> None:
        """`core` is given to one of the files, which then answers for all the model's values."""
        self.path, self.guard, self._core = absolute(guard.name), guard, core

    def checksum(self) -> bytes:
        import xxhash

        checksum = xxhash.xxh3_128()
        for block in self.guard.buffer.blocks(0, len(self.guard.buffer)):
            checksum.update(block)
        return checksum.digest()

    def verify(self) -> None:
        self.guard.check()
        if (core := self._core) is None:
            return
        check_words(core, range(core.contents.words.rows))
        if (ngrams := core.contents.ngrams) is not None:
            _check_rows(core, core.bucket_rows, range(ngrams.slots), "n-gram bucket {:,}".format)
        if core.contents.classifier is not None:
            rows = core.label_rows()
            _check_rows(core, rows.__getitem__, range(len(rows)), "row {:,} of the output matrix".format)


def check_words(core: kernels.Core, span: range) -> None:
    _check_rows(core, core.rows, span, lambda index: f"the vector of {core.word(index)!r}")


def _check_rows(
    core: kernels.Core, rows: Callable[[np.ndarray], np.ndarray], span: range, describe: Callable[[int], str]
) -> None:
    for at in parallel.row_blocks(len(span), core.contents.dim):
        finite = np.isfinite(rows(np.arange(span[at].start, span[at].stop))).all(axis=1)
        if not finite.all():
            raise not_finite(core.name, describe(span[at][finite.argmin()]))


def not_finite(name: str, what: str) -> FormatError:
    return FormatError(f"{name}: {what} holds NaN or infinity; the model is damaged")
