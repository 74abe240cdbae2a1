"""Stand-ins for what users will ask of a model: running text, its vocabulary, and unseen words."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, cycle, filterfalse, islice
from typing import NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import SourceError
from ftstore.format.assemble import pack
from ftstore.format.contents import Words
from ftstore.io.disk import StrPath
from ftstore.io.lines import is_utf8, name_of, read_lines
from ftstore.model import Model, inner
from ftstore.model.frequencies import Use, random_words, stored_use, whole_vocabulary
from ftstore.quality.stand_ins import word_pool
from ftstore.tables.corpora import begins_with_json, format_by_name, without_labels

# Seeds. What the builder fits, what it checks, and what `ftstore eval` measures never share one.
FIT, CHECK, REPORT, EVALUATE = range(4)
_MAX_CORPUS_UNSEEN = 500_000
_LINES_AT_ONCE = 2000
_STRAY_LINES = 0.01  # with a smaller share of broken lines, the counts hardly change
_UNSEEN_SHARES = (0, 0, 0.3, 1)  # of a made-up text's tokens; all, as in a language without spaces
_PLAIN_TEXT_ONLY = "a corpus must be plain text, so save the texts alone, one on each line"
_FIRST_LINES = 10  # a JSON object's first key may be on a line of its own


class Samples(NamedTuple):
    text: list[bytes]  # drawn evenly if the words' use is not known
    vocabulary: list[bytes]
    unseen: list[bytes]  # empty for a model without n-grams


def check_corpus(path: StrPath) -> None:
    """Refuse a table, whose keys, quotes and other columns would be counted as words."""
    if (kind := format_by_name(path)) != "lines":
        raise SourceError(
            f"{name_of(path)}: its name says that it is a {kind} table; {_PLAIN_TEXT_ONLY}, as a .txt file"
        )
    if os.path.isfile(path):  # looking into a pipe would use up its first lines
        _refuse_json(path, list(islice(read_lines(path), _FIRST_LINES)))


def _refuse_json(path: StrPath, lines: list[str]) -> None:
    if begins_with_json("\n".join(lines[:_FIRST_LINES])):
        raise SourceError(f"{name_of(path)}: it begins with a JSON object; {_PLAIN_TEXT_ONLY}")


def corpus_batches(path: StrPath) -> Iterator[list[str]]:
    lines = read_lines(path)
    while batch := list(islice(lines, _LINES_AT_ONCE)):
        yield batch


def text_batches(path: StrPath, model: Model) -> Iterator[list[str]]:
    """A corpus's lines as `model` should get them. Only a classifier knows what to do with labels."""
    is_classifier = inner(model).contents.classifier is not None
    for number, batch in enumerate(corpus_batches(path)):
        if number == 0:
            _refuse_json(path, batch)
        yield batch if is_classifier else list(map(without_labels, batch))


def batches_to_count(path: StrPath, model: Model) -> Iterator[list[str]]:
    """As `text_batches`, but raises at the end if another encoding has hidden the model's words.

    Web text has a stray byte here and there. In another encoding, most lines with an accent have one.
    """
    lines = accented = broken = 0
    for batch in text_batches(path, model):
        lines += len(batch)
        for line in filterfalse(str.isascii, batch):
            accented += 1
            broken += not is_utf8(line) and _in_another_encoding(line, model)
        yield batch
    if broken > max(accented / 2, _STRAY_LINES * lines):
        raise SourceError(
            f"{name_of(path)}: {broken:,} of its {lines:,} lines are not UTF-8; save it as UTF-8"
        )


def _in_another_encoding(line: str, model: Model) -> bool:
    """A line that was cut in the middle of a character has far more whole ones than stray bytes."""
    whole = line.encode("utf-8", "ignore").decode()
    if len(line) - len(whole) <= len(whole) - len(whole.encode("ascii", "ignore")):
        return False
    return not any(not is_utf8(word) and word in model for word in line.split())


def held_out(line: str) -> bool:
    """A fifth of a classifier's corpus is never fitted to, so that agreement on it is honest."""
    return zlib.crc32(kernels.encode(line)) % 5 == 0


def _tokens(lines: list[str], model: Model) -> Counter[str]:
    return Counter(chain.from_iterable(model.tokenize(lines, pooling="mean")))


def _classifier_tokens(lines: list[str], model: Model) -> Counter[str]:
    """Its rule skips labels, and reads an end-of-sentence token after each line."""
    fitted = [without_labels(line) for line in list(filterfalse(held_out, lines)) or lines]
    return _tokens(fitted, model) + Counter({"</s>": len(fitted)})


def classifier_tokens(model: Model, lines: list[str]) -> list[list[str]]:
    """The tokens whose word n-grams a classifier reads: no labels, and up to the first end of sentence."""
    labels, found = set(model.labels), []
    for tokens in model.tokenize(lines, pooling="mean"):
        tokens = [*tokens, "</s>"]
        tokens = tokens[: tokens.index("</s>") + 1]
        found.append([t for t in tokens if not (t in labels or t.startswith("__label__")) or t in model])
    return found


