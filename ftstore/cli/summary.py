"""What a run says at its end, on standard error."""

import os
from collections import Counter
from collections.abc import Sequence

from ftstore.tables.converting import Counts
from ftstore.tables.scores import Histogram

_LABELS_LISTED = 200
_PERCENTAGES = (1, 5, 10, 25, 50)


def of_shards(done: Sequence[Counts], earlier: int, column: str, rejects: str | None) -> list[str]:
    read, written = Counter[str](), Counter[str]()
    for counts in done:
        read.update(counts.read)
        written.update(counts.written)
    head = f"{some(len(done), 'shard')} finished" + (f", {earlier:,} of them earlier" if earlier else "")
    head += f": {some(read.total(), 'row')} read, {written.total():,} written"
    if stems := [counts.rejects for counts in done if counts.rejects]:
        folder = rejects or os.path.dirname(stems[0])
        head += f"; {some(sum(counts.rejected for counts in done), 'bad row')} set aside in {folder}"
    if rows := sum(counts.lacking for counts in done):
        head += f"; {lacking(rows, column)}"
    return [head, *_labels(read, written), *thresholds(done)]


def lacking(rows: int, column: str) -> str:
    return f"{some(rows, 'row')} had no key {column!r}, and so no text"


def _labels(read: Counter[str], written: Counter[str]) -> list[str]:
    if not any(read):
        return []
    labels = sorted(read, key=lambda label: (-read[label], label))
    rows = [("read", "written", "best label")]
    rows += [(f"{read[x]:,}", f"{written[x]:,}", x or "(none)") for x in labels[:_LABELS_LISTED]]
    if rest := labels[_LABELS_LISTED:]:
        sums = (sum(counter[label] for label in rest) for counter in (read, written))
        rows.append((f"{next(sums):,}", f"{next(sums):,}", f"({len(rest):,} more)"))
    return [f"{first:>14} {second:>14}  {label}" for first, second, label in rows]


def thresholds(done: Sequence[Counts]) -> list[str]:
    """Of the rows read. Those that tie are kept together, so the true number stands beside each share."""
    histogram = Histogram()
    for counts in done:
        histogram.add_packed(counts.scores)
    rows = [("to keep", "threshold", "rows kept")]
    for percentage in _PERCENTAGES:
        if (cut := histogram.cut(percentage / 100)) is None:
            return []
        threshold, kept = cut
        rows.append((f"{percentage}%", f"{threshold:.7f}".rstrip("0").rstrip("."), f"{kept:,}"))
    return [" ".join(f"{cell:>14}" for cell in row) for row in rows]


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
