import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftstore
from ftstore.builder.codecs import Centred, Int8
from ftstore.cli import main
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents, Ngrams, Table
from ftstore.model import inner
from ftstore.model.geometry import unit_rows
from ftstore.sources.base import source_of

DIM, TOPICS, SIZE = 32, 150, 1200  # so a topic has eight words, and chance finds one word in 120
RNG = random.Random(0)
WORDS = list(dict.fromkeys("".join(RNG.choices("abcdefghijklmnop", k=7)) for _ in range(SIZE)))
NEW = [f"zz{'qrstuvwxyz'[n // 10]}{'qrstuvwxyz'[n % 10]}" for n in range(40)]  # word n is of topic n
TEXTS = [" ".join(WORDS[:9]), f"{WORDS[5].upper()}, unheard of {WORDS[-1]}!"]


def vectors():
    rng = np.random.default_rng(0)
    centres = np.tile(rng.standard_normal((TOPICS, DIM)), (SIZE // TOPICS, 1))
    return (3 * centres + rng.standard_normal((SIZE, DIM))).astype(np.float32)


def corpus(new=NEW):
    rng, lines = random.Random(new[0]), []
    for topic in list(range(TOPICS)) * 10:
        lines.append([*rng.sample(WORDS[topic::TOPICS], 5), rng.choice(WORDS), *new[topic : topic + 1]])
        rng.shuffle(lines[-1])
    return lines


def built(path, **options):
    counts = 10**6 // np.arange(1, SIZE + 1)
    ftstore.build((WORDS, vectors(), counts), path, threads=1, **options)


def raw(path):
    buckets = np.random.default_rng(1).standard_normal((500, DIM), np.float32) / 10
    vocabulary, ngrams = assemble.vocabulary(assemble.pack(WORDS))[0], assemble.dense_table(buckets)
    table = assemble.dense_table(vectors())
    writer.write(Contents(DIM, vocabulary, table, Ngrams(3, 4, 500, ngrams), raw=True), path)


def composing(path, **options):
    raw(path.with_name("raw.fts"))
    ftstore.build(path.with_name("raw.fts"), path, threads=1, **options)


def source(path):
    rows = (word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, vectors(), strict=True))
    path.write_bytes(f"{SIZE} {DIM}\n".encode() + b"\n".join(rows))


def with_basis(path):
    codec = Centred(Int8(DIM), np.eye(2, DIM, dtype=np.float32))
    table = Table((codec.tier(codec.encode(vectors())),), codec.basis)
    writer.write(Contents(DIM, assemble.vocabulary(assemble.pack(WORDS))[0], table), path)


def sharing(path):
    built(path, codec="float32")
    contents = inner(ftstore.open(path)).contents
    table = assemble.placed(assemble.dense_table(vectors()[:300]), np.arange(SIZE) % 300)
    writer.write(contents._replace(words=table), path)


MODELS = {
    "float32": lambda path: built(path, codec="float32"),
    "int8 with cells": lambda path: built(path, codec="int8", index=True),
    "pq with sketches": lambda path: built(path, codec="pq", size="90KB", min_words="all", index=True),
    "basis": with_basis,
    "shared rows": sharing,
    "n-grams": lambda path: composing(path, codec="int8"),
    "raw": raw,
    "source": source,
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    built(path := tmp_path_factory.mktemp("plain") / "m.fts", codec="float32")
    return path


def of_their_topics(model, new):
    """The share of `new` whose nearest old word is of their own topic."""
    nearest = (unit_rows(model[new]) @ unit_rows(model[WORDS]).T).argmax(axis=1)
    return np.mean(nearest % TOPICS == np.arange(len(new)))


def assert_unchanged(old, new):
    assert list(new)[: len(old)] == list(old)
    assert_array_equal(new[list(old)], old[list(old)])
    assert [new.count(word) for word in old] == [old.count(word) for word in old]
    if old.composes:
        assert_array_equal(new["unheard"], old["unheard"])
    for pooling in ["mean", "semantic"] if inner(old).pools_semantically else ["mean"]:
        assert_array_equal(new.embed(TEXTS, pooling=pooling), old.embed(TEXTS, pooling=pooling))


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_new_words_join_their_topics_and_nothing_else_changes(tmp_path, kind):
    MODELS[kind](tmp_path / "0")
    old = ftstore.open(tmp_path / "0")
    for turn, words in enumerate([NEW, [word + "s" for word in NEW]], 1):
        report = ftstore.train(corpus(words), tmp_path / str(turn), extend=old)
        new = ftstore.open(report.target)
        new.verify()
        assert (report.added, report.words, report.digest) == (len(words), len(new), new.digest)
        assert_unchanged(old, new)
        assert of_their_topics(new, words) >= 0.9
        every, units = list(new), unit_rows(new[list(new)])
        for word in words[::4]:
            cosines = units @ units[every.index(word)]
            exact = new.most_similar([new[word]], topn=5)
            assert exact[0][0] == word
            assert_allclose([cosine for _, cosine in exact], np.sort(cosines)[:-6:-1], atol=1e-5)
        if old.info()["search_index"]:
            asked = [*words, *WORDS[::30]]
            assert [new.most_similar([new[word]], approximate=True)[0][0] for word in asked] == asked
        old = new
    assert len(new.info()["word_tiers"]) == len(ftstore.open(tmp_path / "1").info()["word_tiers"])


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("golden/*.fts")), ids=lambda p: p.stem)
def test_every_kind_of_file_is_extended_or_refused(tmp_path, path, monkeypatch):
    for name in ("_FEWEST_KNOWN", "_KNOWN_PER_HELD_OUT"):  # some of these have only six words
        monkeypatch.setattr(f"ftstore.training.extending.extender.{name}", 5)
    old, rng = ftstore.open(path), random.Random(0)
    if old.labels or "subwords" in old.info():
        with pytest.raises(ftstore.SourceError, match="a classifier cannot" if old.labels else "token model"):
            ftstore.train(corpus(), tmp_path / "a.fts", extend=path)
        return
    words = [word for word in old if word.removeprefix("ticket-").isalnum()]  # a collection has such keys
    lines = [[*rng.sample(words, 4), rng.choice(NEW[:3])] for _ in range(200)]
    new = ftstore.open(ftstore.train(lines, tmp_path / "a.fts", extend=path, lower=False).target)
    assert_unchanged(old, new)
    assert sorted(list(new)[len(old) :]) == NEW[:3]
    for word in NEW[:3]:
        assert word in new
        assert new.most_similar([new[word]])[0][0] == word


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
def test_words_without_a_row_are_not_new_and_are_still_found(tmp_path, lee_lossless, lee_sentences):
    sized = ftstore.build(lee_lossless, tmp_path / "sized.fts", size=250_000, index=True)
    assert sized.rowless_words > 100
    old = ftstore.open(sized.target)
    report = ftstore.train(lee_sentences, tmp_path / "a.fts", extend=old, min_count=1)
    new = ftstore.open(report.target)
    assert_unchanged(old, new)
    assert len(new) == len(set(new)) == len(old) + report.added > len(old) + 64
    for word in list(new)[:: len(new) // 40]:
        for approximate in (False, True):
            assert word in dict(new.most_similar([new[word]], topn=30, approximate=approximate))


def test_a_raw_model_gets_the_vectors_of_its_finished_form(tmp_path):
    composing(tmp_path / "finished.fts", codec="float32")
    for name in ("raw", "finished"):
        ftstore.train(corpus(), tmp_path / name, extend=tmp_path / f"{name}.fts")
    assert_allclose(ftstore.open(tmp_path / "raw")[NEW], ftstore.open(tmp_path / "finished")[NEW], atol=1e-4)


def test_a_sources_shared_rows_are_stored_once(tmp_path, monkeypatch):
    table = assemble.dense_table(vectors(), order=np.arange(SIZE) % 300 + 600)
    shared = source_of("spacy", DIM, assemble.pack(WORDS), table, size=1)
    monkeypatch.setattr("ftstore.training.extending.extender.open_source", lambda *_: shared)
    new = ftstore.open(ftstore.train(corpus(), tmp_path / "a.fts", extend="vocab").target)
    assert [tier["rows"] for tier in new.info()["word_tiers"]] == [300, len(NEW)]
    assert_array_equal(new[WORDS], np.tile(vectors()[600:900], (4, 1)))


def test_the_report_tells_a_telling_corpus_from_a_useless_one(tmp_path, plain):
    good = ftstore.train(corpus(), tmp_path / "a.fts", extend=plain)
    tokens = [token for line in corpus() for token in line]
    random.Random(2).shuffle(tokens)
    useless = ftstore.train([tokens], tmp_path / "b.fts", extend=plain)
    assert good.held_out == useless.held_out == 120
    assert good.found > 0.9
    assert useless.found < 0.1
    assert "words added: 40, such as 'zz" in str(good)
    assert f"{good.found:.0%} of 120 known words" in str(good)


def test_which_words_are_new(tmp_path, plain):
    extra = [f"{WORDS[0].upper()} {WORDS[1]}, zzqq."] * 5 + ["lonely"] * 5 + [f"rare {WORDS[0]}"] * 4
    texts = [*map(" ".join, corpus()), *extra]
    report = ftstore.train(texts, tmp_path / "a.fts", extend=plain)
    assert set(ftstore.open(report.target)) - set(WORDS) == set(NEW)
    assert (report.without_context, report.examples[0]) == (1, "zzqq")
    as_typed = ftstore.train(texts, tmp_path / "b.fts", extend=plain, tokenizer="whitespace", min_count=4)
    assert "rare" in ftstore.open(as_typed.target)
    assert ftstore.open(as_typed.target).info()["tokenizer"] == "auto"
    again = ftstore.train(texts, tmp_path / "c.fts", extend=report.target)
    assert (again.added, again.digest) == (0, report.digest)


def test_the_command_gives_the_same_bytes_on_any_threads(tmp_path, plain, capsys):
    (tmp_path / "corpus.txt").write_text("\n".join(map(" ".join, corpus())))
    main(["train", str(tmp_path / "corpus.txt"), str(tmp_path / "a.fts"), "--extend", str(plain)])
    assert "words added: 40" in capsys.readouterr().out
    report = ftstore.train(iter(corpus()), tmp_path / "b.fts", extend=plain, threads=1)
    assert report.digest == ftstore.open(tmp_path / "a.fts").digest


def test_the_models_rows_are_not_loaded(tmp_path):
    rows = np.tile(vectors(), (125, 4))
    words = assemble.pack([*WORDS, *map(str, range(len(rows) - SIZE))])
    contents = Contents(4 * DIM, assemble.vocabulary(words)[0], assemble.dense_table(rows))
    writer.write(contents, tmp_path / "large.fts")
    tracemalloc.start()
    try:
        ftstore.train(corpus(), tmp_path / "a.fts", extend=tmp_path / "large.fts", threads=1)
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "option", [{"dim": 100}, {"method": "skipgram"}, {"epochs": 5}, {"size": "1MB"}, {"save_bin": "a.bin"}]
)
def test_options_for_a_new_model_are_refused(tmp_path, plain, option):
    with pytest.raises(ftstore.OptionError, match=f"{min(option)} does not apply with extend"):
        ftstore.train(corpus(), tmp_path / "a.fts", extend=plain, **option)


