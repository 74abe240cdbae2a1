"""The peer of `ftstore serve`: the same routes over the fasttext module, on a free port of loopback."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ftstore.server.roster import Served, opening_of
from ftstore.server.running import serve
from ftstore.server.settings import Settings
from tools.benchmarks import models

LABEL_BYTES = len("__label__ceb")


class FastTextModel:
    """The calls that the routes make, each in the quickest way that the fasttext module allows."""

    def __init__(self, path: Path) -> None:
        import fasttext

        self.peer = fasttext.load_model(str(path))
        self.dim, self.size = self.peer.get_dimension(), len(self.peer.get_words())
        self.get, self.predict_only = self.peer.get_word_vector, False
        self._inner = SimpleNamespace(contents=SimpleNamespace(subwords=None))  # it is no token model
        self.labels = len(self.peer.labels) if self.peer.f.getArgs().model.name == "supervised" else 0

    def __len__(self) -> int:
        return self.size

    def __contains__(self, word: str) -> bool:
        return self.peer.get_word_id(word) >= 0

    def embed(self, texts: str | list[str], **_: object) -> np.ndarray | list[np.ndarray]:
        if isinstance(texts, str):
            return self.peer.get_sentence_vector(texts)
        return list(map(self.peer.get_sentence_vector, texts))

    def most_similar(
        self, positive: list[str], *_: object, topn: int, **__: object
    ) -> list[tuple[str, float]]:
        return [(word, cosine) for cosine, word in self.peer.get_nearest_neighbors(positive[0], topn)]

    def predict(self, texts: str | list[str], k: int, threshold: float, **_: object) -> list[Any]:
        if isinstance(texts, str):
            return [(label, p) for p, label in self.peer.f.predict(texts + "\n", k, threshold, "strict")]
        pairs = zip(*self.peer.predict(texts, k, threshold), strict=True)
        return [list(zip(labels, scores.tolist(), strict=True)) for labels, scores in pairs]


class FastTextRoster(dict[str, Any]):
    def names(self) -> list[str]:
        return list(self)

    def in_service(self, name: str) -> Served:
        return self[name]

    async def find(self, name: str, failed: Served | None = None) -> Served:
        return self[name]


def served(name: str, path: Path) -> Served:
    model = FastTextModel(path)
    return Served(name, model, model.labels, LABEL_BYTES, False, opening_of(name, content_hash="0" * 32), ())


def main() -> None:
    loaded: Any = FastTextRoster(en=served("en", models.ENGLISH), lid=served("lid", models.LANGUAGE_ID))
    loaded["en"].model.most_similar(["house"], topn=1)  # its first search composes every word's vector
    serve(loaded, Settings(port=0))


if __name__ == "__main__":
    main()
