"""Fingerprints that tell users whether the vectors which they have stored can still be compared.

A language's is a hash of the files that make its vectors. The whole space's cannot be such a hash, since
it must outlast a language that comes or goes, and yet change if that comes back with another model. So the
catalog remembers what each language was when it was last in the space.
"""

from contextlib import suppress

from ftstore.errors import AlignmentError
from ftstore.store.catalog import Entry, Version
from ftstore.store.maps import Maps

_DIGITS = 16


def _hash(*parts: str) -> str:
    import hashlib

    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:_DIGITS]


def _files_of(state: Maps, name: str) -> tuple[str, str]:
    alignment = state.alignments.get(name)
    return state.entries[name].digest, "" if alignment is None else alignment.digest


def _own_words(entry: Entry) -> str:
    """Earlier releases did not note which own words move a vector, so all of theirs count."""
    if entry.own_effect is None:
        return entry.own_digest or ""
    return entry.own_effect


def of_languages(state: Maps) -> dict[str, str]:
    """The classifier has no part in these: it picks a text's model, and moves no model's vectors."""
    return {name: _hash(*_files_of(state, name), _own_words(state.entries[name])) for name in state.members()}


def following(last: Version, state: Maps) -> Version:
    """Raises AlignmentError if the store has no one space."""
    pivot, languages = _hash(*_files_of(state, state.pivot())), of_languages(state)
    remembered = last.languages if pivot == last.pivot else {}
    has_moved = any(remembered.get(name, now) != now for name, now in languages.items())
    if pivot == last.pivot and not has_moved:
        return Version(last.fingerprint, pivot, remembered | languages)
    # Chained, so that it never comes back to a value whose removed languages have been forgotten.
    return Version(_hash(last.fingerprint, *languages.values()), pivot, remembered | languages)


def updated(last: Version, state: Maps) -> Version:
    """While the store has no one space, the last version stands."""
    with suppress(AlignmentError):
        return following(last, state)
    return last
