"""gensim's and compress-fasttext's models, as live objects or as saved files of any version."""

from typing import Any

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Ngrams, Table
from ftstore.io import archives
from ftstore.io.blobs import Blob
from ftstore.io.faults import naming
from ftstore.io.scratch import Scratch
from ftstore.sources import arrays, pickles
from ftstore.sources.base import Source, check_ngrams, check_range, check_shape, source_of
from ftstore.sources.fasttext import keep_buckets

matches = pickles.matches
_DOC2VEC = (
    "a Doc2Vec model has two sets of vectors; pass or save its `dv` for the documents, "
    "or its `wv` for the words, which dm=0 leaves untrained unless dbow_words=1"
)


def read(blob: Blob) -> Source:
    return _Reader(pickles.load(blob.data), blob.scratch, blob).source()


def read_object(model: Any, scratch: Scratch) -> Source:
    return _Reader(model, scratch, None).source()


def is_model(value: Any) -> bool:
    return any(cls.__module__.startswith("gensim.") for cls in type(value).__mro__)


class _Reader:
    def __init__(self, model: Any, scratch: Scratch, blob: Blob | None) -> None:
        self.scratch, self.blob = scratch, blob
        self.size = 0 if blob is None else len(blob.data)
        self.kind = pickles.class_name(model)
        self.fields = pickles.attributes(model)
        if self.fields.keys() & {"dv", "docvecs"}:
            raise SourceError(_DOC2VEC)
        self.prefix = ""  # of side files' names
        if holder := next((name for name in ("wv", "kv") if name in self.fields), None):
            self.fields, self.prefix = pickles.attributes(self.fields[holder]), f"{holder}."

    def source(self) -> Source:
        subwords = "min_n" in self.fields or "syn0_all" in self.fields
        if subwords and self.fields.get("compatible_hash") is not True:
            raise SourceError(
                "this FastText model is from before gensim 3.7 and does not use fastText's hash; "
                "gensim 4 refuses it too"
            )
        # FastText saves leave out the finished vectors, and keep the words' own rows.
        finished = self._field("vectors", "syn0")
        vectors = self._field("vectors_vocab") if finished is None else finished
        if vectors is None:
            raise SourceError(f"this {quoted(self.kind)} holds no word vectors")
        table, dim = self._table(vectors)
        ngram_rows = self._field("vectors_ngrams") if subwords else None
        compressed = not all(isinstance(rows, np.ndarray | None) for rows in (vectors, ngram_rows))
        compressed |= subwords and finished is not None and self._lacks("vectors_vocab")

        keys = self._keys(pruned=pickles.class_name(ngram_rows) == "RowSparseMatrix")
        if len(keys) > table.rows:
            raise SourceError(f"there are {len(keys):,} words but {table.rows:,} vectors")
        counts = self._counts(keys)
        if len(keys) < table.rows or None in keys:
            # gensim leaves a None and an empty row for each duplicate that it met.
            used = np.flatnonzero([key is not None for key in keys])
            keys, table = [keys[index] for index in used], assemble.take_rows(table, used)
            counts = None if counts is None else counts[used]
        ngrams = self._ngrams(ngram_rows, dim) if subwords else None
        return source_of(
            "compress-fasttext" if compressed else "gensim",
            dim,
            arrays.pack_keys(keys),
            table,
            _real(counts),
            size=self.size,
            ngrams=ngrams,
            raw=finished is None,
        )

    def _side_files(self) -> list[Any]:
        names = self.fields.get("__numpys")
        return list(map(pickles.text, names)) if self.blob is not None and isinstance(names, list) else []

    def _lacks(self, name: str) -> bool:
        return self.fields.get(name) is None and name not in self._side_files()

    def _field(self, *names: str) -> Any:
        """The first of `names` that is set. A side file's name is made of these, never of the pickle's."""
        name = next((name for name in names if not self._lacks(name)), None)
        # A model that was loaded and then pickled still lists its side files, though its arrays are inside.
        if name is None or self.blob is None or self.fields.get(name) is not None:
            return pickles.plain(self.fields.get(name))
        # gensim, too, goes by the name here.
        suffix = "npz" if self.blob.path.endswith((".gz", ".bz2")) else "npy"
        path = f"{self.blob.path}.{self.prefix}{name}.{suffix}"
        with naming(f"its side file {path.rpartition('/')[2]}"):
            side = self.blob.find(path).unpacked()
            if archives.matches(side.head):
                side = archives.members(side).get("val.npy", side)
            array = arrays.read_npy(side)
        self.size += len(side.data)
        return array

    def _keys(self, pruned: bool) -> list[Any]:
        """The key of each row.

        compress-fasttext puts pruned rows in the order of its dict, but leaves the old indexes in it.
        """
        listed = self._field("index_to_key", "index2word", "index2entity")
        indexes = self._field("key_to_index", "vocab")
        if isinstance(listed, list) and (listed or not indexes):
            keys = listed
        elif isinstance(indexes, dict):
            keys = [None] * len(indexes)
        else:
            raise SourceError(f"this {quoted(self.kind)} has no list of words")
        if isinstance(indexes, dict) and pruned and "key_to_index" in self.fields:
            keys = list(indexes)
        elif isinstance(indexes, dict) and None in keys:
            keys = _by_index(indexes, len(keys))
        if not set(map(type, keys)) <= {str}:
            keys = list(map(pickles.scalar, keys))
        # A pickle can refer to one long string any number of times, at two bytes each.
        length = sum(len(key) for key in keys if isinstance(key, str | bytes))
        if self.blob is not None and length > 2 * len(self.blob.data):
            raise SourceError("its words are far longer than the file that holds them; the file is damaged")
        return keys

    def _counts(self, keys: list[Any]) -> np.ndarray | None:
        extras, entries = self._field("expandos"), self._field("vocab")
        counts = pickles.plain(extras.get("count")) if isinstance(extras, dict) else None
        if isinstance(entries, dict):
            known = (entries.get(key) for key in keys if isinstance(key, str | bytes))
            each = [pickles.scalar(pickles.attribute(entry, "count")) for entry in known]
            counts = np.array(each) if all(type(n) is int and abs(n) < 2**63 for n in each) else None
        if not isinstance(counts, np.ndarray) or counts.ndim != 1 or len(counts) < len(keys):
            return None
        return counts[: len(keys)].astype(np.int64) if counts.dtype.kind in "iu" else None

    def _ngrams(self, matrix: Any, dim: int) -> Ngrams | None:
        minn, maxn, buckets = (_integer(self.fields, name) for name in ("min_n", "max_n", "bucket"))
        # gensim 3.7.0 stored only the buckets in use, and left the others out of the mean.
        mapping, count_missing = self._field("hash2index"), False
        mapping = mapping if isinstance(mapping, dict) and mapping else None
        if pickles.class_name(matrix) == "RowSparseMatrix":
            sparse = pickles.attributes(matrix)
            buckets, matrix = _integer(sparse, "nrows"), pickles.plain(sparse.get("compressed"))
            mapping, count_missing = pickles.plain(sparse.get("mapping")), True
        check_ngrams(minn, maxn, buckets)
        if not maxn or not buckets:
            return None
        table, width = self._table(matrix)
        if self.kind == "CompressedFastTextKeyedVectors" and mapping is None and table.rows:
            buckets = table.rows  # as its own loader does, whatever `bucket` says
        if width != dim or (not isinstance(mapping, dict) and table.rows != buckets):
            raise SourceError(f"the n-gram matrix is {table.rows:,} x {width:,}, not {buckets:,} x {dim:,}")
        ngrams = Ngrams(minn, maxn, buckets, table)
        if not isinstance(mapping, dict):
            return ngrams
        kept, rows = _integers(mapping, "a bucket"), _integers(mapping.values(), "a bucket's row")
        return keep_buckets(ngrams, kept, rows)._replace(count_missing=count_missing)

    def _table(self, matrix: Any) -> tuple[Table, int]:
        """A table over a plain, quantized or decomposed matrix, and its width."""
        if isinstance(matrix, np.ndarray):
            self.size += matrix.nbytes if self.blob is None else 0
            return arrays.dense_table(matrix, self.scratch), matrix.shape[1]
        kind, fields = pickles.class_name(matrix), pickles.attributes(matrix)
        names = {"PQ": ("indexes", "codes"), "DecomposedMatrix": ("compressed", "components")}.get(kind, ())
        found = [pickles.plain(fields.get(name)) for name in names]
        if not found or not all(isinstance(array, np.ndarray) for array in found):
            raise SourceError(f"the vectors are kept in a {quoted(kind)}, which is not a known matrix")
        rows, shared = found
        self.size += rows.nbytes + shared.nbytes if self.blob is None else 0
        if kind == "PQ":
            table = arrays.quantized_table(rows, shared)
            return table, table.tiers[0].parts[0].width
        (tier,) = arrays.dense_table(rows, self.scratch).tiers
        if shared.ndim != 2 or len(shared) != rows.shape[1]:
            raise SourceError(f"a matrix of shape {rows.shape} cannot multiply one of shape {shared.shape}")
        check_shape(*shared.shape)
        check_range("the rank of the decomposition", len(shared), 1, shared.shape[1])
        tier = tier._replace(parts=(tier.parts[0]._replace(in_basis=True),))
        return Table((tier,), arrays.as_floats(shared)), shared.shape[1]


