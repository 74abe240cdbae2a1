"""spaCy's `vocab` folder: a matrix, and a map to its rows from the hashes of words, or floret's hashing."""

import re
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from ftstore.errors import SourceError
from ftstore.format import assemble
from ftstore.format.contents import TextRule, Words
from ftstore.io.blobs import Blob, read_json
from ftstore.io.faults import AbsentError, naming
from ftstore.sources import arrays, floret, parsing_kernels
from ftstore.sources.base import Source, source_of

MARKER = "key2row"
_WORD = re.compile(r"[^\s=|]{1,40}")  # strings.json also has labels such as Case=Nom|Number=Sing
_FEWEST_EXAMPLES = 10_000  # a pipeline that has read no text has only its tokenizer's exceptions

# spaCy does not hash these strings: each one's key is its position here.
_SYMBOLS = " ".join(
    [
        " IS_ALPHA IS_ASCII IS_DIGIT IS_LOWER IS_PUNCT IS_SPACE IS_TITLE IS_UPPER LIKE_URL LIKE_NUM",
        "LIKE_EMAIL IS_STOP IS_OOV_DEPRECATED IS_BRACKET IS_QUOTE IS_LEFT_PUNCT IS_RIGHT_PUNCT IS_CURRENCY",
        *(f"FLAG{number}" for number in range(19, 64)),
        "ID ORTH LOWER NORM SHAPE PREFIX SUFFIX LENGTH CLUSTER LEMMA POS TAG DEP ENT_IOB ENT_TYPE HEAD",
        "SENT_START SPACY PROB LANG ADJ ADP ADV AUX CONJ CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT",
        "SCONJ SYM VERB X EOL SPACE",
        *(f"DEPRECATED{number:03}" for number in range(1, 277)),
        "PERSON NORP FACILITY ORG GPE LOC PRODUCT EVENT WORK_OF_ART LANGUAGE LAW DATE TIME PERCENT MONEY",
        "QUANTITY ORDINAL CARDINAL acomp advcl advmod agent amod appos attr aux auxpass cc ccomp complm",
        "conj cop csubj csubjpass dep det dobj expl hmod hyph infmod intj iobj mark meta neg nmod nn",
        "npadvmod nsubj nsubjpass num number oprd obj obl parataxis partmod pcomp pobj poss possessive",
        "preconj prep prt punct quantmod relcl rcmod root xcomp acl ENT_KB_ID MORPH ENT_ID IDX _",
    ]
).split(" ")


def read(member: Callable[[str], Blob]) -> Source:
    try:
        with naming("vectors.cfg"):
            settings = read_json(member("vectors.cfg"), dict)
    except AbsentError:  # before spaCy 3.2
        settings = {}
    if (mode := settings.get("mode", "default")) not in ("default", "floret"):
        raise SourceError(f"vectors.cfg: the mode {mode!r:.40} is unknown; default and floret can be read")
    with naming("vectors"):
        matrix = member("vectors")
        vectors = arrays.read_npy(matrix)
    if not vectors.size:
        raise SourceError("this pipeline has no word vectors; spaCy's md and lg pipelines do")
    lower = settings.get("attr") in ("LOWER", _SYMBOLS.index("LOWER"))
    if mode == "floret":
        return _floret(member, settings, matrix, vectors, lower)
    with naming("key2row"):
        key_map = member("key2row")
        keys, rows = _key_map(key_map, len(vectors) if vectors.ndim else 0)
    with naming("strings.json"):
        listed = member("strings.json")
        strings, hashes = _strings(listed)

    order = np.argsort(hashes)
    places = order[np.minimum(np.searchsorted(hashes[order], keys), len(order) - 1)]
    named = hashes[places] == keys
    # spaCy can keep a key and lose its string. If most are so, the two files do not belong together.
    unnamed = int(np.sum(~named))
    if 2 * unnamed > len(keys):
        raise SourceError(f"strings.json lacks the words of {unnamed:,} of the {len(keys):,} keys in key2row")
    table = arrays.dense_table(vectors, matrix.scratch, rows[named])
    size = len(matrix.data) + len(key_map.data) + len(listed.data)
    words = assemble.take_words(strings, places[named])
    source = source_of("spacy", vectors.shape[1], words, table, size=size, text=TextRule(lower=lower))
    remark = f"keys that have no word in strings.json, left out: {unnamed:,}"
    return source._replace(remarks=(remark,) if unnamed else ())


def _floret(
    member: Callable[[str], Blob], settings: dict[str, Any], matrix: Blob, vectors: np.ndarray, lower: bool
) -> Source:
    """The strings that the pipeline has met are no vocabulary, but they show a build what words are like."""
    with naming("vectors"):
        table = arrays.dense_table(vectors, matrix.scratch)
    with naming("strings.json"):
        strings = read_json(member("strings.json"), list)
    words = dict.fromkeys(text for text in strings if isinstance(text, str) and _WORD.fullmatch(text))
    examples = assemble.pack(words) if len(words) >= _FEWEST_EXAMPLES else None
    with naming("vectors.cfg"):
        return floret.table_source(
            "spacy", settings, vectors.shape[1], table, len(matrix.data), examples, lower
        )


def _key_map(blob: Blob, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        pairs = msgpack.unpackb(blob.data.data, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise SourceError("it is not msgpack, or is cut short") from error
    if not isinstance(pairs, dict) or not all(
        type(key) is int and key >= 0 and type(row) is int and 0 <= row < row_count
        for key, row in pairs.items()
    ):
        raise SourceError(f"it is not a map from keys to the {row_count:,} rows")
    return np.fromiter(pairs, np.uint64), np.fromiter(pairs.values(), np.int64)


def _strings(blob: Blob) -> tuple[Words, np.ndarray]:
    """Every string that may have a vector, and the key of each."""
    strings = arrays.pack_keys(_SYMBOLS + read_json(blob, list))
    hashes = parsing_kernels.murmur_hashes(strings.data, strings.offsets)
    hashes[: len(_SYMBOLS)] = np.arange(len(_SYMBOLS))
    return strings, hashes
