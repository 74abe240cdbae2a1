"""Handing a model's stored words to other tools."""

import os
import re
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ftstore import kernels, opening
from ftstore.errors import FormatError, OptionError, quoted
from ftstore.io.compression import packer, split_suffixes
from ftstore.io.disk import StrPath, check_target, replacing, start_writeback
from ftstore.io.number_kernels import number_text
from ftstore.model import Model, inner
from ftstore.system import parallel
from ftstore.system.progress import progress

Format = Literal["text", "binary"]
OddWords = Literal["refuse", "skip", "escape"]
FORMATS: tuple[Format, ...] = get_args(Format)
ODD_WORDS: tuple[OddWords, ...] = get_args(OddWords)
# What ends a word or a line for word2vec's readers, and the bytes that they cannot decode.
_ODD = re.compile("[\x00\t-\r \udc80-\udcff]")


class Exported(NamedTuple):
    words: int  # written
    odd_words: int  # skipped or escaped


def export(
    model: Model | StrPath,
    target: StrPath,
    *,
    format: Format | None = None,
    max_words: int | None = None,
    odd_words: OddWords = "refuse",
    threads: int | None = None,
) -> Exported:
    """Write the stored words in word2vec's "text" or "binary" format. `target` is replaced only on success.

    By default a name that ends in .bin is binary; a further .gz, .bz2, .xz or .zst compresses. These
    formats cannot hold an empty word, white space or bytes that are not UTF-8: `odd_words` says whether to
    "refuse" the model, "skip" such words, or "escape" them as in a URL (new%20york).
    """
    for name, value, allowed in [("format", format or "text", FORMATS), ("odd_words", odd_words, ODD_WORDS)]:
        if value not in allowed:
            raise OptionError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    if max_words is not None and max_words < 1:
        raise OptionError(f"max_words must be at least 1, not {max_words}")
    model = model if isinstance(model, Model) else opening.open(model)
    if not len(model):
        raise OptionError(
            f"{model.name}: this model stores no words to export; build it with vocab or corpus"
        )
    threads = parallel.thread_count(threads)
    check_target(target, [file.path for file in inner(model).files])
    suffix, compression = split_suffixes(os.fspath(target))
    if (last := compression or suffix) in (".fts", ".zip"):
        raise OptionError(f"{os.fspath(target)}: an export is no {last} file; name it .vec, .bin or .vec.gz")
    pack = packer(compression)
    format = format or ("binary" if suffix == ".bin" else "text")
    size = min(len(model), max_words or len(model))
    blocks = parallel.row_blocks(size, model.dim)
    renamed = _rename_odd_words(model, blocks, odd_words)
    written = size - sum(word is None for word in renamed.values())

    def render(block: slice) -> bytes:
        words: list[Any] = inner(model).words(block)
        indexes = np.arange(block.start, block.stop)
        if renamed:
            words = [renamed.get(word, word) for word in words]
            indexes, words = indexes[[word is not None for word in words]], list(filter(None, words))
        rows = inner(model).core.rows(indexes)
        if not np.isfinite(rows).all():
            raise FormatError(f"{model.name}: the file is damaged: a vector holds NaN or infinity")
        return pack(_lines(words, rows, format == "binary"))

    with (
        replacing(target) as file,
        progress("exporting", size, "words") as advance,
    ):
        file.write(pack(b"%d %d\n" % (written, model.dim)))
        for group in parallel.slices(len(blocks), 4 * threads):
            for data in parallel.run(render, blocks[group], threads):
                start_writeback(file, file.write(data))
            advance(sum(block.stop - block.start for block in blocks[group]))
    return Exported(written, len(renamed))


def _rename_odd_words(model: Model, blocks: list[slice], policy: str) -> dict[str, str | None]:
    """What to write for each word that the formats cannot hold; None leaves it out."""
    odd = []
    for words in map(inner(model).words, blocks):
        if not all(words) or _ODD.search("".join(words)):
            odd += [word for word in words if not word or _ODD.search(word)]
    if odd and policy == "refuse":
        raise OptionError(
            f"{model.name}: word2vec's formats cannot hold white space or bytes that are not UTF-8, as in "
            f"{quoted(odd[0])} ({len(odd):,} in all); set odd_words (--odd-words) to 'skip' or 'escape'"
        )
    if policy == "skip":
        return dict.fromkeys(odd)
    escaped = {
        word: _ODD.sub(lambda match: f"%{kernels.encode(match[0])[0]:02X}", word) or "%" for word in odd
    }
    taken: set[str] = set()
    for word, name in escaped.items():
        if name in model or name in taken:
            raise OptionError(
                f"{model.name}: {quoted(word)} escapes to {quoted(name)}, which is another word"
            )
        taken.add(name)
    return dict(escaped)


def _lines(words: list[str], rows: np.ndarray, binary: bool) -> bytes:
    if not words:
        return b""
    pieces: list[Any] = [b"\n"] * (3 * len(words))
    pieces[0::3] = (" \n".join(words) + " ").encode().split(b"\n")
    if binary:
        pieces[1::3] = list(rows)
    else:
        pieces[1::3] = number_text(rows, b"", ord(" "), b"\n").splitlines()
    return b"".join(pieces)
