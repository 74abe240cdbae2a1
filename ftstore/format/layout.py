"""Reads the bytes of an .fts file as a `Contents`. docs/format.md is the specification."""

import struct
import zlib
from typing import Any, NamedTuple

import msgpack
import numpy as np

from ftstore.errors import FormatError
from ftstore.format.contents import (
    PANEL,
    Bounds,
    BucketMap,
    CellIndex,
    Classifier,
    Contents,
    Floret,
    Matrix,
    Ngrams,
    Overlay,
    Part,
    Rowless,
    Scores,
    SearchIndex,
    Semantic,
    Table,
    TextRule,
    Tier,
    Vocabulary,
    Words,
)
from ftstore.format.tokenizer import SUBWORD_FEATURES, from_header
from ftstore.io.uncached import Blocks
from ftstore.system.limits import MAX_HEADER_BYTES

MAGIC = b"\x89FTS\r\n\x1a\n"
VERSION = 1
ALIGNMENT = 64
FINGERPRINT_BYTES = 5
# Magic, version, header size, header offset, content hash, zeros, CRC-32 of all that and the header.
PREAMBLE = struct.Struct("<8sIIQ16s20xI")
FEATURES = SUBWORD_FEATURES | frozenset(
    {"ngrams", "floret", "classifier", "overlay", "places", "subwords", "pooling", "scores", "predict_only"}
    | {"rowless", "root_divisor"}
)
DTYPES = {name: np.dtype("<" + name) for name in ("u1", "u2", "u4", "u8", "i1", "i4", "f2", "f4", "f8")}
# What a header with a right checksum but wrong values can raise, here or in the kernels' checks.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, msgpack.UnpackException)


class Section(NamedTuple):
    offset: int
    dtype: str
    shape: list[int]
    checksum: bytes  # XXH3-64 of the array and its padding

    @property
    def size(self) -> int:
        size = DTYPES[self.dtype].itemsize
        for extent in self.shape:
            size *= int(extent)
        return size


class Stored(NamedTuple):
    contents: Contents
    digest: str  # the content hash, in hexadecimal
    sections: dict[str, Section]
    version: int
    # For each tier of the words, uint8 (rows, 5). They tie a row to its word, so they are kept out of the
    # `Contents`, whose users move words and rows about. The writer makes its own.
    fingerprints: tuple[np.ndarray, ...]


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def malformed(name: str, error: Exception) -> FormatError:
    return FormatError(f"{name}: the header is malformed: {type(error).__name__}: {error}")


def read(buffer: Any, name: str) -> Stored:
    """View a whole file's bytes. Only the preamble and the header are touched."""
    version, digest, offset, packed = _read_header(memoryview(buffer), name)
    try:
        header = msgpack.unpackb(packed)
        unknown = sorted(set(header["requires"]) - FEATURES)
        if unknown:
            raise FormatError(f"{name}: needs features that this ftstore lacks; upgrade it: {unknown}")
        sections = {key: Section(*fields) for key, fields in header["sections"].items()}
        # frombuffer pins the mapping; ndarray(buffer=) would not, and would crash after a close.
        body = np.frombuffer(buffer, np.uint8, offset)
        describer = _Describer(body, sections)
        contents = describer.contents(header)
        return Stored(
            contents, digest.hex(), sections, version, describer.fingerprints(header, contents.words)
        )
    except MALFORMED as error:
        raise malformed(name, error) from None


def _read_header(data: memoryview, name: str) -> tuple[int, bytes, int, bytes]:
    start = bytes(data[: PREAMBLE.size])
    if not start:
        raise FormatError(f"{name}: the file is empty")
    if not start.startswith(MAGIC[: len(start)]):
        raise FormatError(f"{name}: not an ftstore model; 'ftstore build' makes one from other formats")
    if len(start) < PREAMBLE.size:
        raise FormatError(f"{name}: the file is cut short: it has only {len(start)} bytes")
    _, version, size, offset, digest, crc = PREAMBLE.unpack(start)
    if version > VERSION:
        raise FormatError(f"{name}: format version {version} is newer than this ftstore reads ({VERSION})")
    if size > MAX_HEADER_BYTES:
        raise FormatError(f"{name}: the file is damaged: it claims a header of {size:,} bytes")
    if len(data) != offset + size:
        fault = "is cut short" if len(data) < offset + size else "is too long"
        raise FormatError(f"{name}: the file {fault}: it has {len(data):,} bytes, not {offset + size:,}")
    packed = bytes(data[offset:])
    if zlib.crc32(packed, zlib.crc32(start[:-4])) != crc:
        raise FormatError(f"{name}: the file is damaged: the header's checksum is wrong")
    return version, digest, offset, packed


