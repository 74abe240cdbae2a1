"""`train_supervised`, with fastText itself as the judge of the files that it saves."""

import fasttext
import numpy as np
import pytest

import ftstore
from ftstore.fasttext import train_supervised


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"word_ngrams": 3, "minn": 2, "maxn": 4, "bucket": 5000, "minCount": 3, "loss": "hs"},
        {"wordNgrams": 2, "loss": "ova", "bucket": 100_000},
        {"autotuneValidationFile": "valid.txt"},
    ],
)
def test_fasttext_loads_the_file_and_predicts_the_same(labelled_text, tmp_path, arguments):
    lines = labelled_text.read_text().splitlines()
    (tmp_path / "train.txt").write_text("\n".join([*lines[::2], "a line with no label"]))
    (tmp_path / "test.txt").write_text("\n".join(lines[1::2]))
    ours = train_supervised(tmp_path / "train.txt", thread=1, **arguments)
    ours.save_model(tmp_path / "m.bin")
    texts = [line.split(" ", 1)[1] for line in lines[1::40]] + ["Überraschung nie gesehen"]
    labels, probabilities = ours.predict(texts, k=-1)
    step = 0.008 if arguments.get("loss") == "ova" else 1e-4  # of fastText's table of sigmoids
    for loaded in (
        fasttext.load_model(str(tmp_path / "m.bin")),
        ftstore.fasttext.load_model(tmp_path / "m.bin"),
    ):
        assert (loaded.labels, loaded.words) == (ours.labels, ours.words)
        for at, (names, values) in enumerate(zip(*loaded.predict(texts, k=-1), strict=True)):
            expected = dict(zip(labels[at], probabilities[at], strict=True))
            np.testing.assert_allclose(values, [expected[name] for name in names], atol=step)
    assert ours.test(tmp_path / "test.txt")[1] > 0.23  # the commonest label has under 0.2


def test_arguments(tmp_path):
    (path := tmp_path / "train.txt").write_text("#good a fine Film\n#bad a poor film\n" * 20)
    with pytest.warns(UserWarning, match="no effect on ftstore's training: lr, dim") as caught:
        model = train_supervised(input=path, label="#", lr=1.0, dim=50, epoch=2, verbose=0)
    assert caught[0].filename == __file__
    assert (model.predict("Film")[0], model.predict("film")[0], model.epoch) == (("#good",), ("#bad",), 2)
    with pytest.raises(TypeError, match="epochs"):
        train_supervised(path, epochs=2)
    with pytest.raises(ftstore.OptionError, match="wordNgrams must be"):
        train_supervised(path, wordNgrams=0)
    with pytest.raises(ftstore.SourceError, match="no text with a label"):
        train_supervised(path)


def test_positional_arguments_are_in_fasttexts_order(tmp_path):
    (path := tmp_path / "train.txt").write_text("__label__a fine film\n__label__b poor film\n" * 20)
    with pytest.warns(UserWarning, match="training: lr, dim, ws$"):
        model = train_supervised(path, 0.1, 100, 5, 3, 30)
    assert (model.epoch, sorted(model.words)) == (3, ["</s>", "film"])
    with pytest.raises(TypeError, match="multiple values for argument 'minCount'"):
        train_supervised(path, 0.1, 100, 5, 3, 30, min_count=1)
    with pytest.raises(AttributeError, match="call save_model"):
        model.quantize(input=path)
