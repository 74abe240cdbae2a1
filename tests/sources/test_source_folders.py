"""navec's packs, spaCy's folders, and words with an array."""

import gzip

import msgpack
import numpy as np
import pytest
from navec import Navec
from source_samples import (
    SPACY_KEYS,
    WORDS,
    as_dict,
    navec_members,
    opened,
    refusal,
    rows,
    spacy_members,
    tar_of,
    write_folder,
    written,
    zip_of,
)

SPACY_VECTORS = {word: rows(5, 3)[index % 4].tolist() for index, word in enumerate(SPACY_KEYS)}


@pytest.mark.parametrize("centroids", [7, 256])
def test_navec(tmp_path, centroids):
    members = navec_members(centroids)
    path = written(tmp_path, tar_of(members))
    expected = Navec.load(path)
    for place in (path, write_folder(tmp_path / "unpacked", members)):
        source, model = opened(place)
        assert (source.format, source.contents.words.tiers[0].row_bytes) == ("navec", 3)
        assert list(model) == expected.vocab.words
        assert [model.count(word) for word in model] == list(expected.vocab.counts)
        np.testing.assert_array_equal(model[list(model)], expected.pq.unpack())


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("meta.json", lambda _: b'{"protocol": 2}', "meta.json: only navec's protocol 1"),
        ("pq.bin", lambda old: old[:-1], "pq.bin: the codebook at byte 52"),
        ("pq.bin", lambda old: old[:16] + b"\x07" + old[17:], "points past the 7 centroids"),
        ("vocab.bin", lambda old: old[:-9], "vocab.bin: the compressed data ends early"),
        ("vocab.bin", lambda old: gzip.decompress(old) + b"\nmore", "declares 12 words but has 13"),
    ],
)
def test_bad_navec(tmp_path, name, change, cause):
    members = navec_members()
    assert cause in refusal(written(tmp_path, tar_of(members | {name: change(members[name])})))


@pytest.mark.parametrize("given", ["package/de-1.0/vocab", "package/de-1.0", "package"])
def test_spacy_folder(tmp_path, given):
    folder = write_folder(tmp_path / "package/de-1.0/vocab", spacy_members())
    assert list(as_dict(tmp_path / given).items()) == list(SPACY_VECTORS.items())
    source = opened(tmp_path / given)[0]
    assert (source.format, sorted(source.files)) == ("spacy", sorted(map(str, folder.iterdir())))


@pytest.mark.parametrize("pack", [zip_of, lambda members: gzip.compress(tar_of(members))])
def test_spacy_wheel_and_sdist(tmp_path, pack):
    members = {f"de/de-1.0/vocab/{name}": content for name, content in spacy_members().items()}
    assert as_dict(written(tmp_path, pack(members | {"de/accuracy.txt": b"f 0.9"}))) == SPACY_VECTORS


def test_a_spacy_key_with_no_string_is_skipped_and_counted(tmp_path):
    members = spacy_members()
    write_folder(tmp_path, members | {"strings.json": members["strings.json"].replace(b"apple", b"pear")})
    assert as_dict(tmp_path) == {word: row for word, row in SPACY_VECTORS.items() if word != "apple"}
    assert opened(tmp_path)[0].remarks == ("keys that have no word in strings.json, left out: 1",)


def test_spacy_before_it_had_settings(tmp_path):
    (write_folder(tmp_path, spacy_members()) / "vectors.cfg").unlink()
    assert as_dict(tmp_path) == SPACY_VECTORS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("vectors.cfg", b'{"mode": "floret"}', "floret"),
        ("vectors", spacy_members()["vectors"][:-4], "vectors: an array at byte 128 needs 60 bytes"),
        ("vectors", spacy_members()["vectors"][:128].replace(b"(5, 3)", b"(0, 0)"), "md and lg"),
        ("key2row", msgpack.packb({1: 5}), "key2row: it is not a map from keys to the 5 rows"),
        ("key2row", b"\xdf\xff\xff\xff\xff", "key2row: it is not msgpack"),
        ("strings.json", b'["coffee"', "strings.json: it is not JSON"),
        ("strings.json", b'["coffee"]', "lacks the words of 5 of the 9 keys"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_spacy(tmp_path, name, content, cause):
    assert cause in refusal(write_folder(tmp_path, spacy_members() | {name: content}))


@pytest.mark.parametrize(
    "form",
    [
        lambda values: values.astype(np.float32),
        lambda values: values.astype(np.float16),
        lambda values: values.astype(">f4"),
        lambda values: values.astype(np.float64),
        lambda values: np.asfortranarray(values, np.float32),
        lambda values: np.float32(values[::-1])[::-1],
        lambda values: np.float32(np.hstack([values, values]))[:, :3],
        lambda values: values,
        lambda values: values.tolist(),
    ],
)
def test_words_and_an_array(form):
    values = np.arange(30).reshape(10, 3)
    assert as_dict((np.array(WORDS), form(values))) == dict(zip(WORDS, values.tolist(), strict=True))


def test_an_array_is_used_in_place_with_its_counts():
    vectors = rows(3, 2)
    source, model = opened((iter(["a", b"b", "a"]), vectors, [9.0, 2**40, 1]))
    assert (source.format, source.duplicates, model.count("a"), model.count("b")) == ("array", 1, 9, 2**40)
    assert np.shares_memory(source.contents.words.tiers[0].parts[0].codes, vectors)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((["a"], rows(2, 2)), "1 words but 2 vectors"),
        ((["a", None], rows(2, 2)), "word 2 is a NoneType"),
        (({"a", "b"}, rows(2, 2)), "no order"),
        (("ab", rows(2, 2)), "expected (words, vectors)"),
        ((["a", "b"], [1.0, 2.0]), "must be a matrix of numbers"),
        ((["a", "b"], [[1.0], [2.0, 3.0]]), "array of numbers"),
        ((["a"], [["1"]]), "must be a matrix of numbers"),
        ((["a"], rows(1, 0)), "the dimension is 0"),
        (([], rows(0, 2)), "holds no vectors"),
        ((["a"], rows(1, 2), [1, 2]), "counts have shape (2,)"),
        ((["a"], rows(1, 2), [-1]), "whole numbers"),
        ((["a"], rows(1, 2), [0.5]), "whole numbers"),
        (rows(2, 2), "not a ndarray"),
    ],
)
def test_bad_arrays(source, cause):
    assert cause in refusal(source)
