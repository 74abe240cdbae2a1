"""Error for the size on written files, beside compress-fasttext and faiss. Also draws the docs' plot.

compress-fasttext's files take minutes to make, so they are kept in the cache's `built` folder.
"""

import time
from functools import cache
from pathlib import Path
from typing import Any

import contenders
import handbook
import harness
import models
import numpy as np
import queries
from harness import verdict

import ftstore
from ftstore.evaluation import Evaluator, plot
from ftstore.model import inner

SETS = ("text", "vocabulary", "unseen", "typos")
# compress-fasttext's settings at each size, as (words, n-grams, code bytes). 0 bytes is float16.
GRID = {
    "7MB": [(8000, 34_000, 150), (3000, 39_000, 150), (4000, 17_000, 300), (10_000, 45_000, 100)],
    "14MB": [(8000, 34_000, 300), (3000, 40_000, 300), (20_000, 62_000, 150), (20_000, 100_000, 100)],
    "28MB": [(20_000, 66_000, 300), (8000, 80_000, 300), (50_000, 115_000, 150), (10_000, 35_000, 0)],
}
CROWDED_GRID = [(70_000, 50_000, 100), (20_000, 50_000, 0), (140_000, 50_000, 50)]
FRACTIONS = {"7MB": 0.5, "14MB": 0.25, "28MB": 0.25}
CEILINGS = {"14MB": (0.0006, 0.0022, 0.0022), "28MB": (0.0002, 0.001, 0.001, 0.001)}
SCORE_LOSS = {"14MB": 0.03, "28MB": 0.01}
PLOT = Path(__file__).parent.parent / "docs" / "size-quality.png"


@cache
def word_sets() -> list[list[str]]:
    return [
        queries.running_text(30_000),
        queries.vocabulary(10_000),
        queries.unseen(10_000),
        queries.typos(10_000),
    ]


def peer_path(source: Path, setting: tuple[int, int, int]) -> Path:
    return (
        models.CACHE / "built" / ("-".join(map(str, ["compress-fasttext", source.stem, *setting])) + ".bin")
    )


def peer_builds(source: Path, settings: list[tuple[int, int, int]]) -> float:
    """Seconds to load the model and make these files."""
    import compress_fasttext

    start = time.perf_counter()
    model = contenders.load_gensim(source)
    for words, ngrams, code in settings:
        pruned = compress_fasttext.prune_ft_freq(model, words, ngrams, pq=bool(code), qdim=code)
        pruned.save(str(peer_path(source, (words, ngrams, code))), separately=[])
    return time.perf_counter() - start


def peer_files(source: Path, settings: list[tuple[int, int, int]]) -> list[Path]:
    (models.CACHE / "built").mkdir(exist_ok=True)
    if missing := [setting for setting in settings if not peer_path(source, setting).exists()]:
        harness.isolated(peer_builds, source, missing)
    return [peer_path(source, setting) for setting in settings]


def mean_error(vectors: np.ndarray, truth: np.ndarray) -> float:
    vectors, truth = vectors.astype(np.float64), truth.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(truth, axis=1)
    return float(1 - ((vectors * truth).sum(axis=1) / np.maximum(lengths, 1e-300))[truth.any(axis=1)].mean())


def errors(source: Path, paths: list[Path], sets: list[list[str]]) -> list[list[float]]:
    """Each file is read by its own library, and the truth comes from fasttext."""
    import compress_fasttext

    original = contenders.load("fasttext", source)
    truths, found = list(map(original.words, sets)), []
    for path in paths:
        model: Any = (
            ftstore.open(path)
            if path.suffix == ".fts"
            else compress_fasttext.CompressedFastTextKeyedVectors.load(str(path))
        )
        found.append(
            [
                mean_error(np.array([model[w] for w in words]), truth)
                for words, truth in zip(sets, truths, strict=True)
            ]
        )
    return found


def megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"


def compare(
    label: str, source: Path, ours: Path, peers: list[Path], fraction: float, ceilings: tuple[float, ...]
) -> list[list[Any]]:
    own, *others = harness.isolated(errors, source, [ours, *peers], word_sets())
    best = np.min(others, axis=0)
    met = all(own <= fraction * best) and all(a <= b for a, b in zip(own, ceilings, strict=False))
    sizes = sorted(peers, key=lambda path: path.stat().st_size)
    return [
        [
            f"{label}: ftstore, {len(ftstore.open(ours)):,} words",
            megabytes(ours),
            *(f"{e:.5f}" for e in own),
            "",
        ],
        [
            f"compress-fasttext, best of {len(peers)} on each set",
            f"{megabytes(sizes[0])} to {megabytes(sizes[-1])}",
            *(f"{e:.5f}" for e in best),
            "",
        ],
        [
            "ftstore's share of that error",
            f"target {fraction}",
            *(f"{share:.2f}" if share < 10 else "above 10" for share in own / best),
            verdict(met),
        ],
    ]


