"""A request's work: the memory that it will take, known beforehand, and its reply, made piece by piece."""

from collections.abc import Iterable
from io import BytesIO
from typing import Any

from ftstore.io import jsontext
from ftstore.server.bodies import Body
from ftstore.server.limits import MB, PARSING_SWELL, READING_SWELL, Limits
from ftstore.server.operations import Operation, count_tokens
from ftstore.server.replies import Refusal
from ftstore.server.roster import Served

_VALUE_SWELL = 32  # a body of one-digit numbers once it is parsed, for each of its bytes
_QUICK_REPLY = 700_000  # with less than a piece of text, this takes a millisecond or two


class Job:
    def __init__(self, operation: Operation, served: Served, body: Body, limits: Limits) -> None:
        self._operation, self._served, self._body = operation, served, body
        each = operation.result_bytes(served, body.parsed())
        self._step = max(1, limits.results // (operation.result_swell * each))
        reply = max(1, body.count) * each + operation.echo * len(body)
        piece_swell = PARSING_SWELL if served.space is None else READING_SWELL
        long_swell = READING_SWELL if served.slow_tokenizer else operation.text_swell
        self._for_texts = max(piece_swell * min(len(body), limits.piece), long_swell * body.longest)
        if body.longest > limits.piece:  # its language is guessed from its start, while it is held whole
            self._for_texts += piece_swell * limits.piece
        for_fields = min(_VALUE_SWELL * len(body.fields), PARSING_SWELL * limits.fields)
        for_results = operation.result_swell * min(reply, self._step * each)
        self.memory = for_fields + self._for_texts + for_results + reply
        # The event loop does such a job itself, since handing it to a thread would take as long.
        is_small = len(body) <= limits.piece and reply <= _QUICK_REPLY
        self.is_quick = is_small and not operation.searches and not served.slow_tokenizer

    def check_fits(self, room: int) -> None:
        if self.memory <= room:
            return
        cause = f"the request could take {self.memory / MB:,.1f} MB, and the limit is {room / MB:,.1f} MB"
        field = self._operation.parser.field
        if 2 * self._for_texts > self.memory:
            raise Refusal(400, "text_too_long", f"{cause}: send shorter texts, or raise --memory", field)
        raise Refusal(400, "batch_too_large", f"{cause}: ask for less at a time, or raise --memory", field)

    def run(self) -> tuple[int, bytes]:
        given = self._body.parsed()
        pieces = self._body.pieces(given, self._step)
        return whole_reply(self._operation, self._served, given, self._body.count, pieces)


def whole_reply(
    operation: Operation, served: Served, given: Any, count: int, pieces: Iterable[list[Any]]
) -> tuple[int, bytes]:
    """The number of results, and their JSON. `pieces` has the request's `count` texts."""
    operation.check(served, given, count)
    out, results, tokens = BytesIO(), 0, 0
    out.write(served.opening)
    for texts in pieces:
        if results:
            out.write(b",")
        data = operation.results(served, given, texts, results)
        out.write(memoryview(jsontext.dumps(data))[1:-1])  # without the list's brackets
        results += len(data)
        if operation.counts_tokens:
            tokens += count_tokens(texts)
        del texts  # or a long text would still be held while the next is decoded
    if operation.counts_tokens:
        out.write(b'],"usage":{"prompt_tokens":%d,"total_tokens":%d}}' % (tokens, tokens))
    else:
        out.write(b"]}")
    return results, out.getvalue()
