"""Raw text: `tokenizer="words"`, `lower` and `coverage`, beside a regular expression in front of fasttext."""

import re
from pathlib import Path

import contenders
import handbook
import harness
import models
from harness import duration, verdict


def seconds(path: Path, texts: list[str]) -> list[float]:
    if path.suffix == ".fts":
        model = contenders.load("ftstore", path).model
        options = {"tokenizer": "words", "lower": True, "threads": 1}
        jobs = [lambda: model.embed(texts, **options), lambda: model.coverage(texts, **options)]
    else:
        peer, split = contenders.load("fasttext", path), re.compile(r"\w+").findall
        jobs = [
            lambda: peer.sentences([" ".join(split(text.lower())) for text in texts]),
            lambda: sum(peer.model.get_word_id(word) >= 0 for text in texts for word in split(text.lower())),
        ]
    return [harness.best_seconds(job) / len(texts) for job in jobs]


def main() -> None:
    texts = [paragraph.text for paragraph in handbook.paragraphs() if paragraph.language == "en-US"]
    peer, own = (
        harness.isolated(seconds, path, texts) for path in (models.ENGLISH, models.built(models.ENGLISH))
    )
    rows = [
        [job, duration(theirs), duration(ours), f"{theirs / ours:.1f}×", verdict(theirs >= 2 * ours)]
        for job, theirs, ours in zip(("`embed`", "`coverage`"), peer, own, strict=True)
    ]
    harness.print_table(
        ["a raw paragraph, split and lower-cased", "fasttext", "ftstore", "ratio", "2×"], rows
    )


if __name__ == "__main__":
    main()
