"""Encodes a table's rows in blocks, and each of them only once under one codec."""

from typing import NamedTuple

import numpy as np

from ftstore.builder.candidates import Workspace
from ftstore.builder.codecs import Codec, Rows
from ftstore.format.contents import Tier


class _Coded(NamedTuple):
    members: np.ndarray
    columns: list[np.ndarray]  # with a row for each of those

    def places_of(self, members: np.ndarray) -> np.ndarray:
        """Each one's row in `columns`, or -1."""
        places = np.full(max(members.max(initial=0), self.members.max(initial=0)) + 1, -1)
        places[self.members] = np.arange(len(self.members))
        return places[members]


class Encoder:
    def __init__(self, name: str, rows: Rows, work: Workspace) -> None:
        """`name` says what the rows are, for the progress bar."""
        self.name, self.rows, self.work = name, rows, work
        self._coded: dict[Codec, _Coded] = {}

    def tier(self, codec: Codec, members: np.ndarray, wanted: np.ndarray | None = None) -> Tier:
        """The rows at `members`. Given a mask of the `wanted` ones, the others may be any row."""
        known = self._coded.get(codec, _Coded(members[:0], []))
        if wanted is None:
            self._coded[codec] = coded = self._encode(codec, members, known)
            return codec.tier(coded.columns)
        needed = np.concatenate([members[:1], members[wanted[members]], known.members])
        self._coded[codec] = coded = self._encode(codec, np.unique(needed), known)
        order = np.maximum(coded.places_of(members), 0)
        return codec.tier(coded.columns)._replace(rows=len(members), order=order)

    def _encode(self, codec: Codec, members: np.ndarray, known: _Coded) -> _Coded:
        if known.columns and np.array_equal(members, known.members):
            return known
        columns = [self.work.scratch.zeros((len(members), width), dtype) for dtype, width in codec.columns]
        places = known.places_of(members)

        def fill(at: np.ndarray) -> None:
            if (is_known := places[at] >= 0).any():
                for column, earlier in zip(columns, known.columns, strict=True):
                    column[at[is_known]] = earlier[places[at[is_known]]]
                at = at[~is_known]
            if len(at):
                for column, values in zip(columns, codec.encode(self.rows(members[at])), strict=True):
                    column[at] = values

        self.work.in_blocks(f"encoding {self.name}", len(members), fill)
        return _Coded(members, columns)
