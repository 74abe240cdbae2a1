"""A hash of a whole file, to tell whether two hold the same bytes."""

from typing import IO

_BLOCK_BYTES = 1 << 16


def digest(file: IO[bytes]) -> str:
    import xxhash

    state = xxhash.xxh3_128()
    file.seek(0)
    while block := file.read(_BLOCK_BYTES):
        state.update(block)
    return state.hexdigest()
