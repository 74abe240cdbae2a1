"""Error for the size, on written files, beside compress-fasttext and faiss. Also draws the docs' plot."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from ftstore.evaluation import Evaluator, plot
from tools.benchmarks import contenders, handbook, models, pruning, queries
from tools.benchmarks.cache import built
from tools.benchmarks.contenders import mean_error, unit
from tools.benchmarks.pruning import PEER, Setting
from tools.benchmarks.scale import file_size, pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, number, size
from tools.benchmarks.timing import looping, race

NEEDS = (PEER, "gensim", "fasttext", "faiss", "matplotlib")
SAMPLE = pick(10_000, toy=100)
PLOT = pick(Path(__file__).parents[3] / "docs", toy=models.FOLDER) / "size-quality.png"
OVERLAP = "neighbour overlap"

# compress-fasttext's settings that come to each size in MB.
GRID = pick(
    {
        7: [(8000, 34_000, 150), (3000, 39_000, 150), (4000, 17_000, 300), (10_000, 45_000, 100)],
        14: [(8000, 34_000, 300), (3000, 40_000, 300), (20_000, 62_000, 150), (20_000, 100_000, 100)],
        28: [(20_000, 66_000, 300), (8000, 80_000, 300), (50_000, 115_000, 150), (10_000, 35_000, 0)],
    },
    toy={14: [(300, 300, 2), pruning.USUAL]},
)
CROWDED_GRID = pick([(70_000, 50_000, 100), (20_000, 50_000, 0), (140_000, 50_000, 50)], toy=[(300, 300, 0)])
# At each size: the most of the peer's error, the most error, and the most loss of a task's score.
FRACTIONS = {7: 0.5, 14: 0.25, 28: 0.25}
CEILINGS = {
    14: {"text": 0.0006, "vocabulary": 0.0022, "unseen": 0.0022},
    28: {"text": 0.0002, "vocabulary": 0.001, "unseen": 0.001, "typos": 0.001},
}
NEIGHBOURS = {7: 0.85, 14: 0.92, 28: 0.95}  # the least share of a stored word's ten nearest
SEARCH_TIMES_GENSIMS = 3
SCORE_LOSS = {14: 0.03, 28: 0.01}
DEFAULT_CEILINGS = {"text": 0.001, "vocabulary": 0.01, "unseen": 0.01, "typos": 0.01}


def run(table: Table) -> None:
    theirs = {megabytes: peer_files(models.ENGLISH, settings) for megabytes, settings in GRID.items()}
    ours = {megabytes: built(models.ENGLISH, size=file_size(megabytes)) for megabytes in GRID}

    for kind, error in errors(ftstore.open(built(models.ENGLISH)), models.ENGLISH).items():
        table.figure(
            f"English, default: 1 − cosine on {kind}", error, number, at_most(DEFAULT_CEILINGS[kind])
        )
    for megabytes, path in ours.items():
        targets = FRACTIONS[megabytes], CEILINGS.get(megabytes, {})
        compare(table, f"English at {megabytes} MB", models.ENGLISH, path, theirs[megabytes], *targets)
        report_search(table, megabytes, path)
    tenth = built(models.CROWDED, size=models.CROWDED.stat().st_size // 10)
    compare(table, "Crowded", models.CROWDED, tenth, peer_files(models.CROWDED, CROWDED_GRID), 0.5, {})
    beside_faiss(table)
    report_scores_and_plot(table, ours, theirs)


def peer_files(source: Path, settings: list[tuple[int, int, int]]) -> list[Path]:
    return [pruning.pruned(source, Setting(*setting)) for setting in settings]


@cache
def samples(source: Path) -> dict[str, tuple[list[str], np.ndarray]]:
    """Four kinds of word, with fasttext's vectors for them."""
    original = contenders.load("fasttext", source)
    kinds = {
        "text": queries.running_text(3 * SAMPLE),
        "vocabulary": queries.vocabulary(SAMPLE),
        "unseen": queries.unseen(SAMPLE),
        "typos": queries.typos(SAMPLE),
    }
    return {kind: (words, original.words(words)) for kind, words in kinds.items()}


def errors(model: Any, source: Path) -> dict[str, float]:
    return {
        kind: mean_error(np.array([model[word] for word in words]), truth)
        for kind, (words, truth) in samples(source).items()
    }


