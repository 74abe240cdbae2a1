"""Training classifiers, on made-up texts whose labels can be told from a few of their words."""

import csv
import gzip
import json
import random
import tracemalloc

import numpy as np
import pytest

import ftstore
from ftstore import OptionError, SourceError
from ftstore.cli import main
from ftstore.format.contents import TextRule
from ftstore.io.scratch import Scratch
from ftstore.tables.labelled import LabelledTexts
from ftstore.training.classifiers import order, schooling, student
from ftstore.training.classifiers.examples import read_examples

LATIN = "abcdefghijklmnopqrstuvwxyz"
HAN, THAI = ([chr(first + at) for at in range(size)] for first, size in [(0x4E00, 300), (0xE01, 46)])


def made_up(count, labels=3, seed=0, letters=LATIN, space=" ", word_length=5, noise=0.0):
    """Each text has two words of its label's own among six common ones."""
    words = random.Random(0)
    common, *own = [
        ["".join(words.choices(letters, k=word_length)) for _ in range(12)] for _ in range(labels + 1)
    ]
    rng, texts, names = random.Random(seed), [], []
    for at in range(count):
        tokens = rng.choices(own[at % labels], k=2) + rng.choices(common, k=6)
        texts.append(space.join(rng.sample(tokens, len(tokens))))
        names.append(f"k{rng.randrange(labels) if rng.random() < noise else at % labels}")
    return texts, names


def as_lines(texts, labels):
    return "".join(f"__label__{label} {text}\n" for text, label in zip(texts, labels, strict=True))


def accuracy(path, texts, labels):
    found = ftstore.open(path).predict_columns(texts)["label"]
    return np.mean([got.removeprefix("__label__") == label for got, label in zip(found, labels, strict=True)])


