"""What a build tries to keep. All that differs between the kinds of model is behind this."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ftstore.builder.candidates import Candidates, Policy
from ftstore.builder.measuring import HeldOut
from ftstore.builder.promise import Promise, Reference
from ftstore.builder.weighing import Importance
from ftstore.format.contents import Contents


class Objective(ABC):
    policy: ClassVar[Policy]
    # As many bytes as the measured figures can take in the file's notes.
    blank_figures: ClassVar[dict[str, Any]] = {
        "cosines": {"text": 0.0, "vocabulary": 0.0, "unseen": 0.0},
        "neighbours": {"stored": 0.0, "unseen": 0.0},
    }

    def forms(self, candidates: Candidates) -> list[Candidates]:
        """The forms in which the rows may be coded. The first that fits the size is taken."""
        return [candidates]

    @abstractmethod
    def weigh(self, candidates: Candidates, *, sized: bool) -> Importance:
        """How much each row matters; `sized` if the rows will compete for a size."""

    @abstractmethod
    def promise(self, reference: Reference) -> Promise:
        """What a default build must keep of `reference`, and how that is measured."""

    def test_texts(self, candidates: Candidates) -> tuple[list[str], str | None]:
        """Whole texts on which the report compares labels, and what it calls them."""
        return [], None

    def report(self, held_out: HeldOut, contents: Contents, kept: dict[str, float] | None) -> dict[str, Any]:
        """The figures of a finished file. `kept`: the neighbours, if known."""
        return held_out.figures(contents, kept)
