"""What `train_classifier` returns."""

from typing import Any, NamedTuple

from ftstore.builder.options import format_size
from ftstore.io.display import Part, as_html, as_text
from ftstore.quality.labels import Confusion, LabelScore, label_parts

THRESHOLD = 0.5  # at which labels are counted, where a text may have several


class ClassifierReport(NamedTuple):
    """The figures are from texts that the model had not learnt from. docs/classifiers.md explains them."""

    target: str
    digest: str
    size: int
    texts: int
    left_out: int  # rows with a label but no text
    held_out: int
    features: str
    epochs: int
    multi_label: bool
    precision_at_1: float | None  # None with too few texts to hold any out
    log_loss: float | None  # None also with several labels a text
    labels: dict[str, LabelScore]
    confusions: list[Confusion]
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """What `ftstore train-classifier --json` prints."""
        labels = {label: score._asdict() for label, score in self.labels.items()}
        return self._asdict() | {"labels": labels, "confusions": [each._asdict() for each in self.confusions]}

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        lines = [
            f"{self.target}: {format_size(self.size)}, from {self.texts:,} texts in {self.seconds:.1f} s",
            f"{self.epochs} epochs on {self.features}",
        ]
        if self.left_out:
            lines.append(f"rows with no text, left out: {self.left_out:,}")
        if self.precision_at_1 is None:
            lines.append("there are too few different texts to hold any out, so its accuracy is not known")
        else:
            loss = "" if self.log_loss is None else f", log loss {self.log_loss:.3f}"
            lines.append(
                f"on {self.held_out:,} held-out texts: precision at 1 {self.precision_at_1:.3f}{loss}"
            )
            if self.multi_label:
                lines.append(f"a text may have several labels; below, it gets those of at least {THRESHOLD}")
        return ["\n".join(lines), *label_parts(self.labels, self.confusions)]