def compare(
    table: Table,
    name: str,
    source: Path,
    ours: Path,
    theirs: list[Path],
    fraction: float,
    ceilings: dict[str, float],
) -> None:
    """Each file is read by its own library. The peer gets its best setting for each kind of word."""
    sizes = [path.stat().st_size for path in theirs]
    table.figure(
        f"{name}: file", ours.stat().st_size, size, beside={f"{PEER} from": min(sizes), "to": max(sizes)}
    )
    others = [errors(pruning.load(path), source) for path in theirs]
    for kind, error in errors(ftstore.open(ours), source).items():
        best = min(other[kind] for other in others)
        most = min(fraction * best, ceilings.get(kind, 1))
        table.figure(f"{name}: 1 − cosine on {kind}", error, number, at_most(most), {PEER: best})


def report_search(table: Table, megabytes: int, path: Path) -> None:
    """Most of a sized file's words have no row. gensim searches the original."""
    model, name, words = ftstore.open(path), f"English at {megabytes} MB", queries.vocabulary(10)
    kept = model.info()["build"]["neighbours"]["stored"]
    table.figure(f"{name}: top-10 on stored words", kept, number, at_least(NEIGHBOURS[megabytes]))
    theirs = contenders.gensim_mapped(contenders.gensim_file(models.ENGLISH))
    ours = partial(model.most_similar, threads=1)
    searches = {
        OURS: ours,
        "gensim": theirs.most_similar,
        "approximate": partial(ours, approximate=True),
        "restrict_vocab": partial(ours, restrict_vocab=len(model) // 5),
    }
    seconds = race({key: looping(search, words) for key, search in searches.items()}, items=len(words))
    most = at_most(SEARCH_TIMES_GENSIMS * seconds["gensim"])
    table.figure(f"{name}: exact search", seconds[OURS], duration, most, {"gensim": seconds["gensim"]})
    for option in ("approximate", "restrict_vocab"):
        table.figure(f"{name}: search with `{option}`", seconds[option], duration, at_most(seconds[OURS]))


def beside_faiss(table: Table) -> None:
    """German with every word kept. faiss gets at least as many bytes a row: the fewest that divide `dim`."""
    import faiss

    original = ftstore.open(models.GERMAN)
    model = ftstore.open(built(models.GERMAN, size=pick(file_size(55), toy=file_size(10)), min_words="all"))
    words, rng = list(original), np.random.default_rng(11)

    def some_words(count: int) -> list[str]:
        return [words[at] for at in rng.permutation(len(words))[:count]]

    row_bytes = contenders.bytes_of_word_rows(model) / len(words)
    code_bytes = next((n for n in range(1, model.dim) if n >= row_bytes and model.dim % n == 0), model.dim)
    table.figure("German: bytes a row", row_bytes, beside={"faiss": code_bytes})
    quantizer = faiss.ProductQuantizer(model.dim, code_bytes, pick(8, toy=4))
    quantizer.train(unit(original[some_words(30_000)]))

    text = [token for token in " ".join(handbook.by_language()["de-DE"]).split() if token in original]
    for kind, sample, fraction in [("text", text[: 3 * SAMPLE], 0.5), ("vocabulary", some_words(SAMPLE), 1)]:
        truth = original[sample]
        ours = mean_error(model[sample], truth)
        theirs = mean_error(quantizer.decode(quantizer.compute_codes(unit(truth))), truth)
        table.figure(
            f"German: 1 − cosine on {kind}", ours, number, at_most(fraction * theirs), {"faiss": theirs}
        )


def report_scores_and_plot(table: Table, ours: dict[int, Path], theirs: dict[int, list[Path]]) -> None:
    evaluator = Evaluator(models.ENGLISH)
    results = {megabytes: evaluator(path) for megabytes, path in ours.items()}
    for megabytes in sorted(results.keys() & SCORE_LOSS.keys()):
        for score in results[megabytes].scores:
            if score.model and score.original:
                what, original = f"English at {megabytes} MB: {score.name}", score.original.value
                target = at_least(original * (1 - SCORE_LOSS[megabytes]))
                table.figure(what, score.model.value, number, target, {"the original": original})

    lowest = []
    for paths in theirs.values():
        measures = [evaluator(path).measures() for path in paths]
        best = {key: min(each[key] for each in measures) for key in measures[0]}
        lowest.append(best | {OVERLAP: max(each[OVERLAP] for each in measures)})
    plot(
        {"ftstore": list(results.values()), f"{PEER}, best setting": lowest},
        PLOT,
        ["text error", "vocabulary error", "unseen error", OVERLAP],
        "English fastText, 2.77 GB, against the original",
    )
