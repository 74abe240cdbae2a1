"""Feeds damaged files to every parser and to the .fts reader, under a cap on time and memory.

    python tools/fuzz.py --cases 20000 --seed 1

Each file must give a model or a one-line ftstore error. After a crash or a hang, the file that
caused it is `case` in the folder that is printed first. Needs the `test` extra.
"""

import argparse
import bz2
import faulthandler
import gzip
import json
import lzma
import pickle
import random
import resource
import shutil
import sys
import tempfile
import traceback
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import numpy as np

import ftstore
from ftstore.format import layout
from ftstore.io.compression import packer
from ftstore.io.scratch import Scratch
from ftstore.sources import open_source, read_word_list

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "sources"))
import floret_files
import source_samples as samples
import token_samples

SECONDS_PER_CASE = 10
EXTRA_MEMORY_BYTES = 500_000_000
NUMBERS = [0, 1, 2, -1, 7, 255, 256, 65_536, 499_999_999, 2**31 - 1, -(2**31), 2**32 - 1, 2**40, 2**63 - 1]
PIECES = [b"\n", b"\r", b" ", b"\0", b"\xff", b"-", b",", b"e9", b"nan", b"9" * 30]
TEXTS = [
    "the house of the mouse",
    "The King <s> a a ª\u0301 Vie\u0302\u0323t  ``1",
    "głowami 日本語 houseboat",
    "",
]


class Target(NamedTuple):
    name: str
    damage: Callable[[random.Random], bytes]
    use: Callable[[Path], object]
    cost: int = 1  # it gets this many times fewer cases


