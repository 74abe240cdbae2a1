"""Calls on a file that is not in memory ask for their pages together, and for no others.

Where the file system cannot evict a file, nothing waits or is read. `asked` then still tells.
"""

import mmap
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import floret_files
import numpy as np
import pytest
import token_samples
from fasttext_files import clustered_rows, numbered, random_rows, write_bin
from numpy.testing import assert_array_equal

import ftstore
from ftstore.builder.candidates import Workspace
from ftstore.builder.rowless import Spellings, Spelt, with_rowless
from ftstore.format import assemble, fingerprinting, writer
from ftstore.format.contents import Contents, Ngrams
from ftstore.io.scratch import Scratch
from ftstore.model import inner

WORDS = [f"w{number * 7919 % 100_003:x}" for number in range(20_000)]
SCATTERED = WORDS[::67]
UNSEEN = [f"unheard{word}of" for word in WORDS[:20]]
DIM, BUCKETS = 128, 30_000
ON_LINUX = sys.platform == "linux"
HUGE_PAGE = 2 << 20
FEW_WAITS = 12  # for small arrays that no scout asks for


def use_of_disk():
    if not ON_LINUX:
        return np.zeros(2, int)
    import resource

    use = resource.getrusage(resource.RUSAGE_THREAD)
    return np.array([use.ru_majflt, use.ru_inblock * 512])


