"""Learning maps: from what, how well, and what is refused."""

import gzip

import numpy as np
import pytest
from floret_files import buckets, pipeline
from languages import dictionary, found, make_store, model_file, sentences, vectors, word, words

import ftstore
from ftstore import AlignmentError, OptionError, SourceError
from ftstore.store import fitting, pairs


@pytest.fixture
def store(tmp_path):
    with make_store(tmp_path, ("en", "de", "ru"), ()) as store:
        yield store


def parallel(language, count=300):
    return list(zip(sentences(language, count, 2), sentences("en", count, 2), strict=True))


def test_equal_spellings_align_the_other_words_too(store):
    before = store.entries(), store["de"].embed(sentences("de"), pooling="semantic")
    assert (
        np.mean((before[1] @ store["en"].embed(sentences("en"), pooling="semantic").T).argmax(1) == range(60))
        < 0.2
    )
    report = store.align("de", to="en")
    assert report[:5] == ("de", "en", "spelling", 70, 10) and report.accuracy >= 0.9
    assert found(store, "de") == 1 and store.alignments() == [report]
    assert store.entries() == before[0]
    assert np.array_equal(store["de"].embed(sentences("de"), pooling="semantic"), before[1])
    assert store.align("de", to="en") == report


@pytest.mark.parametrize(
    "given",
    [
        {"dictionary": dictionary("ru")},
        {"dictionary": dict(dictionary("ru"))},
        {"dictionary": np.array(dictionary("ru"))},
        {"dictionary": [(ours.upper(), theirs.title()) for ours, theirs in dictionary("ru")]},
        {"parallel": parallel("ru")},
        {"dictionary": dictionary("ru"), "parallel": parallel("ru")},
    ],
)
def test_pairs_align_across_scripts(store, given):
    report = store.align("ru", to="en", **given)
    assert report.method == " and ".join(given) and report.accuracy >= 0.9 and found(store, "ru") == 1


def test_the_accuracy_is_of_pairs_that_were_not_fitted(store):
    """With as many pairs as dimensions, a map fits any pairing."""
    shuffled = list(zip(words("ru")[:34], words("en")[:100:-1], strict=False))
    with pytest.raises(AlignmentError, match=r"too weak .* of 10 held-out .* supply a dictionary"):
        store.align("ru", to="en", dictionary=shuffled)
    half_wrong = dictionary("ru", step=1)[:200] + list(zip(words("ru")[200:], words("en"), strict=False))
    report = store.align("ru", to="en", dictionary=half_wrong)
    assert (report.pairs, report.held_out) == (324, 36) and 0.3 < report.accuracy < 0.7
    assert found(store, "ru") == 1


def test_weak_maps_are_refused_with_what_to_supply(store, tmp_path):
    store.add("false friends", model_file(tmp_path, "de", seed=1, spelt=words("de")[5:] + words("de")[:5]))
    for name, given, message in [
        ("ru", {}, r"across scripts \(CYRILLIC and LATIN\): supply a dictionary .* parallel sentences"),
        ("false friends", {}, "too weak.*supply a dictionary"),
        ("ru", {"dictionary": [(name, name) for name in words("ru")[4::5]]}, "only 0 of 80 entries"),
        ("ru", {"dictionary": []}, "only 0 of 0 entries"),
        ("ru", {"dictionary": [*dictionary("ru")[:36], ("nothing", "known")]}, "only 29 of 37 entries"),
        ("ru", {"dictionary": dictionary("en", "ru")}, "wrong way round"),
        ("ru", {"parallel": [(text, word("en", 7)) for text in sentences("ru", 300)]}, "only 1 of 300"),
        ("ru", {"parallel": zip(sentences("ru", 300), words("en")[:2] * 150, strict=True)}, "only 2 of 300"),
        ("ru", {"dictionary": [(each, word("en", 7)) for each in words("ru")]}, "only 1 of 400"),
        ("ru", {"parallel": zip(sentences("ru", 300), sentences("en", 300, 3), strict=True)}, "too weak"),
    ]:
        with pytest.raises(AlignmentError, match=f"cannot align '{name}' to 'en': .*({message})"):
            store.align(name, to="en", **given)
    assert store.alignments() == [] and not list(tmp_path.glob("store/*.map"))


def floret_file(folder, language, vocab):
    """Whole words are hashed, into so many rows that nearly each has its own."""
    rows, settings = np.zeros((20_000, 24), np.float32), {"minn": 30, "maxn": 30}
    for each, vector in zip(words(language), vectors(language), strict=True):
        rows[buckets(each, len(rows), **settings)] = vector
    (folder / "few").write_text("\n".join(words(language)[:3]), "utf-8")
    source = pipeline(folder / "nlp", rows, words(language), **settings)
    ftstore.build(source, folder / "floret.fts", codec="float32", vocab=folder / "few" if vocab else None)
    return folder / "floret.fts"


@pytest.mark.parametrize("vocab", [False, True])
@pytest.mark.parametrize("method", ["dictionary", "parallel"])
@pytest.mark.parametrize(("name", "to"), [("nl", "en"), ("en", "nl")])
def test_a_model_that_stores_few_words_or_none(store, tmp_path, vocab, method, name, to):
    store.add("nl", floret_file(tmp_path, "nl", vocab))
    first, second = (
        words(each) if method == "dictionary" else sentences(each, 300, 2) for each in (name, to)
    )
    with pytest.raises(AlignmentError, match="too weak"):
        store.align(name, to, **{method: zip(first, second[::-1], strict=True)})
    assert store.align(name, to, **{method: zip(first, second, strict=True)}).accuracy >= 0.9
    assert found(store, name, to) >= 0.95