@pytest.fixture
def train(tmp_path):
    return lambda source, **options: ftstore.train_classifier(
        source, tmp_path / "m.fts", **{"threads": 1} | options
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_it_learns_from_input_that_is_sorted_by_label(train, threads, monkeypatch):
    monkeypatch.setattr(order, "_MOST_PIECES", 100)  # as for a large input
    monkeypatch.setattr(order, "_FEWEST_PIECES_IN_JOB", 20)
    monkeypatch.setattr(order, "_CALL_BYTES", 500)
    labels, texts = zip(*sorted(zip(*made_up(900, noise=0.2)[::-1], strict=True)), strict=True)
    report = train((texts, labels), threads=threads)
    assert (report.texts, report.held_out, report.multi_label) == (900, 90, False)
    assert accuracy(report.target, *made_up(300, seed=1)) > 0.95
    assert main(["verify", report.target]) == 0


@pytest.mark.parametrize(("letters", "length"), [(HAN, 2), (THAI, 4)])
def test_scripts_without_spaces_need_no_preparation(train, letters, length):
    script = {"letters": letters, "space": "", "word_length": length}
    assert accuracy(train(made_up(600, **script)).target, *made_up(200, seed=1, **script)) > 0.95


def test_the_file_records_how_texts_were_split(train):
    texts, labels = made_up(300, seed=1)
    model = ftstore.open(train(made_up(300, space=", ")).target)
    shouted = model.predict_proba([text.title().replace(" ", ",") for text in texts])
    np.testing.assert_array_equal(shouted, model.predict_proba([text.replace(" ", " , ") for text in texts]))
    assert np.mean(np.array(model.labels)[shouted.argmax(axis=1)] == labels) > 0.95


@pytest.mark.parametrize("rule", [TextRule("words", True), TextRule("whitespace")])
@pytest.mark.parametrize(
    "text", ["Ünï code, § twice twice", "a\nb\0c __label__x d </s> e", "你好，世界 k1", "x" * 900]
)
def test_training_moves_just_the_rows_that_prediction_reads(rule, text, tmp_path, monkeypatch):
    monkeypatch.setattr(student, "_VALUES_FOR_SINGLETONS", 10**9)
    examples = read_examples(LabelledTexts(([text, "other"], ["k0", "k1"])), rule, Scratch(tmp_path))
    plan = schooling.Plan("softmax", np.ones(2, np.float32), 1, 1, student.Features(3, 2, 4))
    school = schooling.School(examples, plan)
    pupil = school.student
    pupil.teacher.teach(pupil, np.array([0]), 1.0)
    # One step at a rate of 1 brings the scores to their aim.
    np.testing.assert_allclose(ftstore.Model.over(school.contents()).embed(text), [1, -1], rtol=1e-3)


def test_probabilities_are_right_as_often_as_they_say(train):
    report = train(made_up(4000, labels=2, noise=0.5))
    texts, labels = made_up(2000, labels=2, noise=0.5, seed=1)
    sureness = ftstore.open(report.target).predict_columns(texts)["probability"].mean()
    assert sureness == pytest.approx(accuracy(report.target, texts, labels), abs=0.05)
    assert 0.65 < sureness < 0.8  # 0.75 is the most that can be right
    assert report.log_loss == pytest.approx(0.562, abs=0.06)  # the entropy of the labels


@pytest.mark.parametrize("size", [None, "20KB"])
def test_a_longer_text_is_more_evidence(train, size):
    model = ftstore.open(train(made_up(2000, labels=2, noise=0.5), size=size).target)
    texts = made_up(40, labels=2, seed=1)[0]
    # Both labels count, since the noise makes a model lean to one of them.
    groups = {"k0": texts[::2], "k1": texts[1::2]}
    apart = np.mean([model.predict_proba(group, label) for label, group in groups.items()])
    joined = np.mean([model.predict_proba(" ".join(group), label) for label, group in groups.items()])
    assert apart < 0.8 and joined > 0.85


def test_several_labels_a_text(train):
    def joined(seed):
        (first, kinds), (second, _) = made_up(600, seed=seed), made_up(600, 5, seed)
        pairs = [
            (f"{text} {second[4 + at // 2 % 100 * 5]}", [kinds[at], "extra"]) for at, text in enumerate(first)
        ]
        return zip(
            *(pair if at % 2 else (first[at], [kinds[at]]) for at, pair in enumerate(pairs)), strict=True
        )

    report = train(tuple(joined(0)))
    texts, labels = joined(1)
    found = [{label for label, _ in pairs} for pairs in ftstore.open(report.target).predict(texts, -1, 0.5)]
    assert np.mean([got == set(own) for got, own in zip(found, labels, strict=True)]) > 0.9
    assert report.multi_label
    assert report.labels["extra"].f1 > 0.9


def test_many_labels_share_narrow_rows(train, monkeypatch):
    monkeypatch.setattr(student, "_MOST_VALUES", 500_000)
    report = train(made_up(4000, labels=150))
    assert ftstore.open(report.target).dim < 150
    assert accuracy(report.target, *made_up(300, labels=150, seed=1)) > 0.8


def test_weights_favour_a_label(train):
    texts, labels = made_up(3000, labels=2, noise=0.7)
    kept = [at for at, label in enumerate(labels) if label == "k0" or at % 5 < 2]
    source = [texts[at] for at in kept], [labels[at] for at in kept]
    asked = made_up(2000, labels=2, noise=0.7, seed=1)
    plain, balanced, heavy = (
        ftstore.evaluate(train(source, weights=each).target, labelled=asked).labels["k1"].recall
        for each in (None, "balanced", {"k1": 20})
    )
    assert plain + 0.1 < balanced < heavy - 0.1


def test_a_size_is_kept_and_the_report_is_of_that_file(train):
    source = made_up(1000, labels=6)
    size = train(source).size // 2
    report = train(source, size=size)
    assert report.size <= size
    assert min(report.precision_at_1, accuracy(report.target, *made_up(300, 6, seed=1))) > 0.9


def test_a_seed_fixes_the_bytes(train):
    first, again, other = (train(made_up(300), seed=seed).digest for seed in (1, 1, 2))
    assert first == again != other


def test_a_handful_of_texts(train):
    report = train((["good film", "bad film", "good book", "bad book"], [1, 0, 1.0, np.int64(0)]))
    assert report.precision_at_1 is None
    assert "too few" in repr(report)
    assert ftstore.open(report.target).predict("a good one")[0][0] == "1"


def test_memory_does_not_follow_the_texts(tmp_path):
    def peak(copies):
        (tmp_path / "a.txt").write_text(as_lines(*made_up(200)) * 60 * copies)
        tracemalloc.start()
        read_examples(LabelledTexts(tmp_path / "a.txt"), TextRule("words"), Scratch(tmp_path))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(4) < 1.5 * peak(1)


def test_every_kind_of_input_gives_the_same_model_and_evaluation(train, tmp_path):
    pd, pa, pl = map(pytest.importorskip, ("pandas", "pyarrow", "polars"))
    texts, labels = made_up(200, noise=0.3)
    columns, named = {"body": texts, "kind": labels}, {"column": "body", "label": "kind"}
    rows = [
        json.dumps({"body": text, "kind": [label]}) + "\n" for text, label in zip(texts, labels, strict=True)
    ]
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows([columns, *zip(texts, labels, strict=True)])
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    (folder := tmp_path / "shards").mkdir()
    (folder / "0.jsonl").write_text("".join(rows[:70]))
    (folder / "1.jsonl.gz").write_bytes(gzip.compress("".join(rows[70:]).encode()))
    (folder / "README.md").write_text("about")
    expected = train((texts, labels))
    scores = ftstore.evaluate(expected.target, labelled=(texts, labels)).labels
    paths = [tmp_path / "a.csv", tmp_path / "a.parquet", folder, folder / "*.jsonl*"]
    for source in [*paths, columns, pd.DataFrame(columns), pa.table(columns), pl.DataFrame(columns)]:
        assert train(source, **named).digest == expected.digest
        assert ftstore.evaluate(expected.target, labelled=source, **named).labels == scores
    (tmp_path / "a.txt").write_text(as_lines(texts, labels))
    assert ftstore.evaluate(expected.target, labelled=tmp_path / "a.txt").labels == scores


def test_lines_as_users_save_them(train, tmp_path):
    texts, labels = made_up(200)
    (tmp_path / "a.txt").write_text(as_lines(texts, labels))
    rows = [
        f"__label__{label}\t{text}" if label == "k0" else f"{text} __label__{label}"
        for text, label in zip(texts, labels, strict=True)
    ]
    (tmp_path / "b.tsv").write_text("\r\n\r\n".join([*rows, "__label__k1"]), "utf-8-sig", newline="")
    clean, saved = train(tmp_path / "a.txt"), train(tmp_path / "b.tsv")
    assert (saved.digest, saved.left_out) == (clean.digest, 1)


def test_the_figures_of_each_label(train):
    texts, labels = made_up(300)
    target = train((texts, labels)).target
    result = ftstore.evaluate(target, labelled=(texts[:7], ["k0", "k1", "k2", "k1", "k1", "k2", "unknown"]))
    assert result.labels == {"k1": (1, 2 / 3, 0.8, 3), "k2": (1, 1, 1, 2), "k0": (0.5, 1, 2 / 3, 1)}
    assert result.confusions == [("k1", "k0", 1)]
    assert "taken for" in result._repr_html_()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"__label__a x\n\ny z\n", "a.txt: line 3 has no label: 'y z'"),
        ("a.txt", b"__label__a x\n__label__a y\n", "every text has the label '__label__a'"),
        ("a.txt", b"\n", "no text with a label"),
        ("a.txt", b"__label__a caf\xe9\n", "line 1 is not UTF-8; save the file as UTF-8"),
        ("a.csv", b"text,label\nx,a\ny,\n", "a.csv: row 2 has no label"),
        ("a.csv", b"text,kind\nx,a\n", "no column 'label'; it has 'text', 'kind'"),
        ("a.csv", b"text,label\nx,\"['a', 'b']\"\n", "a list that was saved as text"),
        ("a.csv", b"text,label\n" + b"".join(b"x,%d\n" % n for n in range(200)), "which column holds"),
        ("a.jsonl", b'{"text": "x", "label": 0.5}\n', "a.jsonl: row 1: the label is '0.5'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named_and_nothing_is_written(train, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=message):
        train(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ((["a"], ["x", "y"]), {}, "1 texts but 2 labels"),
        (["a", "b"], {}, "the pair"),
        ((["a", "b"], np.eye(2)), {}, "a matrix"),
        (made_up(9), {"weights": {"k9": 2}}, "no label 'k9'"),
        (made_up(9), {"weights": {"k1": 0}}, "above 0"),
        (made_up(9), {"tokenizer": "auto"}, "tokenizer must be"),
        (made_up(9), {"epochs": 3}, "no option 'epochs'"),
        (made_up(9), {"size": "small"}, "size must be"),
    ],
)
def test_bad_options(train, source, options, message):
    with pytest.raises(OptionError, match=message):
        train(source, **options)


