"""Training beside gensim, fasttext and fasttext-new: time, quality over three seeds, memory; new words."""

import json
from collections import Counter
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ftstore
from tools.benchmarks import cache, contenders, extending, internals, models, peers, prepare
from tools.benchmarks.peers import Contest, Races
from tools.benchmarks.processes import isolated, memory
from tools.benchmarks.scale import MB, pick
from tools.benchmarks.table import OURS, Table, at_least, at_most, duration, number, size
from tools.benchmarks.timing import processor, race, wall

NEEDS = ("gensim", "fasttext", "scipy")
PEERS = ("gensim", "fasttext", "fasttext-new")
METHODS, SEEDS = ("skipgram", "cbow"), pick((1, 2, 3), toy=(1,))
DIMS, THREADS = pick((100, 300), toy=(8,)), pick((1, 2), toy=(1,))
SPEEDUP = 4
ANALOGY_WORDS, COMMON_WORDS, RARE_QUERIES = 15_000, 5_000, 2_000
RARE = {"rare words": range(5, 11), "unseen words": range(1, 5)}  # by their count; min_count is 5


class Setting(NamedTuple):
    every: int  # it trains on one line in so many
    epochs: int
    buckets: int
    method: str = METHODS[0]
    dim: int = DIMS[0]
    seed: int = SEEDS[0]
    threads: int = 1


# The peers take seconds to fill the usual two million buckets, which is not training.
FOR_TIME = Setting(every=10, epochs=1, buckets=pick(100_000, toy=500))
FOR_QUALITY = Setting(every=5, epochs=pick(5, toy=1), buckets=pick(2_000_000, toy=500))


def run(table: Table) -> None:
    contest = Contest(PEERS, speeds)
    for job in contest.jobs:
        table.speed(job, contest.times(job), SPEEDUP)
    for method in pick(METHODS, toy=METHODS[:1]):
        report_quality(table, FOR_QUALITY._replace(method=method))
    for dim in DIMS:
        with models.scratch() as folder:
            setting = FOR_QUALITY._replace(dim=dim)
            report = ftstore.train(corpus_of(setting), folder / "model.fts", **our_options(setting))
        training = {"the training": report.training_seconds}
        table.figure(f"the default build after training, {dim}-d", report.seconds, duration, beside=training)
    peak = isolated(peak_of_a_small_run, threads=2)
    table.figure("peak memory on the Lee corpus, with the build", peak, size, at_most(150 * MB))
    extending.run(table)


@cache.kept("corpus.txt", made_by=())
def thinned(target: Path, corpus: Path, every: int) -> None:
    with corpus.open("rb") as lines:
        target.write_bytes(b"".join(islice(lines, every - 1, None, every)))


def corpus_of(setting: Setting) -> Path:
    return thinned(models.CORPUS, setting.every)


def our_options(setting: Setting) -> dict[str, Any]:
    return {name: value for name, value in setting._asdict().items() if name != "every"}


def train_peer(peer: str, corpus: Path, setting: Setting) -> Any:
    _, epochs, buckets, method, dim, seed, threads = setting
    library = peers.load(peer)
    if peer == "gensim":
        options = {"vector_size": dim, "epochs": epochs, "workers": threads, "seed": seed, "bucket": buckets}
        return library.models.FastText(corpus_file=str(corpus), sg=int(method == "skipgram"), **options).wv
    if peer == "fasttext":  # which takes no seed as an argument
        library.FastText.unsupervised_default["seed"] = seed
    # On fewer threads, fastText leaves part of a small matrix as malloc gave it, and may stop at a NaN.
    threads = pick(threads, toy=prepare.FASTTEXT_THREADS)
    options = {"model": method, "dim": dim, "epoch": epochs, "thread": threads, "bucket": buckets}
    return library.train_unsupervised(str(corpus), lr=0.025, t=1e-3, verbose=0, **options)


def speeds(peer: str) -> Races:
    peers.load(peer)  # not timed
    corpus, races = corpus_of(FOR_TIME), {}
    with models.scratch() as folder:
        for threads, method, dim in product(THREADS, METHODS, DIMS):
            setting = FOR_TIME._replace(method=method, dim=dim, threads=threads)
            ours = partial(
                internals.train_without_building, corpus, folder / "none.fts", **our_options(setting)
            )
            jobs = {OURS: ours, peer: partial(train_peer, peer, corpus, setting)}
            clock = processor if threads == 1 else wall
            races[f"an epoch of {method}, {dim}-d, threads={threads}"] = race(
                jobs, turns=2, repeats=1, clock=clock
            )
    return races


