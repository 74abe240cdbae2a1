"""No change to a mapped file, and no failed read, gives a wrong answer or ends the process."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sources import source_samples as samples

import ftstore
from ftstore.builder import pipeline
from ftstore.io.guards import check_all
from ftstore.io.scratch import Scratch

GOLDEN = Path(__file__).parents[1] / "golden"
TEXT = " ".join(word for word in samples.WORDS if isinstance(word, str))
WORDS = [f"w{number}" for number in range(3000)]


def gensim_with_side_files(folder):
    samples.gensim_fasttext(bucket=3000).wv.save(str(folder / "m.kv"), sep_limit=0)
    return folder / "m.kv", folder / "m.kv.vectors_ngrams.npy"


def one_file(content):
    return lambda folder: (samples.written(folder, content()),) * 2


def golden(name):
    return one_file((GOLDEN / f"{name}.fts").read_bytes)


# Each gives the path to open, and the file to change.
KINDS = {
    "classifier": one_file(samples.classifier_bin),
    "fasttext": one_file(lambda: samples.fasttext_bin(buckets=3000)),
    "ftz": lambda folder: (samples.write_ftz(folder / "m.ftz"),) * 2,
    "word2vec": one_file(lambda: samples.word2vec_binary(WORDS, samples.rows(3000, 8))),
    "gensim": gensim_with_side_files,
    "navec": one_file(lambda: samples.tar_of(samples.navec_members())),
    "spacy": lambda folder: (samples.write_folder(folder, samples.spacy_members()), folder / "vectors"),
    **{name: golden(name) for name in ("tiers", "scores", "unigram", "floret", "places", "cells")},
}


def retrained(content):
    """The same length and the same start, as when only a model's values differ."""
    return content[:128] + bytes(byte ^ 0x10 for byte in content[128:])


def write_in_place(path):
    content = retrained(path.read_bytes())
    with open(path, "r+b") as file:
        file.write(content)


def write_and_set_the_time_back(path):
    before = path.stat()
    write_in_place(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_through_a_mapping(path):
    mapped = np.memmap(path, mode="r+")
    mapped[128:] ^= 0x10


CHANGES = {
    "saved again": lambda path: path.write_bytes(retrained(path.read_bytes())),
    "saved smaller": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "emptied": lambda path: path.write_bytes(b""),
    "shortened": lambda path: os.truncate(path, path.stat().st_size - 9),
    "written in place": write_in_place,
    "time set back": write_and_set_the_time_back,
    "mapped": write_through_a_mapping,
}


def calls_on(model):
    word = next(iter(model), "house")
    calls = [
        lambda: model[word],
        lambda: model.get("unseen"),
        lambda: word in model,
        lambda: model[[word, word]],
        lambda: model.embed(TEXT + word),
        lambda: model.embed([word] * 3),
        lambda: model.tokenize(TEXT),
        lambda: model.count(word),
        lambda: model.similarity(word, word),
        model.info,
        model.verify,
    ]
    if len(model):
        calls += [lambda: list(model), lambda: model.most_similar(word, topn=None), model.to_gensim]
        calls += [lambda: model.most_similar(word), lambda: model.most_similar(word, approximate=True)]
    if model.labels:
        adapter = ftstore.fasttext.FastText(model)
        calls += [lambda: model.predict(TEXT), lambda: model.predict_proba([TEXT]), lambda: model.labels]
        calls += [lambda: adapter.predict(TEXT), lambda: adapter.get_sentence_vector(TEXT)]
    return calls


def opened(kind, folder):
    path, file = KINDS[kind](folder)
    os.utime(file, (1, 1))  # a coarse clock could give the change the same time as the first write
    return ftstore.open(path), file


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_first_call_after_any_change_raises(kind, change, tmp_path):
    path, file = KINDS[kind](tmp_path)
    os.utime(file, (1, 1))
    # A model for each call, since one that has failed would fail whatever that call checked.
    models = [ftstore.open(path) for _ in calls_on(ftstore.open(path))]
    calls = [calls_on(model)[number] for number, model in enumerate(models)]
    for call in calls:
        call()
    time.sleep(0.02)  # past a tick of the file system's clock
    CHANGES[change](file)
    for call in calls:
        with pytest.raises(ftstore.FormatError, match=f"{file.name}: the file was overwritten"):
            call()


def link_and_unlink(path):
    os.link(path, path.with_name("backup"))
    path.with_name("backup").unlink()


def rename_and_back(path):
    path.rename(path.with_name("aside")).rename(path)


def replace(path):
    samples.written(path.parent, b"another", "staged").replace(path)


HARMLESS = [
    lambda path: path.chmod(0o600),
    lambda path: path.chmod(path.stat().st_mode),
    lambda path: os.link(path, path.with_name("backup")),
    lambda path: path.rename(path.with_name("aside")),
    link_and_unlink,
    rename_and_back,
    replace,
    os.unlink,
]


@pytest.mark.parametrize("act", HARMLESS)
@pytest.mark.parametrize("kind", ["fasttext", "tiers"])
def test_what_leaves_the_bytes_alone_changes_no_answer(kind, act, tmp_path):
    model, file = opened(kind, tmp_path)
    before = model[list(model)]
    act(file)
    model.verify()
    np.testing.assert_array_equal(model[list(model)], before)


@pytest.mark.parametrize("act", [os.utime, lambda path: shutil.copyfile(GOLDEN / "tiers.fts", path)])
def test_a_model_file_whose_checksums_still_hold_stays_in_use(act, tmp_path):
    model, file = opened("tiers", tmp_path)
    before = model[list(model)]
    act(file)
    np.testing.assert_array_equal(model[list(model)], before)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a mapped file's new name")
def test_a_file_is_followed_through_a_rename(tmp_path):
    model, file = opened("word2vec", tmp_path)
    file = file.rename(tmp_path / "aside")
    model.verify()
    write_in_place(file)
    with pytest.raises(ftstore.ModelChangedError):
        model["w1"]


def test_a_call_in_progress_raises_when_its_file_is_emptied(tmp_path):
    model, file = opened("word2vec", tmp_path)

    def empty_it(text):
        file.write_bytes(b"")
        return text.split()

    # The tokenizer runs after the call has begun, and before the kernels read.
    with pytest.raises(ftstore.FormatError, match="overwritten"):
        model.embed("w1 w2999", tokenizer=empty_it)


@pytest.mark.parametrize("lost", [20_000, 3])
def test_a_failed_read_is_an_error_where_no_status_shows_a_change(lost, tmp_path):
    model, file = opened("word2vec", tmp_path)
    with open(file, "r+b") as handle:
        file.unlink()
        model.verify()
        handle.truncate(os.fstat(handle.fileno()).st_size - lost)
    with pytest.raises(ftstore.FormatError, match="could not be read"):
        model["w2999"]


@pytest.mark.parametrize("codec", ["float32", "int8"])
@pytest.mark.parametrize("change", ["emptied", "written in place"])
@pytest.mark.parametrize("stage", ["prepare", "write"])
def test_a_source_that_changes_during_a_build_leaves_no_wrong_file(
    stage, change, codec, tmp_path, monkeypatch
):
    _, file = opened("word2vec", tmp_path)
    owner = pipeline if stage == "prepare" else pipeline.writer
    original = getattr(owner, stage)

    def change_first(*args, **kwargs):
        CHANGES[change](file)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, stage, change_first)
    with pytest.raises(ftstore.SourceError, match="model: it was overwritten"):
        ftstore.build(file, tmp_path / "new.fts", codec=codec)
    assert os.listdir(tmp_path) == [file.name]