def test_the_commands(tmp_path, capsys):
    texts, labels = made_up(300)
    rows = [f"{text}\t{label}|all\n" for text, label in zip(texts, labels, strict=True)]
    (source := tmp_path / "a.tsv").write_text("".join(["body\tkinds\n", *rows]))
    table, target = ["-c", "body", "--label", "kinds", "--separator", "|"], str(tmp_path / "m.fts")
    assert main(["train-classifier", str(source), target, *table, "--weight", "k1=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"]["all"] == {
        "precision": 1,
        "recall": 1,
        "f1": 1,
        "texts": 30,
    }
    assert main(["eval", target, "--labelled", str(source), *table, "-k", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"]["k1"]["recall"] > 0.95
    assert main(["train-classifier", str(source), str(source), *table]) == 1
    assert source.read_text().startswith("body")


def test_copies_of_a_held_out_text_are_not_learnt_from(train):
    texts, labels = made_up(600, noise=1)  # only by heart can these labels be known
    copies = texts * 2 + [f" {text.upper()}" for text in texts]
    report = train((copies, labels * 3))
    assert (report.texts, report.held_out) == (1800, 60)
    assert report.precision_at_1 < 0.55
    assert train((texts[:50] * 20, labels[:50] * 20)).precision_at_1 is None


def test_two_threads_read_the_same_tokens(monkeypatch):
    monkeypatch.setattr("ftstore.tables.labelled._ROWS_AT_ONCE", 7)
    one, two = (
        read_examples(LabelledTexts(made_up(100)), TextRule("words"), Scratch(), threads=n) for n in (1, 2)
    )
    assert one.texts(np.arange(100)) == two.texts(np.arange(100)) == [t.encode() for t in made_up(100)[0]]


def test_rows_of_text_and_label_get_advice(train):
    with pytest.raises(OptionError, match="for rows of"):
        train(zip(*made_up(10), strict=True))
