"""Whatever goes wrong in reading becomes one line: the file, the place, the cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from ftstore.errors import FileChangedError, FtstoreError, SourceError
from ftstore.io.compression import zstd_errors

CUT_SHORT = "the download may be cut short"


class AbsentError(SourceError):
    """There is no such file, or no such member in an archive."""


@contextmanager
def reading() -> Iterator[None]:
    """Turn what files, decompressors and archives raise into a SourceError."""
    try:
        yield
    except FileNotFoundError as error:
        raise AbsentError("there is no such file") from error
    except EOFError as error:
        raise SourceError(f"the compressed data ends early; {CUT_SHORT}") from error
    except Exception as error:
        if not _is_damage(error):
            raise
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise SourceError(f"cannot read: {cause}") from error


def _is_damage(error: Exception) -> bool:
    import lzma
    import tarfile
    import zipfile
    import zlib

    # zipfile raises RuntimeError for a password or an unknown method, and ValueError for bad offsets.
    general = (OSError, OverflowError, MemoryError, RuntimeError, ValueError)
    damage: tuple[type[Exception], ...] = (
        *general,
        zlib.error,
        *zstd_errors(),
        lzma.LZMAError,
        zipfile.BadZipFile,
        tarfile.TarError,
    )
    return isinstance(error, damage) and not isinstance(error, FtstoreError)


@contextmanager
def as_source_error(name: str) -> Iterator[None]:
    """A file that changes while it is parsed or built is a source that cannot be read."""
    try:
        yield
    except FileChangedError as error:
        raise SourceError(f"{name}: it was overwritten or could not be read; try again") from error


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put `name` before the message of a SourceError."""
    try:
        yield
    except SourceError as error:
        error.args = (f"{name if name.isprintable() else ascii(name)}: {error}",)
        raise
