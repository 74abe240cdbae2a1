"""What counts as a batch of texts, and what to say when its tokens look wrong."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ftstore import kernels
from ftstore.errors import CoverageWarning, NotTokensError, OptionError


def is_one_text(texts: Any) -> bool:
    return isinstance(texts, (str, bytes)) or kernels.is_missing(texts)


def as_sequence(items: Any) -> Sequence[Any]:
    """A list or tuple of the elements of any iterable, numpy array, or pandas or pyarrow column."""
    if isinstance(items, (list, tuple)):
        return items
    # Of the type, since a pandas Series shows its index's labels as attributes.
    if hasattr(type(items), "columns"):
        raise TypeError("expected one column of texts, not a whole table")
    for method in ("to_pylist", "tolist"):
        if hasattr(type(items), method):
            values = getattr(items, method)()
            return values if isinstance(values, list) else [values]
    return list(items)


def as_texts(texts: Any) -> Sequence[Any]:
    """As `as_sequence`, but an array of one column is that column, and a mapping is refused."""
    if isinstance(texts, (list, tuple)):
        return texts
    if isinstance(texts, Mapping):
        raise TypeError(
            f"expected texts, not a {type(texts).__name__}: pass one of its columns or its values"
        )
    rows = as_sequence(texts)
    return [row[0] for row in rows] if tuple(getattr(texts, "shape", ()))[1:] == (1,) else rows


def as_batch(texts: Any) -> Any:
    """As `as_texts`, but a column of strings that lies in Arrow's layout stays in its buffers."""
    if isinstance(texts, (list, tuple)) or hasattr(type(texts), "columns"):
        return as_texts(texts)
    column = texts
    if any(kind.__module__.partition(".")[0] == "pandas" for kind in type(texts).__mro__):
        # pandas exports its other columns too, but by converting them.
        in_arrow = str(getattr(getattr(texts, "dtype", None), "storage", "")).startswith("pyarrow")
        column = getattr(texts, "array", texts).__arrow_array__() if in_arrow else None
    if not (hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")):
        return as_texts(texts)
    if hasattr(column, "validate"):
        # Only pyarrow knows its buffers' sizes. It checks the outer offsets, and the kernels the others.
        try:
            column.validate()
        except (ValueError, IndexError) as error:
            raise OptionError(f"the column is damaged: {error}") from None
    found = kernels.column_of(column)
    return as_texts(texts) if found is None else found


def usual_length(texts: Any) -> int:
    """The mean length of a few texts that are spread over a batch."""
    if isinstance(texts, kernels.Column):
        return texts.usual_length()
    sample = texts[:: len(texts) // 16 + 1]
    return sum(len(text) for text in sample if hasattr(text, "__len__")) // max(1, len(sample))


class Monitor:
    """Gives each warning once for a model."""

    def __init__(self, name: str) -> None:
        self.name, self.total = name, kernels.Tally()
        self.warned_of_lost = self.warned_of_phrases = False

    def add(self, tokens: int, lost: int) -> bool:
        """Count a call, and say whether it lost anything."""
        self.total.tokens += tokens
        self.total.lost += lost
        return lost > 0

    def check_lost(self, tokens: int, lost: int) -> None:
        """Judge a call that `total` includes. One unknown word means little after many known ones."""
        many = 2 * self.total.lost > self.total.tokens or (lost >= 8 and 3 * lost > tokens)
        if many and not self.warned_of_lost:
            self.warned_of_lost = True
            self._warn(
                f"{lost:,} of {tokens:,} tokens had no vector; compare the texts with the model's words, "
                "and try the tokenizer 'auto' if it is not in use"
            )

    def check_phrases(self, tally: kernels.Tally) -> None:
        advice = "pass each text as one string, or split it into words"
        if tally.sentences and 2 * tally.phrases >= tally.listed:
            raise NotTokensError(f"{self.name}: the token lists hold whole texts: {advice}")
        if not self.warned_of_phrases:
            self.warned_of_phrases = True
            self._warn(
                f"{tally.phrases:,} listed tokens hold a space or a full stop and are not stored: {advice}"
            )

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.name}: {message}", CoverageWarning, stacklevel=5)