def test_scratch_space_that_fails_is_an_error(tmp_path):
    scratch, descriptors = Scratch(tmp_path), []

    def fill(file):
        file.write(b"\1" * 100_000)
        descriptors.append(os.dup(file.fileno()))

    array = scratch.filled(fill)
    check_all(scratch.guards)
    os.ftruncate(descriptors[0], 0)
    os.close(descriptors[0])
    assert not array.any()
    del array
    with pytest.raises(ftstore.WriteError, match="scratch space"):
        check_all(scratch.guards)


PRELUDE = """
import faulthandler, mmap, os, signal, sys, time, ftstore
def empty_and_read():
    open(sys.argv[1], "wb").close()
    try:
        model["w1"]
    except ftstore.FormatError:
        print("raised", flush=True)
def fault_elsewhere():
    with open(sys.argv[1] + ".other", "w+b") as file:
        file.truncate(10_000)
        other = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        other[5000]
def open_model():
    global model
    model = ftstore.open(sys.argv[1])
"""


KILL = "os.kill(os.getpid(), signal.SIGBUS); time.sleep(5)"


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        ("open_model()", "fault_elsewhere()"),
        ("open_model()", KILL),
        ("faulthandler.enable(); open_model()", "fault_elsewhere()"),
        ("open_model(); faulthandler.enable()", "fault_elsewhere()"),
        ("open_model(); faulthandler.enable(); model['w1']", "fault_elsewhere()"),
        ("open_model(); faulthandler.enable(); model['w1']", KILL),
        ("open_model(); faulthandler.enable(); model['w1']; faulthandler.disable()", "fault_elsewhere()"),
        ("open_model(); signal.signal(signal.SIGBUS, signal.SIG_DFL); model['w1']", "fault_elsewhere()"),
    ],
)
def test_only_our_own_faults_are_caught_whatever_other_handlers_there_are(steps, ending, tmp_path):
    _, file = opened("word2vec", tmp_path)
    command = [sys.executable, "-c", f"{PRELUDE}{steps}; empty_and_read(); {ending}", file]
    result = subprocess.run(command, capture_output=True, timeout=60, cwd=tmp_path)
    assert (result.stdout, result.returncode) == (b"raised\n", -signal.SIGBUS)