def _by_index(indexes: dict[Any, Any], rows: int) -> list[Any]:
    """Keys in row order: by their indexes, unless those are stale."""
    # Before gensim 4, the dict held an object for each word.
    numbers = [pickles.attribute(entry, "index") for entry in indexes.values()]
    numbers = list(indexes.values()) if None in numbers else numbers
    positions = _integers(numbers, "a word's index").tolist()
    if len(set(positions)) < len(positions) or not all(0 <= at < rows for at in positions):
        return list(indexes)
    keys: list[Any] = [None] * rows
    for key, position in zip(indexes, positions, strict=True):
        keys[position] = key
    return keys


def _real(counts: np.ndarray | None) -> np.ndarray | None:
    """For a file without counts, gensim makes them up by counting down, or leaves zeros."""
    if counts is None or not counts.any():
        return None
    # Words may have been added or removed since. Real counts have ties and leaps instead.
    return counts if 3 * (np.diff(counts) != -1).sum() >= len(counts) else None


def _integers(values: Any, what: str) -> np.ndarray:
    numbers = list(map(pickles.scalar, values))
    if not all(isinstance(number, int | np.integer) and abs(int(number)) < 2**63 for number in numbers):
        raise SourceError(f"{what} is missing or is not a whole number")
    return np.array(numbers, np.int64)


def _integer(fields: dict[Any, Any], name: str) -> int:
    return int(_integers([fields.get(name)], f"`{name}`")[0])