def report_quality(table: Table, setting: Setting) -> None:
    """ftstore's mean should reach the worst seed of the better peer."""
    settings = [setting._replace(seed=seed) for seed in SEEDS]
    ours = [our_scores(each) for each in settings]
    theirs = {
        peer: [
            json.loads(peer_scores(corpus_of(each), models.ENGLISH_WEB, peer, each).read_text())
            for each in settings
        ]
        for peer in contenders.PEERS
    }
    for task in ours[0]:
        by_seed = {peer: [scores[task] for scores in runs] for peer, runs in theirs.items()}
        means = {peer: np.mean(values) for peer, values in by_seed.items()}
        target = at_least(min(by_seed[max(means, key=means.__getitem__)]))
        mean = np.mean([scores[task] for scores in ours])
        table.figure(f"{setting.method}: {task}", mean, number, target, beside=means)


def our_scores(setting: Setting) -> dict[str, float]:
    with models.scratch() as folder:
        ftstore.train(corpus_of(setting), folder / "model.fts", codec="float32", **our_options(setting))
        return scores(ftstore.open(folder / "model.fts"), corpus_of(setting), models.ENGLISH_WEB)


@cache.kept("scores.json", made_by=contenders.PEERS)
def peer_scores(target: Path, corpus: Path, reference: Path, peer: str, setting: Setting) -> None:
    target.write_text(json.dumps(scores(train_peer(peer, corpus, setting), corpus, reference)))


def units(model: Any, words: Any) -> np.ndarray:
    return contenders.unit(np.array([model[word] for word in words]))


def rows_of(name: str) -> list[list[str]]:
    lines = models.gensim_data(name).read_text("utf-8").lower().splitlines()
    return [line.split() for line in lines if line[0] not in "#:"]


def scores(model: Any, corpus: Path, reference: Path) -> dict[str, float]:
    """By the same code for every library's model."""
    counts, web = Counter(corpus.read_text("utf-8").split()), ftstore.open(reference)
    ranked = [word for word, _ in counts.most_common(ANALOGY_WORDS)]
    found = {
        "WordSim353": pair_score(model, "wordsim353.tsv"),
        "SimLex999": pair_score(model, "simlex999.txt"),
        "analogies": analogy_score(model, ranked),
    }
    common = [word for word in ranked[:COMMON_WORDS] if word in web]
    for name, span in RARE.items():
        words = [word for word, count in counts.items() if count in span and word in web]
        found[name] = rare_word_score(model, web, words[:: max(len(words) // RARE_QUERIES, 1)], common)
    return {name: float(score) for name, score in found.items()}


def pair_score(model: Any, name: str) -> float:
    from scipy.stats import spearmanr

    first, second, human = zip(*rows_of(name), strict=True)
    return spearmanr((units(model, first) * units(model, second)).sum(1), np.array(human, float)).statistic


def analogy_score(model: Any, words: list[str]) -> float:
    ranks, rows = {word: rank for rank, word in enumerate(words)}, units(model, words)
    questions = [row for row in rows_of("questions-words.txt") if all(word in ranks for word in row)]
    asked = np.array([[ranks[word] for word in row] for row in questions])
    fits = (rows[asked[:, 1]] - rows[asked[:, 0]] + rows[asked[:, 2]]) @ rows.T
    np.put_along_axis(fits, asked[:, :3], -np.inf, axis=1)
    return np.mean(fits.argmax(1) == asked[:, 3])


def rare_word_score(model: Any, web: ftstore.Model, words: list[str], common: list[str]) -> float:
    """The mean reciprocal rank, among common words, of the one that web-trained vectors put nearest."""
    answers = (units(web, words) @ units(web, common).T).argmax(1)
    fits = units(model, words) @ units(model, common).T
    return np.mean(1 / (fits >= np.take_along_axis(fits, answers[:, None], 1)).sum(1))


def peak_of_a_small_run() -> int:
    options = pick({}, toy={"dim": 8, "epochs": 1, "buckets": 500, "codec": "float32"})
    with models.scratch() as folder:
        ftstore.train(models.gensim_data("lee_background.cor"), folder / "lee.fts", **options)
    return memory("VmHWM")
