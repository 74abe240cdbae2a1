"""The files in which a store keeps what each map was learnt from, so that it can be learnt again.

They hold the pairs themselves, since sums over their vectors would be of no use to another model.
"""

import hashlib

import msgpack

from ftstore.errors import StoreError
from ftstore.io.disk import replacing
from ftstore.store.maps import pairs_file_of
from ftstore.store.pairs import Evidence, Listed

_ANY_TEXT = "surrogatepass"  # a list of pairs may hold words that are not UTF-8


def _hash(packed: bytes) -> str:
    return hashlib.sha256(packed).digest()[:16].hex()


def write(evidence: Evidence, folder: str) -> str:
    """Returns the file's content hash."""
    packed = msgpack.packb(
        {method: each.pairs for method, each in evidence.items()}, unicode_errors=_ANY_TEXT
    )
    digest = _hash(packed)
    with replacing(pairs_file_of(folder, digest), read_only=True) as file:
        file.write(packed)
    return digest


def read(folder: str, digest: str) -> Evidence:
    path = pairs_file_of(folder, digest)
    try:
        with open(path, "rb") as file:
            packed = file.read()
    except OSError as error:
        raise StoreError(f"{path}: cannot read a map's pairs: {error.strerror}") from None
    if _hash(packed) != digest:
        raise StoreError(f"{path}: the file of a map's pairs is damaged")
    found = msgpack.unpackb(packed, use_list=False, unicode_errors=_ANY_TEXT)
    return {method: Listed(list(pairs), 0) for method, pairs in found.items()}
