"""gensim's and compress-fasttext's objects and saved files, against their own libraries."""

import functools
import os
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pytest
from compress_fasttext.compress import make_new_fasttext_model
from compress_fasttext.navec_like import PQ
from gensim.models import Doc2Vec, KeyedVectors, Word2Vec
from gensim.models.doc2vec import TaggedDocument
from gensim.models.keyedvectors import CompatVocab
from source_samples import (
    UNSEEN,
    WORDS,
    compressed_fasttext,
    gensim_fasttext,
    keyed_vectors,
    opened,
    refusal,
    rows,
    word2vec_text,
    written,
    zip_of,
)


def assert_same(source, expected, unseen=(), **options):
    source, model = opened(source, **options)
    assert list(model) == list(expected.key_to_index)
    for word in [*model, *unseen]:
        np.testing.assert_allclose(model[word], expected[word], atol=1e-6)
    return source, model


def saved(model, path, **options):
    model.save(str(path), **options)
    return path


MODELS = {
    "KeyedVectors": keyed_vectors,
    "Word2Vec": lambda: Word2Vec([WORDS, WORDS[:3]], vector_size=4, min_count=1, hs=1, workers=1),
    "FastText": gensim_fasttext,
    "FastTextKeyedVectors": lambda: gensim_fasttext().wv,
}


@pytest.mark.parametrize("kind", MODELS)
def test_objects(kind):
    model = MODELS[kind]()
    source = assert_same(model, getattr(model, "wv", model), UNSEEN if "Fast" in kind else ())[0]
    assert (source.name, source.format, source.files) == (f"{kind} object", "gensim", ())


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("name", ["model", "model.gz", "model.bz2"])
@pytest.mark.parametrize("options", [{}, {"sep_limit": 0}, {"pickle_protocol": 2}, {"pickle_protocol": 5}])
def test_saved_files(tmp_path, kind, name, options):
    model = MODELS[kind]()
    path = saved(model, tmp_path / name, **options)
    source = assert_same(path, getattr(model, "wv", model), UNSEEN if "Fast" in kind else ())[0]
    assert source.format == "gensim"
    assert source.contents.raw == ("Fast" in kind)
    assert len(source.files) == 1 + ("sep_limit" in options) * (1 + ("Fast" in kind))
    if name == "model":
        assert source.size == sum(map(os.path.getsize, source.files))


