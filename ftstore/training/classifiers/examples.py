"""Labelled texts, read once: their spellings in memory, and their tokens and labels in scratch space."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import IO, NamedTuple

import numpy as np

from ftstore import kernels
from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import TextRule, Words
from ftstore.io.disk import writing
from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model.rules import tokenize
from ftstore.system import parallel
from ftstore.system.progress import progress
from ftstore.tables.labelled import LabelledBatch, LabelledTexts

MOST_LABELS = 100_000
END_OF_TEXT = 0  # the token that ends each text, spelt "</s>"
_END_OF_LABELS = -1
_UNREAD = re.compile(rb"(?<!\S)(__label__\S*|</s>(?!\S).*)")
_FEWEST_TO_JUDGE_LABELS = 100  # texts


class Examples(NamedTuple):
    """Text t has `tokens[token_ends[t]:token_ends[t + 1]]`, and its labels likewise."""

    name: str
    rule: TextRule
    spellings: Words  # of each token number
    tokens: np.ndarray  # uint32
    token_ends: np.ndarray  # int64
    label_names: list[str]
    label_counts: np.ndarray
    labels: np.ndarray  # int32
    label_ends: np.ndarray  # int64
    has_one_label_each: bool
    text_bytes: int
    left_out: int  # rows that have a label but no text, or the reverse

    @property
    def size(self) -> int:
        return len(self.token_ends) - 1

    def texts(self, picks: np.ndarray) -> list[bytes]:
        """Their tokens, with spaces between."""
        starts, stops = self.token_ends[picks].tolist(), (self.token_ends[picks + 1] - 1).tolist()
        runs = [self.tokens[start:stop] for start, stop in zip(starts, stops, strict=True)]
        numbers, places = np.unique(np.concatenate([self.tokens[:0], *runs]), return_inverse=True)
        words = np.array(assemble.unpack(self.spellings, numbers), object)[places].tolist()
        ends = np.cumsum([0, *map(len, runs)]).tolist()
        return [b" ".join(words[ends[at] : ends[at + 1]]) for at in range(len(runs))]

    def labels_of(self, picks: np.ndarray) -> list[list[int]]:
        starts, stops = self.label_ends[picks].tolist(), self.label_ends[picks + 1].tolist()
        return [self.labels[start:stop].tolist() for start, stop in zip(starts, stops, strict=True)]


def read_examples(
    source: LabelledTexts, rule: TextRule, scratch: Scratch, *, strict: bool = True, threads: int = 1
) -> Examples:
    """Unless it is `strict`, a text without a label is left out, as in fastText."""
    reader = _Reader(rule, strict)
    spooled = []

    def fill(label_file: IO[bytes]) -> None:
        spooled.append(scratch.spool(reader.tokens(reader.lines(source, label_file, scratch), threads)))

    try:
        marked_labels = scratch.filled(fill).view(np.int32)
    except OverflowError as error:
        raise SourceError(f"{source.name}: {error}") from None
    tokens, names = spooled[0].view(np.uint32), list(reader.label_numbers)
    labels, label_ends, counts = _without_marks(marked_labels, len(names), scratch)
    examples = Examples(
        name=source.name,
        rule=rule,
        spellings=reader.spellings(),
        tokens=tokens,
        token_ends=scratch.spool(_ends(tokens, END_OF_TEXT)).view(np.int64),
        label_names=names,
        label_counts=counts,
        labels=labels,
        label_ends=label_ends,
        has_one_label_each=reader.has_one_label_each,
        text_bytes=reader.text_bytes,
        left_out=reader.left_out,
    )
    _check_learnable(examples)
    return examples


class _Reader:
    def __init__(self, rule: TextRule, strict: bool) -> None:
        self._rule, self._strict = rule, strict
        self._is_compiled = rule.tokenizer in kernels.SPLITTINGS
        self._lexicon = building.Lexicon(str(rule.tokenizer) if self._is_compiled else "whitespace")
        self.label_numbers: dict[str, int] = {}
        self.has_one_label_each = True
        self.text_bytes = self.left_out = 0

    def tokens(self, blocks: Iterator[bytes], threads: int) -> Iterator[np.ndarray]:
        """A second thread numbers one block's tokens while the next block is read."""
        if threads == 1:
            yield from (self._lexicon.read(block, True) for block in blocks)
            return
        with ThreadPoolExecutor(1) as helper:
            earlier = helper.submit(self._lexicon.read, b"")
            for block in blocks:
                later = helper.submit(self._lexicon.read, block, True)
                yield earlier.result()
                earlier = later
            yield earlier.result()

    def lines(self, source: LabelledTexts, label_file: IO[bytes], scratch: Scratch) -> Iterator[bytes]:
        """Blocks with a text on each line. Writes the labels meanwhile."""
        with progress("reading", None, " texts") as advance:
            for batch in source.batches():
                texts, labels = self._usable(batch)
                if texts:
                    numbers = self._numbered_labels(labels, source.name)
                    with writing(scratch.folder):
                        label_file.write(numbers.data)
                    yield self._as_lines(texts)
                advance(len(batch.texts))

    def spellings(self) -> Words:
        lexicon = self._lexicon
        offsets = lexicon.offsets[1 : len(lexicon) + 1]
        return assemble.concatenate([assemble.pack(["</s>"]), Words(lexicon.data[: offsets[-1]], offsets)])

    def _usable(self, batch: LabelledBatch) -> tuple[list[str], list[tuple[str, ...]]]:
        texts, labels = [], []
        for index, (text, names) in enumerate(zip(batch.texts, batch.labels, strict=True)):
            has_text = bool(text) and not text.isspace()
            if has_text and names is not None:
                texts.append(text)
                labels.append(names)
            elif has_text and self._strict:
                advice = (
                    "each line needs a token that starts with __label__, and a table needs --from (format=)"
                )
                cause = f"; {advice}" if batch.where.endswith("line") else ""
                raise SourceError(f"{batch.place(index)} has no label: {quoted(text)}{cause}")
            elif has_text or names:
                self.left_out += 1
        return texts, labels

    def _numbered_labels(self, labels: list[tuple[str, ...]], name: str) -> np.ndarray:
        numbers, counts = self.label_numbers, np.fromiter(map(len, labels), np.int64)
        found = [numbers.setdefault(label, len(numbers)) for label in chain.from_iterable(labels)]
        if len(numbers) > MOST_LABELS:
            raise SourceError(f"{name}: it has over {MOST_LABELS:,} different labels, which is the limit")
        self.has_one_label_each &= bool((counts == 1).all())
        return np.insert(np.array(found, np.int32), np.cumsum(counts), _END_OF_LABELS)

    def _as_lines(self, texts: list[str]) -> bytes:
        """Leaves out what a classifier would not read: labels in the text, and whatever follows "</s>"."""
        tokenizer, lower, _ = self._rule
        if not self._is_compiled:
            texts = list(map(" ".join, tokenize(texts, tokenizer, lower)))
        lines = "\n".join([text.replace("\n", " ") for text in texts]) + "\n"
        data = kernels.encode(kernels.lowered(lines) if lower and self._is_compiled else lines)
        if tokenizer != "words":  # which cuts those into words and marks
            data = data.replace(b"\0", b" ")
            if b"__label__" in data or b"</s>" in data:
                data = _UNREAD.sub(b"", data)
        self.text_bytes += len(data)
        return data


