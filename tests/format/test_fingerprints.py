"""A large file's records end in a fingerprint of their word, which lookups trust in place of the spelling."""

import numpy as np
import pytest
from fasttext_files import random_rows
from numpy.testing import assert_array_equal
from shortcuts import shortcuts_of

import ftstore
from ftstore.evaluation.tasks import nearest_kept_words
from ftstore.format import assemble, fingerprinting, writer
from ftstore.format.contents import Contents, Part, Table, Tier
from ftstore.model import inner

# The last two have the same 32-bit hash, and so the same slot and tag.
WORDS = [
    "",
    "a",
    "b\0",
    "głowa",
    *("abcdefghijklmnopqrstuvwxyz"[:size] for size in range(2, 26)),
    "costarring",
]
TWIN = "liquid"
ROWS = random_rows(len(WORDS) + 1, 32)


@pytest.fixture
def small_files_too(monkeypatch):
    monkeypatch.setattr(fingerprinting, "_LEAST_TABLE_BYTES", 0)


def contents_of(words, table=None):
    table = table or assemble.dense_table(ROWS[: len(words)])
    return Contents(32, assemble.vocabulary(assemble.pack(words))[0], table)


def written(contents, path):
    writer.write(contents, path)
    assert path.stat().st_size == writer.file_size(contents)
    return ftstore.open(path)


def as_the_format_says(word):
    data = word.encode()
    state = len(data) * 0x61C8864680B583EB % 2**64
    for at in range(0, len(data), 8):
        state ^= int.from_bytes(data[at : at + 8], "little")
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            state = (state ^ state >> 33) * factor % 2**64
        state ^= state >> 33
    return (state >> 24).to_bytes(5, "little")


def test_they_are_as_the_format_says(small_files_too, tmp_path):
    (column,) = inner(written(contents_of(WORDS), tmp_path / "m.fts")).files[0].stored.fingerprints
    assert [row.tobytes() for row in column] == list(map(as_the_format_says, WORDS))


@pytest.mark.parametrize("shuffled", [False, True])
def test_each_word_is_found_by_its_own(small_files_too, tmp_path, shuffled):
    tiers = (Tier(9, (Part(ROWS[:9]),)), Tier(len(WORDS) - 9, (Part(ROWS[9:-1]),)))
    places = np.roll(np.arange(len(WORDS)), 5 if shuffled else 0)
    model = written(contents_of(WORDS, assemble.placed(Table(tiers), places)), tmp_path / "m.fts")
    assert_array_equal(model[WORDS], ROWS[places])
    for word in WORDS:
        assert "BY_FINGERPRINT" in shortcuts_of(model, lambda word=word: model[word])
    assert "BY_FINGERPRINT" in shortcuts_of(model, lambda: model.embed("ab abc"))


def test_words_with_one_hash_are_told_apart(small_files_too, tmp_path):
    without = written(contents_of(WORDS), tmp_path / "without.fts")
    assert without.get(TWIN) is None and not without.embed(TWIN).any()
    both = written(contents_of([*WORDS, TWIN]), tmp_path / "both.fts")
    assert_array_equal(both[[WORDS[-1], TWIN]], ROWS[-2:])
    assert_array_equal(both[TWIN], ROWS[-1])


def test_own_words_come_first(small_files_too, tmp_path):
    writer.write(contents_of(WORDS), tmp_path / "m.fts")
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", tmp_path / "m.fts")
        store.set_words("m", {"abc": ROWS[0], "new": ROWS[1]})
        assert_array_equal(store["m"][["abc", "new", "ab"]], ROWS[[0, 1, WORDS.index("ab")]])


def test_a_classifier_gives_the_same_answers(small_files_too, monkeypatch, classifier_lossless, tmp_path):
    monkeypatch.setattr(fingerprinting, "_LEAST_ROW_BYTES", 0)
    before, text = ftstore.open(classifier_lossless), "the __label__t1 police unheard said"
    after = written(inner(before).contents, tmp_path / "m.fts")
    assert "BY_FINGERPRINT" in shortcuts_of(
        after, lambda: assert_array_equal(after.embed(text), before.embed(text))
    )


def test_a_build_from_such_a_file_makes_its_own(small_files_too, tmp_path):
    writer.write(contents_of(WORDS), tmp_path / "m.fts")
    (tmp_path / "few.txt").write_text("abcd\nab\n")
    ftstore.build(tmp_path / "m.fts", tmp_path / "few.fts", vocab=tmp_path / "few.txt", codec="float32")
    assert_array_equal(ftstore.open(tmp_path / "few.fts")["ab"], ROWS[WORDS.index("ab")])


def test_such_a_file_can_be_the_original_in_an_evaluation(small_files_too, tmp_path):
    original = written(contents_of(WORDS), tmp_path / "all.fts")
    fewer = written(contents_of(WORDS[:6]), tmp_path / "few.fts")
    (nearest,) = nearest_kept_words(fewer, original, ["ab"], 1)
    assert nearest == set(WORDS[:6]) - {"ab"}


def test_only_large_tables_of_long_unshared_rows_get_them():
    def pays(words, dim, places=None):
        vocabulary = contents_of(["a"]).vocabulary
        offsets = np.broadcast_to(np.uint32(0), (words + 1,))
        table = assemble.placed(assemble.dense_table(np.broadcast_to(np.float32(0), (words, dim))), places)
        listed = vocabulary._replace(words=vocabulary.words._replace(offsets=offsets))
        return fingerprinting.pays(Contents(dim, listed, table))

    assert pays(500_000, 40)
    assert not pays(100_000, 40) and not pays(2_000_000, 20)
    assert not pays(500_000, 40, np.arange(500_000) // 2)
