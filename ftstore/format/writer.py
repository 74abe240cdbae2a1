"""Writes a `Contents` as an .fts file: the inverse of ftstore.format.layout."""

import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO, Any

import msgpack
import numpy as np
import xxhash

from ftstore.format import fingerprinting, layout
from ftstore.format.contents import CellIndex, Contents, Ngrams, Part, Table, Tier, Vocabulary
from ftstore.format.tokenizer import SUBWORD_FEATURES, to_header
from ftstore.io.disk import StrPath, replacing, start_writeback
from ftstore.io.guards import checking
from ftstore.system.progress import progress

_BLOCK_BYTES = 1 << 20
# Gives a tier's fingerprints. They are made only as the file is written, not for `file_size`.
_Fingerprints = Callable[[], np.ndarray]


def write(contents: Contents, target: StrPath) -> str:
    """Replace `target` atomically with a read-only file, and return its content hash."""
    plan = _Plan(contents)
    with replacing(target, read_only=True) as file, checking(contents.guards):
        file.write(bytes(layout.PREAMBLE.size))
        with progress("writing", plan.end, "B") as advance:
            for name, blocks in plan.blocks.items():
                section = plan.sections[name]
                plan.sections[name] = section._replace(
                    checksum=_write_section(file, section, blocks, advance)
                )
        packed = plan.packed_header()
        digest = layout.content_hash(packed)
        fields = (layout.MAGIC, layout.VERSION, len(packed), plan.end, digest)
        crc = zlib.crc32(packed, zlib.crc32(layout.PREAMBLE.pack(*fields, 0)[:-4]))
        file.write(packed)
        file.seek(0)
        file.write(layout.PREAMBLE.pack(*fields, crc))
    return digest.hex()


def file_size(contents: Contents) -> int:
    """The exact size of the file that `write` would make. Only the arrays' shapes are read."""
    plan = _Plan(contents)
    return plan.end + len(plan.packed_header())


def _write_section(
    file: IO[bytes], section: layout.Section, blocks: Iterator[np.ndarray], advance: Callable[[int], object]
) -> bytes:
    checksum = xxhash.xxh3_64()
    for block in blocks:
        data = np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
        checksum.update(data)
        file.write(data)
        start_writeback(file, len(data))
        advance(len(data))
    padding = bytes(layout.aligned(section.size) - section.size)
    checksum.update(padding)
    file.write(padding)
    return checksum.digest()


def _array_blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_BYTES * len(array) // max(1, array.nbytes))
    return (array[start : start + step] for start in range(0, len(array), step))


def _record_blocks(tier: Tier, fingerprints: _Fingerprints | None) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_BYTES // max(1, tier.row_bytes))
    for start in range(0, tier.rows if tier.parts or fingerprints else 0, step):
        rows = slice(start, min(start + step, tier.rows))
        picked = rows if tier.order is None else tier.order[rows]
        columns = [column.view(np.uint8)[picked] for column in tier.columns]
        if fingerprints is not None:
            columns.append(fingerprints()[rows])
        yield columns[0] if len(columns) == 1 else np.hstack(columns)


def _fingerprints(contents: Contents) -> list[_Fingerprints]:
    of_tiers = cache(lambda: fingerprinting.of_tiers(contents))
    return [partial(lambda number: of_tiers()[number], number) for number in range(len(contents.words.tiers))]