def test_a_map_that_has_collapsed_is_refused(store, monkeypatch):
    monkeypatch.setattr(fitting, "refine", lambda *_, **__: fitting.Solution(*np.zeros((2, 24, 24), "f4")))
    with pytest.raises(AlignmentError, match="too weak to use: 0%"):
        store.align("ru", to="en", dictionary=dictionary("ru"))


def test_names_must_be_two_models(store):
    with pytest.raises(KeyError, match="no model named 'it'"):
        store.align("de", to="it")
    with pytest.raises(OptionError, match="own space"):
        store.align("de", to="de")


@pytest.mark.parametrize("dim", [16, 32])
def test_dimensions_may_differ(store, tmp_path, dim):
    store.add("fr", model_file(tmp_path, "fr", dim))
    store.align("fr", to="en")
    store.align("de", to="en")
    assert store.embed(sentences("fr")).shape == (60, 24)
    assert found(store, "fr") > 0.9 and found(store, "de") == 1


def test_a_map_to_an_aligned_model_leads_into_its_space(store, tmp_path):
    store.add("nl", model_file(tmp_path, "nl", 32))
    store.align("nl", to="en")
    report = store.align("ru", to="nl", dictionary=dictionary("ru", "nl"))
    assert (report.to, report.pivot) == ("nl", "en") and found(store, "ru") == 1
    assert store.translate(word("ru", 7), "ru", "en")[0][0] == word("en", 7)
    with pytest.raises(AlignmentError, match=r"'nl' is in the space of 'en'.*unalign 'nl'"):
        store.align("en", to="de")


def test_files_as_users_save_them(tmp_path):
    listed, path = [("Haus", "house"), ("Bär", "bear"), ("#", "#")], tmp_path / "pairs"
    for delimiter in ("\t", " ", "  ", ",", ";", " \t "):
        for start, end in [("", "\n"), ("\ufeff", "\r\n\r\n"), ("# words\n", "\n"), ("", delimiter + "\n")]:
            text = start + "".join(
                delimiter.join(pair) + end for pair in [*listed[:2], ("Ba\u0308r", "bear")]
            )
            for pack in bytes, gzip.compress:
                path.write_bytes(pack(text.encode()))
                assert pairs.read(path, sentences=False).pairs == listed[:2]
    path.write_text('Eis,"ice cream, frozen"\nSee,lake\n')
    assert pairs.read(path, sentences=False).pairs == [("Eis", "ice cream, frozen"), ("See", "lake")]
    path.write_text('"Ja, gut\t"Yes, fine\n# 1\t# one\nleer\t\n')
    assert pairs.read(path, sentences=True).pairs == [('"Ja, gut', '"Yes, fine'), ("# 1", "# one")]


@pytest.mark.parametrize("odd", [b"alone", b"one\ttoo\tmany", b"B\xe4r\tbear"])
def test_a_few_odd_lines_are_skipped_and_counted(tmp_path, odd):
    listed, path = dictionary("ru"), tmp_path / "pairs"
    lines = ["\t".join(pair).encode() for pair in listed]
    path.write_bytes(b"\n".join([odd, *lines[:100], odd, *lines[100:]]))
    assert pairs.read(path, sentences=False) == pairs.read(path, sentences=True) == (listed, 2)
    assert pairs.read([*listed, ("a", float("nan"))], sentences=False) == (listed, 1)
    with make_store(tmp_path, ("en", "ru"), ()) as store:
        report = store.align("ru", to="en", dictionary=path)
        assert str(report).endswith("; 2 odd lines skipped") and store.alignments() == [report]
    path.write_bytes(b"\n".join([*lines, *[odd] * 20]))
    with pytest.raises(SourceError, match="line 201 is not"):
        pairs.read(path, sentences=False)


def test_bad_pairs_are_named(tmp_path):
    path = tmp_path / "pairs"
    for data, sentence, message in [
        (b"a\tb\nc\n", False, "line 2 is not a word and its translation"),
        (b"a\tb\nc\td\te\n", True, "line 2 is not two sentences"),
        (b"a b\n", True, "line 1 is not two sentences"),
        (b"a\tb\nB\xe4r\tbear\n", False, "line 2 is not UTF-8"),
    ]:
        path.write_bytes(data)
        with pytest.raises(SourceError, match=f"pairs: {message}"):
            pairs.read(path, sentences=sentence)
    with pytest.raises(SourceError, match="missing"):
        pairs.read(tmp_path / "missing", sentences=False)
    for given in (["ab"], [("a", 1)], [("a", "b", "c")], 7):
        with pytest.raises(OptionError):
            pairs.read(given, sentences=False)


def test_mutual_neighbours_in_blocks_are_those_of_the_whole_table():
    rng = np.random.default_rng(0)
    source, target = (fitting.unit_rows(rng.standard_normal((n, 8), np.float32)) for n in (1100, 700))
    cosines = source @ target.T
    scores = 2 * cosines - np.sort(cosines, 1)[:, -10:].mean(1)[:, None] - np.sort(cosines, 0)[-10:].mean(0)
    expected = [(row, at) for row, at in enumerate(scores.argmax(1)) if scores[:, at].argmax() == row]
    assert list(zip(*fitting.mutual_neighbours(source, target), strict=True)) == expected
