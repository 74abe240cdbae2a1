"""What `train` returns when it extends a model."""

from typing import NamedTuple

from ftstore.builder.options import format_size
from ftstore.errors import quoted
from ftstore.io.display import as_html


class ExtensionReport(NamedTuple):
    """What was added, and how far to trust it. Fields that `build` also reports mean the same here."""

    target: str
    digest: str
    size: int
    words: int  # with the added ones, which come last
    added: int
    examples: tuple[str, ...]  # the commonest of the added words
    without_context: int  # new words that were left out, since no known word is near them
    held_out: int  # known words, about as common in the corpus as the added ones, that were treated as new
    found: float | None  # the share of those whose true vector was among the ten nearest to their estimate
    seconds: float
    remarks: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        return as_html([str(self)])

    def __repr__(self) -> str:
        examples = ", such as " + ", ".join(map(quoted, self.examples)) if self.examples else ""
        lines = [
            f"{self.target}: {format_size(self.size)}, {self.words:,} words",
            f"words added: {self.added:,}{examples}",
        ]
        if self.without_context:
            lines.append(f"new words with no known word near them, left out: {self.without_context:,}")
        lines += self.remarks
        if self.found is not None:
            lines.append(
                f"the true vector was among the ten nearest for {self.found:.0%} "
                f"of {self.held_out:,} known words that were treated as new"
            )
        return "\n".join([*lines, f"extended in {self.seconds:.1f} s"])