def content_hash(packed_header: bytes) -> bytes:
    """The header holds every section's checksum, so its hash stands for the whole file."""
    import hashlib

    return hashlib.sha256(packed_header).digest()[:16]


def verify(buffer: Any, name: str, blocks: Blocks | None = None) -> None:
    """Read every byte, and raise FormatError naming the first section whose checksum is wrong.

    The sections are read through `blocks`, if that is given, and the buffer is left untouched there.
    """
    import xxhash

    data, stored = memoryview(buffer), read(buffer, name)
    _, digest, end, packed = _read_header(data, name)
    if content_hash(packed) != digest:
        raise FormatError(f"{name}: the file is damaged: its content hash is wrong")
    at = PREAMBLE.size
    try:
        for key, section in stored.sections.items():
            start, at = at, at + aligned(section.size)
            checksum = xxhash.xxh3_64()
            for block in [data[start:at]] if blocks is None else blocks(start, at):
                checksum.update(block)
            if section.offset != start or checksum.digest() != section.checksum:
                raise FormatError(f"{name}: the file is damaged: the checksum of section {key!r} is wrong")
    except MALFORMED as error:
        raise malformed(name, error) from None
    if at != end:
        raise FormatError(f"{name}: the file is damaged: its sections do not fill it")


class _Describer:
    """Follows the header's description, in which arrays go by the names of their sections."""

    def __init__(self, body: np.ndarray, sections: dict[str, Section]) -> None:
        self.body, self.sections = body, sections
        # One object for each section, which is how the writer knows that tiers share a codebook.
        self.arrays: dict[str | None, np.ndarray | None] = {None: None}

    def array(self, name: Any) -> Any:
        if name not in self.arrays:
            self.arrays[name] = self.view(name)
        return self.arrays[name]

    def view(self, name: str) -> np.ndarray:
        section = self.sections[name]
        if len(section.shape) > 2 or min(section.shape) < 0:
            raise ValueError(f"section {name!r} has a wrong shape")
        end = section.offset + section.size
        if section.offset % ALIGNMENT or not PREAMBLE.size <= section.offset <= end <= len(self.body):
            raise ValueError(f"section {name!r} lies outside the file")
        return self.body[section.offset : end].view(DTYPES[section.dtype]).reshape(section.shape)

    def contents(self, header: dict[str, Any]) -> Contents:
        ngrams, classifier = header.get("ngrams"), header.get("classifier")
        projection, overlay = self.array(header.get("projection")), header.get("overlay")
        if projection is not None and (projection.ndim != 2 or len(projection) != header["dim"]):
            raise ValueError("the projection has a wrong shape")
        semantic, pooling = header.get("semantic"), header.get("pooling", "mean")
        if pooling != "mean" and (pooling != "semantic" or semantic is None):
            raise ValueError("the file lacks what its pooling needs")
        rowless = self.rowless(header["rowless"]) if "rowless" in header else None
        return Contents(
            dim=_of_type(header["dim"], int),
            vocabulary=self.vocabulary(header["vocabulary"], 0 if rowless is None else rowless.size),
            words=self.table(header["words"]),
            ngrams=None if ngrams is None else self.ngrams(ngrams),
            raw=bool(header["raw"]),
            classifier=None if classifier is None else self.classifier(classifier),
            search_index=self.search_index(header),
            projection=projection,
            text=TextRule(_of_type(header.get("tokenizer"), str | None), bool(header.get("lower")), pooling),
            overlay=None if overlay is None else Overlay(overlay["base"], overlay["added"]),
            notes=_of_type(header.get("notes"), dict | None),
            subwords=from_header(header["subwords"], self.array) if "subwords" in header else None,
            semantic=None if semantic is None else self.semantic(semantic, header["dim"]),
            scores=self.scores(header["scores"]) if "scores" in header else None,
            predict_only=bool(header.get("predict_only")),
            rowless=rowless,
        )

    def rowless(self, entry: dict[str, Any]) -> Rowless:
        return Rowless(*(self.array(entry[name]) for name in Rowless._fields))

    def vocabulary(self, entry: dict[str, Any], rowless_words: int = 0) -> Vocabulary:
        words = Words(self.array(entry["data"]), self.array(entry["offsets"]))
        ends, values = self.array(entry.get("count_ends")), self.array(entry.get("count_values"))
        if values is not None:
            runs_match = values.shape == ((words.size + rowless_words,) if ends is None else (ends.size,))
            if not runs_match or values.dtype.kind != "u" or (ends is not None and ends.ndim != 1):
                raise ValueError("the counts do not match the words")
        return Vocabulary(words, self.array(entry["slots"]), ends, values)

    def table(self, entry: dict[str, Any]) -> Table:
        tiers = tuple(map(self.tier, entry["tiers"]))
        return Table(tiers, self.array(entry.get("basis")), self.array(entry.get("places")))

    def fingerprints(self, header: dict[str, Any], words: Table) -> tuple[np.ndarray, ...]:
        if not header.get("fingerprints"):
            return ()
        entries = zip(header["words"]["tiers"], words.tiers, strict=True)
        return tuple(self.array(entry["records"])[:, tier.row_bytes :] for entry, tier in entries)

    def tier(self, entry: dict[str, Any]) -> Tier:
        records, levels = self.array(entry["records"]), self.array(entry.get("scale_levels"))
        at = 0

        def column(dtype: str, count: int) -> np.ndarray:
            nonlocal at
            start, at = at, at + count * DTYPES[dtype].itemsize
            if records.dtype != np.uint8 or not start < at <= records.shape[1]:
                raise ValueError("a tier's records are too short for its parts")
            return records[:, start:at].view(DTYPES[dtype])

        scales = column(entry["scale"], 1) if "scale" in entry else None
        parts = tuple(
            Part(
                column(part["type"], part["count"]),
                self.array(part.get("codebook")),
                tuple((int(count), int(width)) for count, width in part.get("subspaces", ())),
                self.array(part.get("gain")),
                bool(part.get("in_basis")),
                bool(part.get("shared")),
            )
            for part in entry["parts"]
        )
        bounds = None
        if "bounds" in entry:
            bounds = Bounds(
                self.array(entry["bounds"]),
                self.array(entry["bound_levels"]),
                self.array(entry.get("lengths")),
                self.array(entry.get("grid")),
            )
        return Tier(len(records), parts, scales, levels, bounds)

    def ngrams(self, entry: dict[str, Any]) -> Ngrams:
        mapped = "starts" in entry
        return Ngrams(
            _of_type(entry["minn"], int),
            _of_type(entry["maxn"], int),
            _of_type(entry["buckets"], int),
            self.table(entry["table"]),
            BucketMap(self.array(entry["starts"]), self.array(entry["lows"])) if mapped else None,
            bool(entry["count_missing"]),
            _of_type(entry["fold"], int),
            Floret(*(entry["floret"][name] for name in Floret._fields[:4])) if "floret" in entry else None,
        )

    def classifier(self, entry: dict[str, Any]) -> Classifier:
        labels, output = self.vocabulary(entry["labels"]), self.table(entry["output"])
        tree, root_divisor = self.array(entry.get("tree")), bool(entry.get("root_divisor"))
        return Classifier(labels, output, entry["loss"], entry["word_ngrams"], tree, root_divisor)

    def semantic(self, entry: dict[str, Any], dim: int) -> Semantic:
        """Checked whole, although the kernels bind it only when a call asks for that pooling."""
        common, mean = self.vocabulary(entry["common"]), _shaped(self.array(entry["mean"]), "f4", dim)
        words = common.words
        _shaped(words.data, "u1", words.data.size)
        _shaped(words.offsets, "u4", max(words.offsets.size, 1))
        _shaped(common.slots, "u4", max(common.slots.size, words.size + 1))
        matrix = Matrix(self.array(entry["panels"]), dim, True) if "panels" in entry else None
        if matrix is not None:
            _shaped(matrix.panels, "f4", sum(matrix.heights(dim)), PANEL)
        weights = _shaped(self.array(entry["weights"]), "f4", words.size)
        return Semantic(common, weights, _of_type(entry["full_size"], float), mean, matrix)

    def scores(self, entry: dict[str, Any]) -> Scores:
        words, output = self.table(entry["words"]), self.table(entry["output"])
        ngrams = self.ngrams(entry["ngrams"]) if "ngrams" in entry else None
        return Scores(_of_type(entry["dim"], int), words, ngrams, output)

    def search_index(self, header: dict[str, Any]) -> SearchIndex | CellIndex | None:
        if (entry := header.get("cell_index")) is not None:
            return CellIndex(*(self.array(entry[name]) for name in CellIndex._fields))
        if (entry := header.get("search_index")) is None:
            return None
        axes, centres, sketches = (self.array(entry[name]) for name in ("axes", "centres", "sketches"))
        return SearchIndex(axes, centres, sketches, _of_type(entry["candidates"], int))


def _shaped(array: np.ndarray, dtype: str, *shape: int) -> np.ndarray:
    if array.dtype != DTYPES[dtype] or array.shape != shape:
        raise ValueError(f"expected an array of {shape} {dtype} values")
    return array


def _of_type(value: Any, expected: Any) -> Any:
    if not isinstance(value, expected):
        raise TypeError(f"expected {expected}, found {type(value).__name__}")
    return value
