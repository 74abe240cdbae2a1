"""Makes a source into a checked model file in a workspace, ready to be moved into the store."""

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ftstore import builder
from ftstore.errors import FormatError
from ftstore.format import layout
from ftstore.format.mapping import MappedFile
from ftstore.io.disk import replace, replacing
from ftstore.io.stamps import Stamp, stamp
from ftstore.model import Model, inner
from ftstore.store.catalog import Draft, file_of

if TYPE_CHECKING:
    from ftstore.builder.report import Report


def stage(source: Any, target: str, options: dict[str, Any]) -> "Report | None":
    """Copy an .fts file as it is, unless there are options. Build anything else."""
    if isinstance(source, Model):
        source = inner(source).source_path()
    if any(value is not None for value in options.values()) or not _is_model_file(source):
        report = builder.build(source, target, **options)
        MappedFile(target).verify()
        return report
    name = os.fsdecode(source)
    # The header alone tells most bad files, before gigabytes are copied.
    if MappedFile(name).stored.contents.overlay is not None:
        raise FormatError(
            f"{name}: it holds a store's own words for another model, and is not a model itself"
        )
    with replacing(target, read_only=True) as copy, open(name, "rb") as original:
        shutil.copyfileobj(original, copy, 1 << 20)
    # The copy is what gets served, and the original may have changed meanwhile.
    try:
        Model(MappedFile(target)).verify()
    except FormatError as error:
        raise FormatError(name + str(error).removeprefix(target)) from None
    return None


def install(catalog: Draft, staged: str, digest: str, checked: Stamp | None) -> None:
    """Move a file into the store, and record that it is sound, so that a server need not read it again.

    `checked` is its stamp from `stage`, or None if this very commit wrote it.
    """
    target = file_of(catalog.folder, digest)
    replace(staged, target)
    now = stamp(target)  # only now, since a rename changes it
    if checked is None or (now.size, now.written) == (checked.size, checked.written):
        catalog.put_verified(digest, now)


def _is_model_file(source: Any) -> bool:
    # A pipe is left to the builder: looking at its first bytes would use them up.
    if isinstance(source, str | bytes | os.PathLike) and os.path.isfile(source):
        with suppress(OSError), open(source, "rb") as file:
            return file.read(len(layout.MAGIC)) == layout.MAGIC
    return False