def use_of(model: Model, corpus: StrPath | None = None) -> Use:
    core = inner(model).core
    contents = core.contents
    use = stored_use(whole_vocabulary(contents))
    if corpus is None:
        return use
    prior = use.stored
    counts, others = np.zeros(len(prior)), Counter[str]()
    for batch in batches_to_count(corpus, model):
        seen = _tokens(batch, model) if contents.classifier is None else _classifier_tokens(batch, model)
        for token, count in seen.items():
            if 0 <= (index := core.index(token)) < len(counts):
                counts[index] += count
            else:
                others[token] += count
        if len(others) > 2 * _MAX_CORPUS_UNSEEN:
            others = Counter(dict(others.most_common(_MAX_CORPUS_UNSEEN)))
    if not counts.any() and not (others and contents.composes):
        raise SourceError(f"{corpus}: no word of this corpus has a vector in {model.name}")
    # Good-Turing: words seen once tell how much of further text will be words not seen yet.
    counts += prior * max(1, (counts == 1).sum())
    kept = others.most_common(_MAX_CORPUS_UNSEEN if contents.composes else 0)
    other_counts = np.array([count for _, count in kept], np.float64)
    total = counts.sum() + other_counts.sum()
    return Use(counts / total, pack(word for word, _ in kept), other_counts / total, True, total)


def draw(model: Model, use: Use, size: int, seed: int, words: Words | None = None) -> Samples:
    """`use.stored` is over `words`, by default the model's own."""
    rng = np.random.default_rng(seed)
    words = whole_vocabulary(inner(model).contents).words if words is None else words
    evenly = rng.choice(words.size, min(size, words.size), replace=False)
    unseen = unseen_words(model, size, rng) if model.composes else []
    return Samples(_running_text(words, use, size, rng), list(map(words.at, evenly)), unseen)


def _running_text(words: Words, use: Use, size: int, rng: np.random.Generator) -> list[bytes]:
    shares = np.concatenate([use.stored, use.other_shares])
    picks = rng.choice(len(shares), size, p=shares / shares.sum()).tolist()
    return [words.at(i) if i < words.size else use.others.at(i - words.size) for i in picks]


def unseen_words(model: Model, size: int, rng: np.random.Generator) -> list[bytes]:
    """Typos of stored words, and the start of one joined to the end of another, as new words are."""
    core = inner(model).core
    pool = word_pool(core.contents, rng)
    made = []
    draws = zip(rng.integers(pool.size, size=(size, 2)).tolist(), rng.random((size, 3)).tolist(), strict=True)
    for (first, second), (kind, place, other_place) in draws:
        word, other = (pool.at(i).decode("utf-8", "surrogateescape") for i in (first, second))
        new = _misspelt(word, other, kind, int(place * len(word)), int(other_place * len(other)))
        if new and core.index(new) < 0:
            made.append(kernels.encode(new))
    return made


def _misspelt(word: str, other: str, kind: float, at: int, other_at: int) -> str:
    """`kind` is random, from 0 to 1: half give a blend, and the rest one of four typos."""
    letter = other[other_at : other_at + 1]
    if kind < 0.5:  # blended
        return word[: (len(word) + at + 2) // 2] + other[(len(other) + other_at) // 2 :]
    if kind < 0.625:  # left out
        return word[:at] + word[at + 1 :]
    if kind < 0.75:  # put in
        return word[:at] + letter + word[at:]
    if kind < 0.875:  # replaced
        return word[:at] + letter + word[at + 1 :]
    return word[:at] + word[at + 1 : at + 2] + word[at : at + 1] + word[at + 2 :]  # swapped


def texts(model: Model, size: int, seed: int, corpus: StrPath | None = None) -> list[str]:
    """Lines drawn evenly from `corpus`; without one, of 1 to 40 made-up tokens."""
    rng = np.random.default_rng(seed)
    if corpus is None:
        lengths = np.exp(rng.uniform(0, np.log(41), size)).astype(int).tolist()
        tokens = iter(_made_up_tokens(model, lengths, rng))
        return [" ".join(islice(tokens, length)) for length in lengths]
    if not (lines := drawn_evenly(text_batches(corpus, model), size, rng)):
        raise SourceError(f"{corpus}: the corpus has no text")
    return lines


def drawn_evenly(batches: Iterable[list[str]], size: int, rng: np.random.Generator) -> list[str]:
    """Up to `size` of the texts that are not blank."""
    keyed: list[tuple[float, str]] = []
    for batch in batches:
        keys = rng.random(len(batch)).tolist()
        keyed += [(key, line) for key, line in zip(keys, batch, strict=True) if line.strip()]
        if len(keyed) > 2 * size:
            keyed = sorted(keyed)[:size]
    return [line for _, line in sorted(keyed)[:size]]


def _made_up_tokens(model: Model, lengths: list[int], rng: np.random.Generator) -> list[str]:
    """Words drawn by their use. A stored word reads no character n-gram, so some texts get unseen ones."""
    core, total = inner(model).core, sum(lengths)
    shares = stored_use(core.contents.vocabulary).stored
    if 0 <= (end := core.index("</s>")) < len(shares):
        shares[end] = 0
    if not shares.any():
        return [word.decode() for word in random_words(total, rng)]
    tokens = list(map(core.word, rng.choice(len(shares), total, p=shares / shares.sum()).tolist()))
    if model.composes and (unseen := unseen_words(model, len(lengths), rng)):
        chances = np.repeat(rng.choice(_UNSEEN_SHARES, len(lengths)), lengths)
        places = np.flatnonzero(rng.random(total) < chances).tolist()
        for at, word in zip(places, cycle(unseen)):
            tokens[at] = word.decode("utf-8", "surrogateescape")
    return tokens