def evict(model):
    for file in inner(model).files if ON_LINUX else ():
        file.guard.buffer.madvise(mmap.MADV_DONTNEED)
        with open(file.path, "rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def watching(model):
    """Afterwards: the faults that waited for the disk, and the bytes that were read and asked for."""
    paging, seen = inner(model).core.paging, SimpleNamespace()
    asked, before = paging.asked, use_of_disk()
    yield seen
    seen.waits, seen.read = use_of_disk() - before
    seen.asked = paging.asked - asked


def cold_call(path, call):
    """The call's use of the disk. Its answer must be that of a model without a scout."""
    with ftstore.open(path) as model:
        plain = ftstore.Model.over(inner(model).contents._replace(guards=()))
        expected = call(plain)
        assert inner(plain).core.paging.asked == 0
        evict(model)
        with watching(model) as seen:
            answer = call(model)
    assert_array_equal(answer, expected)
    return seen


def until_it_backs_off(model):
    for _ in range(200):
        with watching(model) as seen:
            model[SCATTERED]
        if not seen.asked:
            return
    raise AssertionError("it still asks for pages that are in memory")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cold")
    rows, vocabulary = random_rows(len(WORDS) + BUCKETS, DIM), assemble.vocabulary(assemble.pack(WORDS))[0]
    kept = np.arange(0, 40 * BUCKETS, 40)
    table, some = assemble.dense_table(rows[len(WORDS) :]), assemble.bucket_map([kept], 40 * BUCKETS)
    whole = Contents(DIM, vocabulary, assemble.dense_table(rows[: len(WORDS)]), Ngrams(3, 5, BUCKETS, table))
    shuffled = assemble.placed(whole.words, np.random.default_rng(0).permutation(len(WORDS)))
    writer.write(whole, folder / "plain")
    writer.write(
        whole._replace(words=shuffled, ngrams=Ngrams(1, 6, 40 * BUCKETS, table, some)), folder / "mapped"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fingerprinting, "_LEAST_TABLE_BYTES", 0)
        writer.write(whole, folder / "fingerprints")
    write_bin(folder / "source", WORDS, rows, minn=3, maxn=4)
    return folder


CALLS = {
    "words": lambda model: model[SCATTERED],
    "unseen words": lambda model: model[UNSEEN],
    "one long text": lambda model: model.embed(" ".join(SCATTERED * 5 + UNSEEN)),
    "short texts": lambda model: model.embed(SCATTERED + UNSEEN, threads=1),
    "lists of tokens": lambda model: model.embed([SCATTERED, [], UNSEEN], threads=1),
    "pieces": lambda model: model.embed(" ".join(f"({word})," for word in SCATTERED), tokenizer="auto"),
    "rows": lambda model: inner(model).core.rows(np.arange(0, len(WORDS), 67)),
}


@pytest.mark.parametrize("kind", ["plain", "mapped", "fingerprints", "source"])
@pytest.mark.parametrize("call", CALLS)
def test_a_call_asks_for_its_pages_and_for_little_else(files, kind, call):
    seen = cold_call(files / kind, CALLS[call])
    assert seen.asked > 20 * 4096 and seen.waits <= FEW_WAITS
    if kind != "source":  # whose words each have many rows
        assert seen.read < (files / kind).stat().st_size / 6


def test_one_unseen_word_asks_for_all_its_rows(files):
    seen = cold_call(files / "plain", lambda model: model["incomprehensibilities"])
    assert 50 * 4096 < seen.asked < 100 * mmap.PAGESIZE and seen.waits <= 3


def test_a_source_is_not_read_ahead(files):
    seen = cold_call(files / "source", lambda model: model[WORDS[5000]])
    assert seen.asked and seen.read < 40 * mmap.PAGESIZE


def test_fingerprints_save_the_pages_of_spellings(files):
    asked = [cold_call(files / kind, lambda m: m[WORDS[::2000]]).asked for kind in ("fingerprints", "plain")]
    assert asked[0] < 0.8 * asked[1]


@pytest.mark.parametrize("kind", ["plain", "mapped"])
@pytest.mark.parametrize("topn", [3, None])
def test_a_scan_streams_the_words_and_leaves_the_ngrams(files, kind, topn):
    seen = cold_call(files / kind, lambda model: model.most_similar(np.ones(DIM), topn=topn, threads=1))
    table = len(WORDS) * DIM * 4
    assert seen.asked >= table and seen.read < 1.1 * table
    assert seen.waits <= FEW_WAITS + table // HUGE_PAGE


def test_a_scan_of_some_words_reads_only_those(files):
    seen = cold_call(files / "plain", lambda m: m.most_similar(np.ones(DIM), restrict_vocab=1000, threads=1))
    assert seen.asked >= 1000 * DIM * 4 and seen.read < 2000 * DIM * 4


@pytest.mark.parametrize("rows", [8500, 12_500, 17_000])
def test_a_long_scan_reads_nothing_past_its_end_and_leaves_lookups_exact(files, rows):
    """These are long enough for huge pages, of which they hold one to four."""
    with ftstore.open(files / "plain") as model:
        evict(model)
        with watching(model) as scan:
            model.most_similar(np.ones(DIM), restrict_vocab=rows, threads=1)
        evict(model)
        with watching(model) as lookup:
            model[WORDS[5000]]
    assert scan.asked >= rows * DIM * 4 and scan.read < rows * DIM * 4 + 400_000
    assert lookup.read <= 10 * mmap.PAGESIZE


def test_tokenizing_asks_for_the_spellings_and_no_rows(files):
    seen = cold_call(files / "plain", lambda model: model.tokenize(" ".join(SCATTERED + UNSEEN)))
    assert len("".join(WORDS)) < seen.asked < 500_000 and seen.waits <= 3


def test_a_stores_model_with_own_words_has_a_scout(files, tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("xx", files / "fingerprints")
        store.set_words("xx", {"own": np.ones(DIM)})
        evict(store["xx"])
        with watching(store["xx"]) as seen:
            store["xx"].embed(" ".join([*SCATTERED, "own"]))
    assert seen.asked > len(SCATTERED) * 4096 and seen.waits <= FEW_WAITS


def test_iteration_asks_for_the_spellings(files):
    seen = cold_call(files / "plain", list)
    assert seen.asked > len("".join(WORDS)) and seen.waits <= 3


def test_an_approximate_search_asks_for_its_candidates_only(tmp_path):
    rows = clustered_rows(20_000, 256)
    ftstore.build(numbered(rows), tmp_path / "indexed", codec="int8", index=True)
    seen = cold_call(tmp_path / "indexed", lambda model: model.most_similar(rows[7], approximate=True))
    assert seen.asked > 20 * 4096 and seen.waits <= 30
    assert seen.read < (tmp_path / "indexed").stat().st_size / 2


@pytest.mark.parametrize("call", ["indexes", "pieces"])
def test_words_without_rows_are_sought_together(tmp_path, call):
    words = [f"{number * 2_654_435_761 % 2**40:x}" for number in range(120_000)]
    listed, has_row = assemble.pack(words), np.arange(len(words)) < 10
    ngrams = Ngrams(5, 5, 50, assemble.dense_table(random_rows(50, 8)))
    vocabulary = assemble.vocabulary(assemble.pack(words[:10]))[0]
    pruned = Contents(8, vocabulary, assemble.dense_table(random_rows(10, 8)), ngrams)
    candidates = SimpleNamespace(words=listed, counts=None, sorts_by_use=False)
    spelt = Spelt(Spellings(candidates), has_row, ~has_row)
    writer.write(with_rowless(pruned, candidates, spelt, Workspace(Scratch(), 1, 10_000)), tmp_path / "spelt")
    sought = words[::400]
    calls = {
        "indexes": lambda model: inner(model).lookup(sought)[1],
        "pieces": lambda model: model.embed(" ".join(sought), tokenizer="auto"),
    }
    seen = cold_call(tmp_path / "spelt", calls[call])
    assert seen.asked > 100 * 4096 and seen.waits <= 2 * FEW_WAITS


def test_a_classifier_asks_for_its_words_and_their_pairs(classifier_lossless, lee_sentences):
    texts = [" ".join(story[:20]) for story in lee_sentences[:10]]
    seen = cold_call(classifier_lossless, lambda model: model.embed(texts, threads=1))
    assert seen.asked > 100 * 4096 and seen.waits <= FEW_WAITS


def test_floret_asks_for_its_rows(tmp_path):
    folder = floret_files.pipeline(tmp_path / "floret", random_rows(20_000, 64))
    seen = cold_call(folder, lambda model: model.embed("talossa asuu kissa"))
    assert seen.asked > 30 * 4096 and seen.waits <= FEW_WAITS


def test_a_token_model_asks_for_its_rows(files, tmp_path):
    pieces = token_samples.word_piece()
    pieces["vocab"] |= token_samples.numbered([*pieces["vocab"], *WORDS[:4000]])
    spec = token_samples.spec_of(pieces, pre_tokenizers=[token_samples.part("WhitespaceSplit")])
    saved = token_samples.model2vec_files(spec, embeddings=random_rows(len(pieces["vocab"]), DIM))
    token_samples.write_folder(tmp_path / "static", saved)
    ftstore.build(tmp_path / "static", tmp_path / "tokens", codec="float32")
    seen = cold_call(tmp_path / "tokens", lambda model: model.embed(" ".join(WORDS[:4000:20])))
    assert seen.asked > 150 * 4096 and seen.waits <= FEW_WAITS


@pytest.mark.parametrize("call", ["words", "one long text", "rows"])
def test_a_model_backs_off_and_notices_again_within_a_call(files, call):
    with ftstore.open(files / "plain") as model:
        until_it_backs_off(model)
        evict(model)
        with watching(model) as seen:
            CALLS[call](model)
    assert seen.waits < 0.6 * len(SCATTERED)
    assert seen.asked or not seen.waits


def test_a_sources_hash_is_read_in_blocks(files):
    with ftstore.open(files / "source") as model:
        evict(model)
        with watching(model) as seen:
            assert len(model.digest) == 32
    assert seen.waits <= FEW_WAITS + (files / "source").stat().st_size // HUGE_PAGE
