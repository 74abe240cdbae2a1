"""Small models in every format, for the tests and the fuzzer. The same call gives the same vectors."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import msgpack
import numpy as np

from ftstore.io.scratch import Scratch
from ftstore.model import Model
from ftstore.sources import open_source

WORDS = ["the", "of", "głowa", "日本語", "house", "houses", "mouse", "a", "Дом", "boat"]
UNSEEN = ["houseboat", "głowami", "本", "x", "🙂"]
LOSSES = {"hs": 1, "ns": 2, "softmax": 3, "ova": 4}
# From spacy.strings.StringStore. The last three are reserved symbols, which are not hashed.
SPACY_KEYS = {
    "coffee": 3197928453018144401,
    "apple": 8566208034543834098,
    "exactly8": 17695040895084571796,
    "Donaudampfschifffahrt": 1470496890525710166,
    "日本語": 1998301522555383300,
    "new york": 14953487944833841589,
    "root": 449,
    "X": 101,
    "_": 456,
}


def opened(source, **options):
    """The source, and a Model over it."""
    source = open_source(source, Scratch(), **options)
    return source, Model.over(source.contents, source.name)


def as_dict(source, **options):
    model = opened(source, **options)[1]
    return {word: model[word].tolist() for word in model}


def rows(count, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dim), np.float32)


def encoded(word):
    return word if isinstance(word, bytes) else word.encode()


def fasttext_bin(
    words=WORDS, *, labels=(), supervised=False, dim=5, buckets=40, minn=2, maxn=4, word_ngrams=1,
    loss="ns", version=12, floret_mode=None,
):  # fmt: skip
    """A fastText file with random rows. `version=None` is the layout with no magic number."""
    header = b"" if version is None else struct.pack("<2i", 793712314, version)
    kind = 3 if supervised else 2
    header += struct.pack("<11i", dim, 5, 5, 1, 5, word_ngrams, LOSSES[loss], kind, buckets, minn, maxn)
    header += (struct.pack("<2i", floret_mode, 2) if floret_mode else b"") + struct.pack("<id", 100, 1e-4)
    header += struct.pack("<3iq", len(words) + len(labels), len(words), len(labels), 1000)
    header += b"" if version is None else struct.pack("<q", -1)
    for kind, entries in enumerate([words, labels]):
        for rank, entry in enumerate(entries):
            header += encoded(entry) + struct.pack("<xqb", 1 + 1000 // (rank + 1), kind)
    for seed, count in enumerate([len(words) + buckets, len(labels if supervised else words)]):
        header += (b"" if version is None else b"\0") + struct.pack("<2q", count, dim)
        header += rows(count, dim, seed).tobytes()
    return header


def classifier_bin(labels=3, **options):
    names = [f"__label__{index}" for index in range(labels)]
    options = {"loss": "softmax", "buckets": 400, "word_ngrams": 2} | options
    return fasttext_bin(["</s>", *WORDS], labels=names, supervised=True, **options)


def write_ftz(path, labels=3, **quantizing):
    import fasttext

    path.write_bytes(classifier_bin(labels))
    model = fasttext.load_model(str(path))
    model.quantize(**quantizing)
    model.save_model(str(path))
    return path


def word2vec_binary(words, vectors, end=b"\n"):
    body = b"".join(
        encoded(word) + b" " + row.tobytes() + end for word, row in zip(words, vectors, strict=True)
    )
    return b"%d %d\n" % vectors.shape + body


def word2vec_text(words, vectors, header=True):
    lines = [
        b" ".join([encoded(w), *(str(x).encode() for x in row)])
        for w, row in zip(words, vectors, strict=True)
    ]
    return b"\n".join([b"%d %d" % vectors.shape] * header + lines) + b"\n"


def keyed_vectors(words=WORDS, dim=4):
    from gensim.models import KeyedVectors

    vectors = KeyedVectors(dim)
    vectors.add_vectors(words, rows(len(words), dim))
    return vectors


def gensim_fasttext(dim=6, bucket=300, **options):
    """An untrained FastText model. Its counts are 1, 4, 9 and so on."""
    from gensim.models import FastText

    model = FastText(vector_size=dim, bucket=bucket, min_count=1, **({"min_n": 2, "max_n": 4} | options))
    model.build_vocab([[word] * (index + 1) ** 2 for index, word in enumerate(WORDS)])
    return model


def compressed_fasttext(method, vectors=None):
    import compress_fasttext as library

    vectors = gensim_fasttext().wv if vectors is None else vectors
    np.random.seed(0)
    return {
        "pq": lambda: library.quantize_ft(vectors, qdim=3, centroids=7),
        "svd": lambda: library.svd_ft(vectors, n_components=3),
        "rehashed": lambda: library.prune_ft(vectors, new_vocab_size=6, new_ngrams_size=50),
        "pruned": lambda: library.prune_ft_freq(vectors, 6, 40, pq=False),
        "pruned-pq": lambda: library.prune_ft_freq(vectors, 8, 40, qdim=2, centroids=5),
    }[method]()


def navec_members(centroids=7):
    generator = np.random.default_rng(0)
    words = [*WORDS, "<unk>", "<pad>"]
    counts = np.arange(len(words), 0, -1, np.uint32) ** 2
    codes = generator.integers(0, centroids, (len(words), 3)).astype(np.uint8)
    vocabulary = struct.pack("<I", len(words)) + counts.tobytes() + "\n".join(words).encode()
    header = struct.pack("<4I", len(words), 6, 3, centroids)
    return {
        "meta.json": b'{"id": "sample", "protocol": 1}',
        "vocab.bin": gzip.compress(vocabulary, mtime=0),
        "pq.bin": header + codes.tobytes() + rows(3 * centroids, 2).tobytes(),
    }


def spacy_members():
    """Word i of SPACY_KEYS has row i % 4 of `rows(5, 3)`."""
    matrix = io.BytesIO()
    np.save(matrix, rows(5, 3))
    return {
        "vectors": matrix.getvalue(),
        "key2row": msgpack.packb({key: index % 4 for index, key in enumerate(SPACY_KEYS.values())}),
        "strings.json": json.dumps(sorted(["no vector", *list(SPACY_KEYS)[:-3]])).encode(),
        "vectors.cfg": b'{"mode": "default"}',
    }


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_folder(folder, members):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in members.items():
        (folder / name).write_bytes(content)
    return folder


def written(folder, content, name="model"):
    """A new file each time: a mapping of the old one may still be open."""
    path = folder / name
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    return path


def refusal(source, **options):
    """The message with which `source` is refused, checked to be one line."""
    import pytest

    from ftstore.errors import SourceError

    with pytest.raises(SourceError) as caught:
        open_source(source, Scratch(), **options)
    message = str(caught.value)
    assert message.isprintable()
    return message