def _ends(values: np.ndarray, mark: int) -> Iterator[np.ndarray]:
    """0, and then the place after each `mark`, as int64."""
    yield np.zeros(1, np.int64)
    for at in parallel.row_blocks(len(values), 1):
        yield np.flatnonzero(values[at] == mark).astype(np.int64) + (at.start + 1)


def _without_marks(marked: np.ndarray, kinds: int, scratch: Scratch) -> tuple[np.ndarray, ...]:
    """The labels alone, where each text's end, and how often each occurs."""
    blocks = [marked[at] for at in parallel.row_blocks(len(marked), 1)]
    labels = scratch.spool(block[block != _END_OF_LABELS] for block in blocks).view(np.int32)
    marks = scratch.spool(_ends(marked, _END_OF_LABELS)).view(np.int64)
    ends = scratch.spool(
        marks[at] - np.arange(at.start, at.stop) for at in parallel.row_blocks(len(marks), 1)
    )
    counts = np.zeros(kinds, np.int64)
    for at in parallel.row_blocks(len(labels), 1):
        counts += np.bincount(labels[at], minlength=kinds)
    return labels, ends.view(np.int64), counts


def _check_learnable(examples: Examples) -> None:
    name, names = examples.name, examples.label_names
    if not names:
        raise SourceError(f"{name}: it holds no text with a label")
    if len(names) == 1 and examples.label_counts[0] == examples.size:
        raise SourceError(
            f"{name}: every text has the label {quoted(names[0])}; a classifier needs at least two"
        )
    if examples.size >= _FEWEST_TO_JUDGE_LABELS and 2 * (examples.label_counts == 1).sum() > len(
        examples.labels
    ):
        raise SourceError(
            f"{name}: most texts have a label that no other text has, such as "
            f"{quoted(names[int(examples.label_counts.argmin())])}; check which column holds the labels"
        )
