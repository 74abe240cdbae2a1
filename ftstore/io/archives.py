"""The members of zip and tar files. They are read in place: no member's name becomes a path on disk."""

import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import IO

import numpy as np

from ftstore.errors import SourceError
from ftstore.io.blobs import Blob, view
from ftstore.io.compression import ZIP_MAGIC
from ftstore.io.faults import CUT_SHORT, AbsentError, reading

MAX_MEMBERS = 10_000
_LISTED = 20
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)")
_TABLE, _HEAD = "model.safetensors", "head.safetensors"


def matches(head: bytes) -> bool:
    return head.startswith(ZIP_MAGIC) or (
        head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257]
    )


def members(archive: Blob) -> dict[str, Blob]:
    def find(name: str) -> Blob:
        if name not in found:
            raise AbsentError("it is not in the archive")
        return found[name]

    data = archive.data
    with reading():
        contents = _zip_members(view(data)) if archive.head.startswith(ZIP_MAGIC) else _tar_members(data)
    found = {name: Blob(content, archive.scratch, name, find) for name, content in contents.items()}
    return found


def only_text_member(file: IO[bytes]) -> IO[bytes]:
    found = _zip_members(file)
    if "[Content_Types].xml" in found or "mimetype" in found:
        raise SourceError("it is a spreadsheet or an office document; save it as UTF-8 text")
    if len(found) != 1:
        raise SourceError(f"a zip of text must hold one file, but this holds {listing(found)}")
    return found.popitem()[1]()


def without_heads(names: Iterable[str]) -> list[str]:
    """A model2vec classifier keeps its head beside its embeddings, and that is no model of its own."""
    names = list(names)
    heads = {name.removesuffix(_TABLE) + _HEAD for name in names if name.endswith(_TABLE)}
    return [name for name in names if name not in heads]


def listing(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:200]) for name in list(names)[:_LISTED])
    return f"{shown} and {len(names) - _LISTED:,} more" if len(names) > _LISTED else shown or "nothing"


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise SourceError(f"the archive has more than the limit of {MAX_MEMBERS:,} members")


def _zip_members(file: IO[bytes]) -> dict[str, Callable[[], IO[bytes]]]:
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise SourceError(f"the zip's list of members is missing or damaged; {CUT_SHORT}") from error
    _check_count(len(archive.namelist()))
    names = [name for name in archive.namelist() if not name.endswith("/") and not _CLUTTER.search(name)]
    return {name: partial(archive.open, name) for name in names}


def _tar_members(data: np.ndarray) -> dict[str, np.ndarray]:
    found = {}
    with tarfile.open(fileobj=view(data), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            _check_count(count)
            if member.isreg() and not member.issparse() and not _CLUTTER.search(member.name):
                found[member.name.removeprefix("./")] = data[member.offset_data :][: member.size]
        # tarfile takes a cut or damaged header for the end of the archive.
        end = data[archive.offset :][: 2 * tarfile.BLOCKSIZE]
    if len(end) < 2 * tarfile.BLOCKSIZE or end.any() or len(data) % tarfile.BLOCKSIZE:
        raise SourceError(f"the tar file has no proper end; {CUT_SHORT}")
    return found
