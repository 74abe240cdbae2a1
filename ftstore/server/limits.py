"""How one budget of private memory is shared out, and the limits that follow from it."""

from typing import NamedTuple

from ftstore.errors import OptionError

MB = 1_000_000
DEFAULT_MEMORY = 128 * MB
_SHARED_BYTES = 38 * MB  # Python and the libraries, which the workers inherit, and a margin
_WORKER_BYTES = 10 * MB  # a worker at rest, with its open models and what its allocator keeps back
_LEAST_SHARE = 12 * MB

# What is left is a worker's share. These four parts of it, in percent, make up the whole.
_CONNECTIONS, _BODIES, _WORK, _EVENT_LOOP = 20, 23, 47, 10
_ONE_BODY = 20  # less than `_BODIES`, so that smaller ones can pass it

# A connection may hold a read, a small body and a small reply without asking for room.
SMALL_BODY, SMALL_REPLY, _CONNECTION_BYTES = 8_000, 12_000, 32_000
# Bytes of memory for each byte of JSON, at worst.
PARSING_SWELL = 8  # one emoji makes a text four times its size, and the slower parser holds it twice
READING_SWELL = 200  # for a text whose language is guessed: normalising makes 18 letters of one ligature
_LARGEST_PIECE = 32_000  # of texts, which take a millisecond or two
_MOST_RESULTS, _RESULTS_PART = 2_400_000, 16  # in bytes, and as a fraction of the room for work
_THREAD_BYTES = 4 * MB  # more threads than the room for work can keep busy would only add their stacks


class Limits(NamedTuple):
    """Of one worker. Sizes are in bytes."""

    connections: int
    threads: int
    bodies: int  # all that are being read or answered
    work: int  # all that is being computed, and the replies that are not yet read
    body: int
    fields: int  # of a body, without its texts
    piece: int  # of a body's texts, which are decoded so many at a time
    results: int  # that are made at a time, while they are still Python's objects

    @classmethod
    def within(cls, memory: int | None, workers: int = 1, max_body: int | None = None) -> "Limits":
        """With no `memory`, the default grows as far as `max_body` needs. Raises OptionError."""
        for_body = 0 if max_body is None else _budget(workers, -(-max_body * 100 // _ONE_BODY))
        memory = max(DEFAULT_MEMORY, for_body) if memory is None else memory
        if memory < (least := _budget(workers, _LEAST_SHARE)):
            who = "the server" if workers == 1 else f"--workers {workers}"
            raise OptionError(f"{who} needs --memory of at least {least // MB}MB")
        if memory < for_body:
            raise OptionError(f"this --max-body needs --memory of at least {-(-for_body // MB)}MB")
        share = (memory - _SHARED_BYTES) // workers - _WORKER_BYTES
        work, event_loop = share * _WORK // 100, share * _EVENT_LOOP // 100
        return cls(
            connections=share * _CONNECTIONS // 100 // _CONNECTION_BYTES,
            threads=max(1, work // _THREAD_BYTES),
            bodies=share * _BODIES // 100,
            work=work,
            body=max_body or share * _ONE_BODY // 100,
            fields=event_loop // PARSING_SWELL,
            piece=min(_LARGEST_PIECE, event_loop // READING_SWELL),
            results=min(_MOST_RESULTS, work // _RESULTS_PART),
        )


def _budget(workers: int, share: int) -> int:
    return _SHARED_BYTES + workers * (_WORKER_BYTES + share)