def mutate(content: bytes, chance: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        # Headers and indexes lie near the two ends.
        reach = chance.choice([min(len(data), 200), len(data)])
        at = chance.randrange(reach + 1)
        at = chance.choice([at, len(data) - at])
        match chance.choices(["flip", "number", "cut", "drop", "insert", "repeat"], [8, 4, 1, 1, 1, 1])[0]:
            case "flip" if at < len(data):
                data[at] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
            case "number":
                field = data[at : at + chance.choice([4, 8])]
                data[at : at + len(field)] = (chance.choice(NUMBERS) % 2**64).to_bytes(8, "little")[
                    : len(field)
                ]
            case "cut":
                del data[at:]
            case "drop":
                del data[at : at + chance.randint(1, 16)]
            case "insert":
                data[at:at] = chance.choice(PIECES)
            case "repeat":
                data[at:at] = data[at : at + chance.randint(1, 64)]
    return bytes(data)


def mutate_fts(content: bytes, chance: random.Random) -> bytes:
    """Damage the file blindly, or its body or header with the preamble's checksums made right again."""
    offset = layout.PREAMBLE.unpack_from(content)[3]
    body, packed = content[layout.PREAMBLE.size : offset], content[offset:]
    match chance.choice(["blind", "body", "body", "header", "value", "value"]):
        case "blind":
            return mutate(content, chance)
        case "body":
            # A section at a time, or the rows would take nearly all the damage.
            start = (
                chance.choice(list(msgpack.unpackb(packed)["sections"].values()))[0] - layout.PREAMBLE.size
            )
            end = start + chance.choice([64, 512, len(body)])
            piece = body[start:end]
            body = body[:start] + (mutate(piece, chance) + piece)[: len(piece)] + body[end:]
        case "header":
            packed = mutate(packed, chance)
        case "value":
            header = msgpack.unpackb(packed)
            slots = list(_slots(header))
            (parent, key), (other, other_key) = chance.choice(slots), chance.choice(slots)
            old = parent[key]
            near = [old + 1, old - 1, old * 2] if type(old) is int else list(header["sections"])
            copied = msgpack.unpackb(msgpack.packb(other[other_key]))
            choices: list[list[Any]] = [NUMBERS, near, [None, [], {}, "", 0.5, True, copied]]
            parent[key] = chance.choice(chance.choice(choices))
            packed = msgpack.packb(header)
    fields = (layout.MAGIC, layout.VERSION, len(packed), offset, layout.content_hash(packed))
    crc = zlib.crc32(packed, zlib.crc32(layout.PREAMBLE.pack(*fields, 0)[:-4]))
    return layout.PREAMBLE.pack(*fields, crc) + body + packed


def _slots(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def query(model: ftstore.Model) -> None:
    words = samples.WORDS + samples.UNSEEN
    calls: list[Callable[[], object]] = [
        lambda: model[list(islice(model, 1000))],
        lambda: [(model.get(word), word in model, model.count(word)) for word in words],
        lambda: model.embed(TEXTS, threads=1),
        lambda: model.most_similar("house", threads=1),
        lambda: model.most_similar("house", approximate=True, threads=1),
        lambda: model.most_similar("house", topn=None, threads=1),
        lambda: (model.labels, model.predict(TEXTS, k=-1, threads=1)),
    ]
    for call in calls:
        # A flipped bit can make a value infinite; only `verify` and the builder are meant to notice.
        with suppress(ftstore.FtstoreError, KeyError), np.errstate(all="ignore"):
            call()


def use_source(path: Path) -> None:
    query(ftstore.Model.over(open_source(path, Scratch(path.parent)).contents))


def use_fts(path: Path) -> None:
    with ftstore.open(path) as model:
        query(model)
        model.info()
    with suppress(ftstore.SourceError):
        use_source(path)


def source_files(folder: Path) -> dict[str, bytes]:
    vectors = samples.rows(len(samples.WORDS), 3)
    text = samples.word2vec_text(samples.WORDS, vectors)
    files = {
        "fasttext": samples.fasttext_bin(),
        "fasttext, old": samples.fasttext_bin(version=None),
        "classifier": samples.classifier_bin(loss="hs", buckets=20),
        "ftz": samples.write_ftz(folder / "ftz", cutoff=260, qnorm=True).read_bytes(),
        "word2vec": samples.word2vec_binary(samples.WORDS, vectors),
        "vec": text,
        "numbered words": samples.word2vec_text([f"{word} 11" for word in "ab"] + ["c"], vectors[:3]),
        "glove": samples.word2vec_text(samples.WORDS, vectors, header=False),
        "floret": floret_files.floret_text(floret_files.table(7, 3), hash_count=4, bow="«"),
        "navec": samples.tar_of(samples.navec_members()),
        "gzip": gzip.compress(text, mtime=0),
        "bzip2": bz2.compress(text),
        "xz": lzma.compress(text),
        "zstd": packer(".zst")(text),
        "zip": samples.zip_of({"README": b"notes", "model.vec": text}),
    }
    models = {method: samples.compressed_fasttext(method) for method in ("pq", "svd", "pruned-pq")}
    models |= {"vectors": samples.keyed_vectors(), "fasttext": samples.gensim_fasttext(bucket=20).wv}
    for protocol, (name, model) in enumerate(models.items()):
        vars(model).pop("lifecycle_events", None)  # dates would make a seed's cases differ between runs
        files[f"gensim, {name}"] = pickle.dumps(model, 2 + protocol % 4)
    return files


def fts_files(folder: Path, sources: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    large = samples.fasttext_bin(samples.WORDS + [f"w{n}" for n in range(600)], dim=16, buckets=900)
    sources = sources | {"large": large}
    builds: list[tuple[str, dict[str, Any]]] = [
        ("large", {"codec": c}) for c in ("float32", "float16", "int8", "pq")
    ]
    builds += [
        ("large", {"size": "20KB"}),
        ("floret", {"codec": "int8"}),
        ("large", {"codec": "pq", "index": True}),
        ("large", {"codec": "int8", "dim": 4, "buckets": 100}),
    ]
    builds += [(name, {}) for name in ("classifier", "ftz", "navec", "gensim, svd", "gensim, pruned-pq")]
    for name, options in builds:
        ftstore.build(samples.written(folder, sources[name]), folder / "built", **options)
        yield (
            " ".join([f"fts of {name}", *(f"{k}={v}" for k, v in options.items())]),
            (folder / "built").read_bytes(),
        )
    # The small sources above get none of these aids to searching.
    for name in ("grid", "cells", "places"):
        yield f"fts with {name}", (Path(__file__).parents[1] / "tests/golden" / f"{name}.fts").read_bytes()


def token_targets(folder: Path) -> Iterator[Target]:
    def changed_value(spec: dict[str, Any], chance: random.Random) -> bytes:
        spec = json.loads(json.dumps(spec))
        # The parts around the vocabulary would otherwise hardly ever be hit.
        slots = list(_slots(spec)) if chance.random() < 0.3 else [*islice(_slots(spec), 60)]
        (parent, key), (other, other_key) = chance.choice(slots), chance.choice(slots)
        parent[key] = chance.choice(
            [None, [], {}, "", "a", 0, -1, 2**40, True, json.loads(json.dumps(other[other_key]))]
        )
        if isinstance(parent, dict) and chance.random() < 0.3:
            del parent[key]
        return json.dumps(spec).encode()

    def damaged(files: dict[str, bytes], name: str, chance: random.Random) -> bytes:
        by_value = name == "tokenizer.json" and chance.random() < 0.8
        content = changed_value(json.loads(files[name]), chance) if by_value else mutate(files[name], chance)
        return samples.tar_of(files | {name: content})

    for kind in ("bert", "potion", "llama", "bert, cased", "greedy", "qwen 2"):
        spec = (token_samples.specs() | token_samples.byte_specs())[kind]
        table = token_samples.table_for(spec, 2)
        tensors = {"embeddings": table[:9], "mapping": np.arange(len(table)) % 9, "weights": table[:, 0] ** 2}
        files = token_samples.model2vec_files(spec, {"max_length": 64, "normalize": True}, **tensors)
        for name in {"bert": files, "potion": ["tokenizer.json"], "llama": ["tokenizer.json"]}.get(kind, ()):
            yield Target(f"tokens, {kind}, {name}", partial(damaged, files, name), use_source, cost=25)
        ftstore.build(samples.written(folder, samples.tar_of(files)), folder / "built", codec="int8")
        yield Target(f"tokens, fts of {kind}", partial(mutate_fts, (folder / "built").read_bytes()), use_fts)


def targets(folder: Path) -> Iterator[Target]:
    def whole(content: bytes, change: Callable[..., bytes] = mutate) -> Callable[[random.Random], bytes]:
        return lambda chance: change(content, chance)

    def inside(members: dict[str, bytes], name: str) -> Callable[[random.Random], bytes]:
        return lambda chance: samples.tar_of(members | {name: mutate(members[name], chance)})

    yield from token_targets(folder)
    sources = source_files(folder)
    for name, content in sources.items():
        yield Target(name, whole(content), use_source)
    navec = samples.navec_members()
    navec["vocab.bin"] = gzip.decompress(navec["vocab.bin"])
    floret = floret_files.pipeline_members(floret_files.table(7, 3))
    del floret["key2row"]
    for name in floret:
        yield Target(f"floret, {name}", inside(floret | {"key2row": b""}, name), use_source)
    for kind, members in (("navec", navec), ("spacy", samples.spacy_members())):
        for name in members:
            yield Target(f"{kind}, {name}", inside(members, name), use_source)
    for name in ("vec", "gzip", "bzip2", "xz", "zstd"):
        yield Target(f"lines, {name}", whole(sources[name]), read_word_list)
    yield Target("lines, zip", whole(samples.zip_of({"text": sources["vec"]})), read_word_list)
    for name, content in fts_files(folder, sources):
        yield Target(name, whole(content, mutate_fts), use_fts)


def cap_memory() -> None:
    """Linux counts private memory against RLIMIT_DATA, and leaves out the mapped files."""
    with suppress(OSError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + EXTRA_MEMORY_BYTES,) * 2)


def attempt(target: Target, path: Path) -> str:
    faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", ftstore.CoverageWarning)
            target.use(path)
    except Exception as error:
        if (
            isinstance(error, ftstore.FtstoreError)
            and str(error).startswith(str(path))
            and "\n" not in str(error)
        ):
            return "refused"
        traceback.print_exc(limit=-3)
        return "failed"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return "read"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=5000, help="for each kind of file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="only kinds of file whose name contains this")
    options = parser.parse_args()
    faulthandler.enable()
    folder = Path(tempfile.mkdtemp(prefix="ftstore-fuzz-"))
    print(f"cases are in {folder}", flush=True)
    chosen = [target for target in targets(folder) if options.only in target.name]
    cap_memory()
    failures = 0
    for target in chosen:
        outcomes = Counter[str]()
        chance = random.Random(f"{options.seed} {target.name}")
        for _ in range(-(-options.cases // target.cost)):
            path = samples.written(folder, target.damage(chance), "case")
            outcomes[outcome := attempt(target, path)] += 1
            if outcome == "failed":
                failures += 1
                print(
                    f"{target.name}: kept as {path.rename(folder / f'failure-{failures}')}", file=sys.stderr
                )
        print(
            f"{target.name}: " + ", ".join(f"{outcomes[key]} {key}" for key in ("read", "refused", "failed")),
            flush=True,
        )
    if not failures:
        shutil.rmtree(folder)
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