def scores_and_plot(peers: dict[str, list[Path]]) -> None:
    evaluator, rows = Evaluator(models.ENGLISH), []
    results = {size: evaluator(models.built(models.ENGLISH, size=size)) for size in GRID}
    for size, loss in SCORE_LOSS.items():
        for score in results[size].scores:
            if score.model and score.original and score.change:
                estimates = [
                    f"{e.value:.3f} ({e.low:.3f} to {e.high:.3f})"
                    for e in (score.original, score.model, score.change)
                ]
                rows.append(
                    [
                        size,
                        score.name,
                        *estimates,
                        f"{loss:.0%}",
                        verdict(score.change.value >= -loss * score.original.value),
                    ]
                )
    harness.print_table(["size", "task", "original (95%)", "ftstore", "change", "within", ""], rows)
    theirs = [[evaluator(path).measures() for path in paths] for paths in peers.values()]
    lowest = [{key: min(found[key] for found in group) for key in group[0]} for group in theirs]
    series: dict[str, list[Any]] = {
        "ftstore": list(results.values()),
        "compress-fasttext, best setting": lowest,
    }
    plot(
        series,
        PLOT,
        ["text error", "vocabulary error", "unseen error"],
        "English fastText, 2.77 GB: mean 1 − cosine to the original",
    )


def german(path: Path) -> list[list[Any]]:
    """faiss gets at least as many bytes per row: the fewest that divide the dimension."""
    import faiss

    original, model = ftstore.open(models.built(models.GERMAN, codec="float32")), ftstore.open(path)
    words, rng = list(original), np.random.default_rng(11)
    sections = inner(model).open_files()[0].stored.sections
    row_bytes = sum(section.size for name, section in sections.items() if name.startswith("words.")) / len(
        words
    )
    code = next(size for size in range(int(np.ceil(row_bytes)), 301) if 300 % size == 0)
    quantizer = faiss.ProductQuantizer(300, code, 8)
    training = original[[words[i] for i in rng.choice(len(words), 30_000, replace=False)]]
    quantizer.train(training / np.maximum(np.linalg.norm(training, axis=1, keepdims=True), 1e-9))
    text = [
        token
        for p in handbook.paragraphs()
        if p.language == "de-DE"
        for token in p.text.split()
        if token in original
    ]
    own, peer = [], []
    for sample in (text[:30_000], [words[i] for i in rng.choice(len(words), 10_000, replace=False)]):
        truth = original[sample]
        unit = truth / np.maximum(np.linalg.norm(truth, axis=1, keepdims=True), 1e-9)
        own.append(mean_error(model[sample], truth))
        peer.append(mean_error(quantizer.decode(quantizer.compute_codes(unit)), truth))
    return [
        [
            f"ftstore, {megabytes(path)}",
            f"{row_bytes:.1f}",
            *(f"{e:.4f}" for e in own),
            verdict(own[0] <= peer[0] / 2 and own[1] < peer[1]),
        ],
        ["faiss PQ", code, *(f"{e:.4f}" for e in peer), ""],
    ]


def main() -> None:
    peers = {size: peer_files(models.ENGLISH, settings) for size, settings in GRID.items()}
    default = models.built(models.ENGLISH)
    [own] = harness.isolated(errors, models.ENGLISH, [default], word_sets())
    kept = own[0] <= 0.001 and max(own) <= 0.01
    rows = [
        [
            "English: ftstore's default, every word",
            megabytes(default),
            *(f"{e:.5f}" for e in own),
            verdict(kept),
        ]
    ]
    for size, paths in peers.items():
        ours = models.built(models.ENGLISH, size=size)
        rows += compare("English", models.ENGLISH, ours, paths, FRACTIONS[size], CEILINGS.get(size, ()))
    tenth = models.built(models.CROWDED, size=models.CROWDED.stat().st_size // 10)
    rows += compare("Crowded", models.CROWDED, tenth, peer_files(models.CROWDED, CROWDED_GRID), 0.5, ())
    harness.print_table(["mean 1 − cosine", "size", *SETS, ""], rows)
    rows = harness.isolated(german, models.built(models.GERMAN, size="55MB", min_words="all"), threads=2)
    harness.print_table(["German, every word kept", "bytes per row", "text", "vocabulary", ""], rows)
    scores_and_plot(peers)


if __name__ == "__main__":
    main()