def test_new_words_never_change_how_other_texts_are_split(tmp_path):
    # A list of under 1,000 words is taken to be by frequency, and a longer one only if it looks so.
    words, target = WORDS[:990], tmp_path / "new.fts"
    ftstore.build((words, vectors()[:990]), tmp_path / "old.fts", codec="float32")
    texts = [[word for word in line if word in NEW or word in words] for line in corpus()]
    with pytest.raises(ftstore.SourceError, match="no word counts, and with 40 more words"):
        ftstore.train(texts, target, extend=tmp_path / "old.fts")
    assert not target.exists()
    ftstore.build((words, vectors()[:990], range(990, 0, -1)), tmp_path / "old.fts", codec="float32")
    assert ftstore.train(texts, target, extend=tmp_path / "old.fts").added == 40


def test_what_cannot_be_extended_is_refused(tmp_path, plain):
    contents, target = inner(ftstore.open(plain)).contents, tmp_path / "a.fts"
    output = assemble.dense_table(vectors()[:2])
    classifier = assemble.classifier(assemble.pack(["a", "b"]), np.array([2, 1]), output, "softmax", 1)
    writer.write(contents._replace(classifier=classifier), tmp_path / "classifier.fts")
    with pytest.raises(ftstore.SourceError, match=r"classifier\.fts: a classifier cannot be extended"):
        ftstore.train(corpus(), target, extend=tmp_path / "classifier.fts")
    with pytest.raises(ftstore.SourceError, match="stores only 0 of its words"):
        ftstore.train(["ein ganz anderer Text"] * 5, target, extend=plain)
    with pytest.raises(ftstore.WriteError, match="it is also an input"):
        ftstore.train(corpus(), plain, extend=plain)
    broken = vectors()
    broken[7] = np.nan
    with pytest.raises(ftstore.FtstoreError, match="NaN"):
        ftstore.train(corpus(), target, extend=(WORDS, broken))
    assert not target.exists()
