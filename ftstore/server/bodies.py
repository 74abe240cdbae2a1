"""A body whose texts stay in it as JSON, and are decoded a piece at a time.

As Python's strings, all at once, they could take eight times the body's size.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from ftstore import kernels
from ftstore.server.limits import Limits
from ftstore.server.parsing import STRING, Parser, as_list

_UP_TO_FIELD = rb'(?:[^"]++|(?!"%b"\s*+:)%b)*+"%b"\s*+:\s*+'
_LONE_TEXT = re.compile(STRING, re.DOTALL)
_LISTED_TEXT = re.compile(rb"\s*+(%b|null)\s*+([,\]])" % STRING, re.DOTALL)
# Some thousands of a string's bytes, which end neither inside a character nor inside an escape.
_STRETCH = re.compile(
    rb"(?:[^\\]{1,250}+[\x80-\xbf]{0,3}+|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.){1,128}+", re.DOTALL
)
_STAND_IN = b'[""]'


class Body:
    """Raises Refusal. It keeps no parsed value, so a request that waits holds only its bytes."""

    def __init__(self, data: bytes, parser: Parser, limits: Limits) -> None:
        self._data, self._parser, self._piece_bytes = data, parser, limits.piece
        self._starts, self._stops = array("q"), array("q")  # of the texts, if they have been cut out
        self.fields = data  # the JSON that is parsed whole
        if parser.field is not None and len(data) > limits.piece:
            self._cut_out_texts(parser.field.encode())
        given = self.parsed()
        self.model: str | None = given.model and given.model[:1000]  # no model's name is that long
        listed = parser.texts_of(given)
        if listed != [""]:  # the field came twice, and the last one counts
            del self._starts[:], self._stops[:]
        self.count = len(self._starts) or len(listed)
        sizes = (stop - start for start, stop in zip(self._starts, self._stops, strict=True))
        self.longest = max(sizes, default=len(self.fields) if listed else 0)

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        own = 0 if self.fields is self._data else len(self.fields)
        return len(self._data) + own + 2 * self._starts.itemsize * len(self._starts)

    def __len__(self) -> int:
        return len(self._data)

    def parsed(self) -> Any:
        """The request, whose texts must be taken from `pieces`."""
        return self._parser.parse(self.fields)

    def _cut_out_texts(self, field: bytes) -> None:
        """A body that has no plain list of texts is left whole, for the parser to refuse."""
        before = re.match(_UP_TO_FIELD % (field, STRING, field), self._data, re.DOTALL)
        end = None if before is None else self._find_texts(before.end())
        if before is None or end is None:
            del self._starts[:], self._stops[:]
            return
        self._parser.check_size(self._data, len(self._data) - (end - before.end()))
        self.fields = self._data[: before.end()] + _STAND_IN + self._data[end:]

    def _find_texts(self, at: int) -> int | None:
        """Note where each text lies in the value that starts here, and return where that value ends."""
        if lone := _LONE_TEXT.match(self._data, at):
            self._starts.append(at)
            self._stops.append(lone.end())
            return lone.end()
        if not self._data.startswith(b"[", at):
            return None
        at += 1
        while listed := _LISTED_TEXT.match(self._data, at):
            self._starts.append(listed.start(1))
            self._stops.append(listed.end(1))
            self._parser.check_count(len(self._starts))
            at = listed.end()
            if listed[2] == b"]":
                return at
        return None

    def pieces(self, given: Any, most: int) -> Iterator[list[Any]]:
        """Up to `most` texts at a time. One that is larger than a piece comes alone, as UTF-8."""
        if not self._starts:
            texts = self._parser.texts_of(given)
            yield from (texts[at : at + most] for at in range(0, len(texts) or 1, most))
            return
        first = 0
        while first < self.count:
            start = self._starts[first]
            end = min(first + most, bisect_right(self._stops, start + self._piece_bytes))
            if end > first:
                yield self._decoded(b"[%b]" % self._data[start : self._stops[end - 1]])
            else:
                yield [self._long_text(start + 1, self._stops[first] - 1)]
            first = max(end, first + 1)

    def _decoded(self, value: bytes) -> list[Any]:
        field = str(self._parser.field)
        return as_list(getattr(self._parser.parse(b'{"%b":%b}' % (field.encode(), value)), field))

    def _long_text(self, start: int, stop: int) -> bytes:
        text = BytesIO()
        for stretch in _STRETCH.finditer(self._data, start, stop):
            text.write(kernels.encode(self._decoded(b'"%b"' % stretch[0])[0]))
        return text.getvalue()
