"""Users' own words: checked on the way in, and published as a file that the kernels read first.

So a lookup never goes to LMDB, and a model with no own words pays nothing for them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError, StoreError
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Overlay
from ftstore.io.scratch import Scratch
from ftstore.model import Model, Word, inner
from ftstore.store.catalog import Catalog, Entry, open_model
from ftstore.system.limits import MAX_WORD_BYTES

MAX_OWN_WORDS = 5_000_000  # of one model


def encoded_vectors(vectors: Any, dim: int, place: str) -> dict[bytes, bytes]:
    """From a mapping, or an iterable of (word, vector) pairs, to words and float32 values as bytes."""
    encoded: dict[bytes, bytes] = {}
    with np.errstate(over="ignore"):
        for pair in vectors.items() if hasattr(vectors, "items") else vectors:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise OptionError(
                    f"{place}: expected a mapping from words to vectors, or (word, vector) pairs"
                )
            try:
                encoded[_word(pair[0])] = _values(pair[1], dim)
            except (ValueError, TypeError) as error:
                raise OptionError(f"{place}: word {pair[0]!r:.60}: {error}") from None
            check_count(len(encoded), place)
    return encoded


def encoded_words(words: Word | Iterable[Word]) -> list[bytes]:
    return [kernels.encode(word) for word in ([words] if isinstance(words, str | bytes) else words)]


def check_count(count: int, place: str) -> None:
    if count > MAX_OWN_WORDS:
        raise StoreError(
            f"{place}: more than the limit of {MAX_OWN_WORDS:,} own words; build a model of them"
        )


def _word(word: Word) -> bytes:
    encoded = kernels.encode(word)
    if len(encoded) > MAX_WORD_BYTES:
        raise ValueError(f"it has {len(encoded):,} bytes; the limit is {MAX_WORD_BYTES:,}")
    return encoded


def _values(vector: Any, dim: int) -> bytes:
    values = np.asarray(vector)
    if values.dtype.kind not in "fiu" or values.shape != (dim,):
        raise ValueError(f"expected {dim} numbers, not {values.dtype} of shape {values.shape}")
    values = values.astype("<f4", copy=False)
    if not np.isfinite(values).all():
        raise ValueError("its vector has NaN, or a value that is infinite as float32")
    return values.tobytes()


def publish(catalog: Catalog, entry: Entry, base: Model, scratch: Scratch, target: str) -> Entry:
    """Write the model's own words, if it has any, to `target`, and return the entry that names the file."""
    words: list[bytes] = []

    def rows() -> Iterator[bytes]:
        for word, values in catalog.words(entry.name):
            words.append(word)
            yield values

    table = scratch.spool(rows()).view("<f4").reshape(len(words), entry.dim)
    if not words:
        return entry._replace(own_digest=None, own_words=0, own_effect=None)
    if inner(base).contents.subwords is not None:
        raise OptionError(f"{base.name}: a token model takes no own words, since no text would yield them")
    inner(base).core.require_vectors()
    check_count(len(words), f"{catalog.folder}: model {entry.name!r}")
    # Sorted, so that the same words make the same file whatever their history.
    replaces = [word in base for word in words]
    order = sorted(sorted(range(len(words)), key=words.__getitem__), key=replaces.__getitem__)
    contents = Contents(
        entry.dim,
        assemble.vocabulary(assemble.pack(words[at] for at in order))[0],
        assemble.dense_table(table, np.array(order, np.int64)),
        overlay=Overlay(entry.digest, len(words) - sum(replaces)),
    )
    effect = _effect(((words[at], table[at]) for at in order), base)
    return entry._replace(own_digest=writer.write(contents, target), own_words=len(words), own_effect=effect)


def _effect(own: Iterable[tuple[bytes, np.ndarray]], base: Model) -> str:
    """A hash of all but those words that the model stores with the very same vector."""
    import xxhash

    state, any_counts = xxhash.xxh3_128(), False
    for word, vector in own:
        if word not in base or not np.array_equal(base[word], vector):
            state.update(len(word).to_bytes(4, "little") + word + vector.tobytes())
            any_counts = True
    return state.hexdigest() if any_counts else ""


def check(catalog: Catalog, entry: Entry) -> None:
    """Raise unless the published file says what the catalog does."""
    with open_model(catalog.folder, entry) as model:
        count = 0
        for word, values in catalog.words(entry.name):
            count += 1
            if word not in model or not np.array_equal(model[word], np.frombuffer(values, "<f4")):
                raise StoreError(f"its own word {word!r:.60} differs between the catalog and its file")
    if count != entry.own_words:
        raise StoreError(f"the catalog holds {count:,} of its {entry.own_words:,} own words")


def published(model: Model) -> dict[str, np.ndarray]:
    """The own words of an open model, with their vectors."""
    for file in inner(model).open_files()[1:]:
        own = Model.over(file.stored.contents, file.name)
        return dict(zip(own, inner(own).core.rows(np.arange(len(own))), strict=True))
    return {}