def _present(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


class _Plan:
    """Names and places each array, and describes the model by those names."""

    def __init__(self, contents: Contents) -> None:
        self.sections: dict[str, layout.Section] = {}
        self.blocks: dict[str, Iterator[np.ndarray]] = {}
        self.names: dict[int, str] = {}
        self.end = layout.PREAMBLE.size
        self.header = self.describe(contents)

    def packed_header(self) -> bytes:
        return msgpack.packb({**self.header, "sections": self.sections})

    def place(self, name: str, dtype: np.dtype, shape: tuple[int, ...], blocks: Iterator[np.ndarray]) -> str:
        section = layout.Section(self.end, dtype.str[1:], [int(extent) for extent in shape], bytes(8))
        self.sections[name], self.blocks[name] = section, blocks
        self.end += layout.aligned(section.size)
        return name

    def array(self, name: str, array: np.ndarray | None) -> str | None:
        """Tiers share codebooks, so an array that is met again keeps its first name."""
        if array is None:
            return None
        if id(array) not in self.names:
            self.names[id(array)] = self.place(name, array.dtype, array.shape, _array_blocks(array))
        return self.names[id(array)]

    def describe(self, contents: Contents) -> dict[str, Any]:
        has_fingerprints = fingerprinting.pays(contents)
        header = _present(
            dim=int(contents.dim),
            raw=contents.raw,
            vocabulary=self.vocabulary("vocabulary", contents.vocabulary),
            words=self.table("words", contents.words, _fingerprints(contents) if has_fingerprints else None),
            fingerprints=has_fingerprints or None,
            projection=self.array("projection", contents.projection),
            tokenizer=contents.text.tokenizer,
            lower=contents.text.lower or None,
            pooling=None if contents.text.pooling == "mean" else contents.text.pooling,
            overlay=None if contents.overlay is None else contents.overlay._asdict(),
            notes=contents.notes,
            subwords=to_header(contents.subwords, "subwords", self.array),
            predict_only=contents.predict_only or None,
        )
        if contents.rowless is not None:
            arrays = contents.rowless._asdict()
            header["rowless"] = {key: self.array(f"rowless.{key}", array) for key, array in arrays.items()}
        if contents.ngrams is not None:
            header["ngrams"] = self.ngrams("ngrams", contents.ngrams)
        if (classifier := contents.classifier) is not None:
            header["classifier"] = _present(
                loss=classifier.loss,
                word_ngrams=int(classifier.word_ngrams),
                labels=self.vocabulary("labels", classifier.labels),
                output=self.table("output", classifier.output),
                tree=self.array("tree", classifier.tree),
                root_divisor=classifier.root_divisor or None,
            )
        if (scores := contents.scores) is not None:
            header["scores"] = _present(
                dim=int(scores.dim),
                words=self.table("scores.words", scores.words),
                ngrams=None if scores.ngrams is None else self.ngrams("scores.ngrams", scores.ngrams),
                output=self.table("scores.output", scores.output),
            )
        if isinstance(index := contents.search_index, CellIndex):
            header["cell_index"] = {
                key: self.array(f"cells.{key}", array) for key, array in index._asdict().items()
            }
        elif index is not None:
            header["search_index"] = {
                "candidates": int(index.candidates),
                "axes": self.array("index.axes", index.axes),
                "centres": self.array("index.centres", index.centres),
                "sketches": self.array("index.sketches", index.sketches),
            }
        if (space := contents.semantic) is not None:
            header["semantic"] = _present(
                common=self.vocabulary("semantic", space.common),
                weights=self.array("semantic.weights", space.weights),
                full_size=float(space.full_size),
                mean=self.array("semantic.mean", space.mean),
                panels=None if space.matrix is None else self.array("semantic.panels", space.matrix.panels),
            )
        features = layout.FEATURES & {*header, *header["words"], *header.get("ngrams", ())}
        features |= layout.FEATURES & {*header.get("classifier", ())}
        features |= SUBWORD_FEATURES & {*header.get("subwords", ())}
        return {"requires": sorted(features), **header}

    def ngrams(self, name: str, ngrams: Ngrams) -> dict[str, Any]:
        return _present(
            minn=int(ngrams.minn),
            maxn=int(ngrams.maxn),
            buckets=int(ngrams.buckets),
            fold=int(ngrams.fold),
            count_missing=bool(ngrams.count_missing),
            floret=ngrams.floret and _present(**ngrams.floret._replace(examples=None)._asdict()),
            starts=None if ngrams.map is None else self.array(f"{name}.starts", ngrams.map.starts),
            lows=None if ngrams.map is None else self.array(f"{name}.lows", ngrams.map.lows),
            table=self.table(name, ngrams.table),
        )

    def vocabulary(self, name: str, vocabulary: Vocabulary) -> dict[str, Any]:
        arrays = {**vocabulary.words._asdict(), **vocabulary._asdict()}
        del arrays["words"]
        return _present(**{key: self.array(f"{name}.{key}", array) for key, array in arrays.items()})

    def table(
        self, name: str, table: Table, fingerprints: list[_Fingerprints] | None = None
    ) -> dict[str, Any]:
        tiers = [
            self.tier(f"{name}.{number}", tier, fingerprints[number] if fingerprints else None)
            for number, tier in enumerate(table.tiers)
        ]
        basis, places = self.array(f"{name}.basis", table.basis), self.array(f"{name}.places", table.places)
        return _present(tiers=tiers, basis=basis, places=places)

    def tier(self, name: str, tier: Tier, fingerprints: _Fingerprints | None) -> dict[str, Any]:
        shape = (tier.rows, tier.row_bytes + (0 if fingerprints is None else layout.FINGERPRINT_BYTES))
        entry = _present(
            parts=[self.part(f"{name}.{number}", part) for number, part in enumerate(tier.parts)],
            scale=None if tier.scales is None else tier.scales.dtype.str[1:],
            scale_levels=self.array(f"{name}.scale_levels", tier.scale_levels),
            records=self.place(name, np.dtype(np.uint8), shape, _record_blocks(tier, fingerprints)),
        )
        if tier.bounds is not None:
            entry["bounds"] = self.array(f"{name}.bounds", tier.bounds.codes)
            entry["bound_levels"] = self.array(f"{name}.bound_levels", tier.bounds.levels)
            entry |= _present(
                lengths=self.array(f"{name}.lengths", tier.bounds.lengths),
                grid=self.array(f"{name}.grid", tier.bounds.grid),
            )
        return entry

    def part(self, name: str, part: Part) -> dict[str, Any]:
        return _present(
            type=part.codes.dtype.str[1:],
            count=part.codes.shape[1],
            codebook=self.array(f"{name}.codebook", part.codebook),
            subspaces=[[int(count), int(width)] for count, width in part.subspaces] or None,
            shared=part.shared or None,
            gain=self.array(f"{name}.gain", part.gain),
            in_basis=part.in_basis or None,
        )