def test_a_zip_of_a_model_and_its_side_files(tmp_path):
    model = gensim_fasttext()
    saved(model, tmp_path / "ft.model", sep_limit=0)
    members = {f"in/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    assert_same(written(tmp_path, zip_of(members)), model.wv, UNSEEN)


def test_real_counts_are_kept_and_made_up_ones_are_not(tmp_path):
    model = opened(saved(gensim_fasttext(), tmp_path / "counted"))[1]
    assert [model.count(word) for word in WORDS[:3]] == [1, 4, 9]
    loaded = KeyedVectors.load_word2vec_format(written(tmp_path, word2vec_text(WORDS, rows(10, 2))))
    assert opened(loaded)[0].contents.vocabulary.counts() is None
    edited = loaded.vectors_for_all([*WORDS[:4], *WORDS[5:]], copy_vecattrs=True)
    assert opened(edited)[0].contents.vocabulary.counts() is None


def test_words_come_in_the_order_of_their_row_numbers():
    series, numbers = pytest.importorskip("pandas").Series, {"cat": 2, "dog": 0, "fox": 1}
    inverse, from_one = {row: word for word, row in numbers.items()}, {"dog": 1, "fox": 2, "cat": 3}
    for words in numbers, series(numbers), inverse, from_one, series(["dog", "fox", "cat"], [2, 0, 1]):
        assert list(opened((words, np.eye(3)))[1]) == ["dog", "fox", "cat"]
    assert list(opened((series([2, 0, 1]), np.eye(3)))[1]) == ["2", "0", "1"]
    assert "number rows from 0" in refusal(({"cat": 3, "dog": 1, "fox": 2}, np.eye(3)))


def test_the_gap_that_gensim_leaves_for_a_duplicate(tmp_path):
    loaded = KeyedVectors.load_word2vec_format(written(tmp_path, word2vec_text("aab", rows(3, 2))))
    assert loaded.index_to_key == ["a", "b", None]
    assert_same(loaded, loaded)


@pytest.mark.parametrize("keys", [[7, 3], list(np.array([7, 3])), list(np.array(["7", "3"]))])
def test_keys_that_are_not_plain_strings(tmp_path, keys):
    vectors = keyed_vectors(keys)
    for source in (vectors, saved(vectors, tmp_path / "model")):
        np.testing.assert_array_equal(opened(source)[1][["7", "3"]], vectors.vectors)


@pytest.mark.parametrize("options", [{"bucket": 0}, {"max_n": 0}])
def test_fasttext_without_ngrams(tmp_path, options):
    model = gensim_fasttext(**options)
    assert assert_same(saved(model, tmp_path / "model"), model.wv)[0].contents.ngrams is None


@pytest.mark.parametrize(
    ("method", "codec"),
    [("pq", "pq"), ("svd", "basis"), ("rehashed", "float16"), ("pruned", "float16"), ("pruned-pq", "pq")],
)
def test_compress_fasttext(tmp_path, method, codec):
    model = compressed_fasttext(method)
    for source in (model, saved(model, tmp_path / "model")):
        source = assert_same(source, model, UNSEEN + WORDS)[0]
        assert source.format == "compress-fasttext"
        assert source.contents.words.tiers[0].codec == source.contents.ngrams.table.tiers[0].codec == codec


@pytest.mark.parametrize(("centroids", "dtype"), [(256, np.uint8), (300, np.uint16)])
def test_wide_codes_are_narrowed_when_they_fit(tmp_path, centroids, dtype):
    vectors = gensim_fasttext().wv
    codes = (np.arange(900, dtype=np.uint16) % centroids).reshape(300, 3)
    matrix = PQ(300, 6, 3, centroids, codes, rows(3 * centroids, 2).reshape(3, centroids, 2))
    model = make_new_fasttext_model(vectors, vectors.vectors, matrix)
    source = assert_same(saved(model, tmp_path / "model"), model, UNSEEN)[0]
    assert source.contents.ngrams.table.tiers[0].parts[0].codes.dtype == dtype


@pytest.mark.parametrize("method", ["pruned", "rehashed"])
def test_stale_indexes_after_pruning_an_unsorted_vocabulary(tmp_path, method):
    vectors = gensim_fasttext(sorted_vocab=0).wv
    model = opened(saved(compressed_fasttext(method, vectors), tmp_path / "model"))[1]
    assert list(model) == WORDS[:3:-1]
    np.testing.assert_allclose(model[list(model)], vectors[list(model)], atol=1e-4)


def test_no_library_is_imported_to_read_its_files(tmp_path):
    path = saved(compressed_fasttext("pruned-pq"), tmp_path / "model")
    script = (
        "import sys; from ftstore.io.scratch import Scratch; from ftstore.sources import open_source;"
        "print(open_source(sys.argv[1], Scratch()).format);"
        "print({'gensim', 'compress_fasttext'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.split() == ["compress-fasttext", "set()"]


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def own_hash(word):
    return len(word)


class OwnList(list):
    @classmethod
    def make(cls):
        return cls()


class OwnSet(set):
    def __reduce__(self):
        return OwnList.make, ()


class OwnVectors(KeyedVectors):
    pass


@pytest.mark.parametrize("protocol", [2, 4])
def test_objects_of_the_user_do_not_hide_the_vectors(tmp_path, protocol):
    model = Word2Vec([WORDS], vector_size=4, min_count=1, workers=1, hashfxn=own_hash)
    model.wv.__class__ = OwnVectors
    model.extra = [OwnList([1]), OwnList([1, 2]), OwnSet(), tmp_path, functools.partial(own_hash, "a")]
    assert_same(saved(model, tmp_path / "model", pickle_protocol=protocol), model.wv)


def test_a_foreign_function_is_not_run(tmp_path):
    vectors, marker = keyed_vectors(), tmp_path / "marker"
    vectors.extra = Calls(os.mkdir, str(marker))
    assert_same(saved(vectors, tmp_path / "model"), vectors)
    assert "holds no word vectors" in refusal(written(tmp_path, pickle.dumps(vectors.extra)))
    assert not marker.exists()


def test_doc2vec_must_say_which_vectors(tmp_path):
    model = Doc2Vec([TaggedDocument(WORDS, ["doc"])], dm=0, vector_size=4, min_count=1, workers=1)
    for source in (model, saved(model, tmp_path / "model")):
        assert "`dv` for the documents, or its `wv`" in refusal(source)
    assert_same(saved(model.dv, tmp_path / "dv"), model.dv)
    assert_same(model.wv, model.wv)


@pytest.mark.parametrize("compress", [0, 3, ("gzip", 3), ("lzma", 3)])
def test_a_joblib_file_is_called_so(tmp_path, compress):
    joblib.dump(keyed_vectors(), tmp_path / "model", compress)
    assert "joblib" in refusal(tmp_path / "model").removeprefix(str(tmp_path))


def test_numpy_is_not_run_either(tmp_path):
    vectors, marker = keyed_vectors(), tmp_path / "marker.npy"
    vectors.extra = [Calls(np.save, str(marker), [1]), Calls(np.ones, 2**50)]
    assert_same(saved(vectors, tmp_path / "model"), vectors)
    assert not marker.exists()


def test_object_arrays_are_refused(tmp_path):
    vectors = keyed_vectors()
    vectors.vectors = vectors.vectors.astype(object)
    assert "not numbers" in refusal(saved(vectors, tmp_path / "inside"))
    assert "plain matrix of numbers" in refusal(saved(vectors, tmp_path / "beside", sep_limit=0))


def test_side_file_names_in_the_pickle_are_not_followed(tmp_path):
    vectors = keyed_vectors()
    vars(vectors)["__numpys"] = ["/../../elsewhere"]
    path = written(tmp_path, pickle.dumps(vectors))
    assert assert_same(path, vectors)[0].files == (str(path),)


@pytest.mark.parametrize("name", ["model", "another"])
def test_arrays_in_the_pickle_win_over_stale_side_files(tmp_path, name):
    vectors = KeyedVectors.load(str(saved(keyed_vectors(), tmp_path / "model", sep_limit=0)))
    vectors.vectors *= 5
    assert_same(written(tmp_path, pickle.dumps(vectors), name), vectors)


def test_a_missing_or_cut_side_file_is_named(tmp_path):
    path, side = saved(keyed_vectors(), tmp_path / "model", sep_limit=0), tmp_path / "model.vectors.npy"
    written(tmp_path, side.read_bytes()[:-1], side.name)
    assert "side file model.vectors.npy: an array at byte 128 needs 160 bytes" in refusal(path)
    side.unlink()
    assert "side file model.vectors.npy: there is no such file" in refusal(path)


DOUBLING = functools.reduce(lambda inner, _: (inner, inner), range(60), ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"a": [1.0]}), "'dict' holds no word vectors"),
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "a reference to nothing"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b".", "cut short"),
        (b"\x80\x04\x95" + (2**40).to_bytes(8, "little") + b"N.", "cut short"),
        (b"\x80\x04})" + b"\x85" * 500_000 + b"Ns.", "a tuple of more than"),
        (pickletools.optimize(pickle.dumps(DOUBLING)), "a tuple of more than"),
        (b"\x80\x04\x82\x01.", "an instruction that no model uses"),
        (b"\x80\x02" + b"".join(b"cm\nf%d\n" % n for n in range(1001)) + b".", "more than 1,000 classes"),
        (b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\nNQ.", "saved by PyTorch"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "saved by PyTorch"),
        (pickle.dumps(CompatVocab(), 0), "a pickle of protocol 0 or 1"),
        (b"\x10" + bytes(7) + b'{"other.name":1}', "not a static model"),
        (b"SQLite format 3\0", "SQLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles(tmp_path, content, cause):
    assert cause in refusal(written(tmp_path, content))


def test_one_long_word_repeated_by_reference(tmp_path):
    vectors = keyed_vectors()
    vectors.index_to_key, vectors.vectors = ["a" * 60_000] * 50_000, rows(50_000, 1)
    assert "far longer than the file" in refusal(written(tmp_path, pickle.dumps(vectors)))


def test_compress_fasttext_from_the_days_of_gensim_3(tmp_path):
    model = compressed_fasttext("pruned-pq")
    expected = {word: model[word] for word in WORDS + UNSEEN}
    indexes = vars(model).pop("key_to_index")
    del model.index_to_key
    entries = {
        word: CompatVocab(index=index, count=100 - 7 * index) for word, index in reversed(indexes.items())
    }
    vars(model).update(index2word=[], vocab=entries)
    opened_model = opened(written(tmp_path, pickle.dumps(model, 2)))[1]
    assert [(word, opened_model.count(word)) for word in opened_model] == [
        (w, 100 - 7 * i) for w, i in indexes.items()
    ]
    np.testing.assert_allclose(opened_model[list(expected)], list(expected.values()), atol=1e-6)
