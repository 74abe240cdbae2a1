import gzip
import json

import pytest

import ftstore
from ftstore.cli import main
from ftstore.evaluation import datasets

WORDS = [("tiger", "cat"), ("głowa", "no"), ("book", "paper")]
SCORES = [7.5, -1.25, 3.0]
CLEAN = "tiger\tcat\t7.5\ngłowa\tno\t-1.25\nbook\tpaper\t3\n"
COMMAS = CLEAN.replace("\t", ",")


def saved(folder, data):
    (folder / "pairs.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / "pairs.csv"


def with_cells(template):
    """The pairs, with the row's number as {0} and its cells as {1}, {2} and {3}."""
    return "".join(template.format(n, *line.split("\t")) + "\n" for n, line in enumerate(CLEAN.splitlines()))


FORMS = {
    "tabs": CLEAN,
    "commas": "word1,word2,sim\n" + COMMAS,
    "spaces": CLEAN.replace("\t", "  "),
    "tabs and spaces": CLEAN.replace("\tcat", " cat").replace("\tno", " no"),
    "Windows": "\ufeff" + COMMAS.replace("\n", "\r\n").rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "European": "sep=;\nWort 1;Wort 2;Wert\n" + CLEAN.replace("\t", ";").replace(".", ",").replace("-", "−"),
    "full-width digits": CLEAN.replace("7.5", "７．５"),
    "quoted": with_cells('"{1}", "{2}","{3}"').replace(".", ","),
    "comments and title": "# a\tb\t1\nRated pairs, 2015\n\nfirst,second,value\n" + COMMAS + ",,\n",
    "empty columns": with_cells("{1},{2},{3},,"),
    "pandas index": ",word1,word2,score\n" + with_cells("{0},{1},{2},{3}"),
    "a row with only its number": ",Word 1,Word 2,Human (Mean)\n"
    + with_cells("{0},{1},{2},{3}")
    + "252,,,\n",
    "a row with only its kind": "V\t\t\t\nPOS\tword1\tword2\tsim\n" + with_cells("N\t{1}\t{2}\t{3}\nV\t\t"),
    "pandas without names": "0,1,2\n" + COMMAS,
    "score first": "sim,w1,w2\n" + with_cells("{3},{1},{2}"),
    "SimLex": "word1\tword2\tPOS\tconc\tSimLex999\tSD(SimLex)\n" + with_cells("{1}\t{2}\tN\t4\t{3}\t0.5"),
    "raters by number": "Word 1,Word 2,Human (mean),1,2\n" + with_cells("{1},{2},{3},9,8"),
    "raters without headings": with_cells("{1}\t{2}\t{3}\t9\t8"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, form):
    pairs = datasets.read_pairs(saved(tmp_path, FORMS[form]))
    assert (pairs.words, pairs.scores.tolist(), pairs.graded) == (WORDS, SCORES, True)


def test_phrases_and_yes_or_no(tmp_path):
    pairs = datasets.read_pairs(saved(tmp_path, 'new york,"a, b",TRUE\nc,1990,no\nd,e,1\n'))
    assert pairs.words == [("new york", "a, b"), ("c", "1990"), ("d", "e")]
    assert (pairs.scores.tolist(), pairs.graded) == ([1, 0, 1], False)


@pytest.mark.parametrize(
    ("heading", "template", "columns"),
    [
        ("", "V\t{1}\t{2}\t{3}\tNONE", (2, 3, 4)),
        (",a,b,c\n", "{0},{1},{2},{3}", (2, 3, 4)),
        (",0,1,2\n", "{0},{1},{2},{3}", (2, 3, 4)),
        ("", ",{1},{2},,{3},,", (2, 3, 5)),
        ("", "{3} {1} {2}", (2, 3, 1)),
        ("a\tb\tspread\tvalue\n", "{1}\t{2}\t{0}\t{3}", (1, 2, 4)),
    ],
)
def test_other_layouts_ask_for_columns(tmp_path, heading, template, columns):
    path = saved(tmp_path, heading + with_cells(template))
    with pytest.raises(ftstore.SourceError, match="--columns"):
        datasets.read_pairs(path)
    pairs = datasets.read_pairs(path, columns)
    assert (pairs.words, pairs.scores.tolist()) == (WORDS, SCORES)


def test_columns_settle_an_ambiguous_file(tmp_path):
    path = saved(tmp_path, "a,b,x,y\n" + with_cells("{1},{2},9,{3}"))
    with pytest.raises(ftstore.SourceError, match=r"pairs.csv: .*--columns"):
        datasets.read_pairs(path)
    assert datasets.read_pairs(path, (1, 2, 4)).scores.tolist() == SCORES
    with pytest.raises(ftstore.OptionError):
        datasets.read_pairs(path, (0, 1, 2))


BAD = {
    "no line holds two words and a score": "just\nwords\n",
    "line 4 lacks a word or the score": CLEAN + "a\tb\n",
    "line 1 lacks a word or the score": "a\tb\t\n" + CLEAN,
    "line 4: the score 'nan' is not a number": CLEAN + "a\tb\tnan\n",
    "line 4: the score '1e999' is not a number": CLEAN + "a\tb\t1e999\n",
    "line 1: the score '#N/A' is not a number": "a\tb\t#N/A\n" + CLEAN,
    "line 1: the score 'about 7.5' is not a number": "a\tb\tabout 7.5\n" + CLEAN,
    "line 2: the score 'about 7' is not a number": "w1,w2,sim\na,b,about 7\n" + COMMAS,
    "line 4 has an extra cell": COMMAS + "a,b,7,5\n" + COMMAS,
    "line 2 has an extra cell": "w1,w2,sim\n" + COMMAS.replace(".", ","),
    "more than three columns": COMMAS.replace(".", ","),
    "not two words and a score": with_cells("x{0},{1},{2},{3}"),
    "line 2 is not UTF-8": CLEAN.encode("cp1250"),
    "the same score": "a,b,1\nc,d,1\n",
    "line 1 is past the limit": "a" * 20_000 + ",b,1\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_with_its_cause(tmp_path, cause):
    with pytest.raises(ftstore.SourceError, match=f"pairs.csv: .*({cause})"):
        datasets.read_pairs(saved(tmp_path, BAD[cause]))


def test_analogy_files(tmp_path):
    for text in (": family\r\nman king  woman queen\r\n\r\n", "man;king;woman;queen"):
        assert datasets.read_analogies(saved(tmp_path, text)).questions == [("man", "king", "woman", "queen")]
    with pytest.raises(ftstore.SourceError, match="line 2 lacks one of the four words"):
        datasets.read_analogies(saved(tmp_path, "a b c d\na b c\n"))


QUESTIONS = [("man", "king", "woman", "queen"), ("big", "bigger", "new york", "target")]


@pytest.mark.parametrize(
    ("heading", "template", "columns"),
    [
        ("Analogies\n,type,word1,word2,word3,target\n", "{0},family,{1},{2},{3},{4}\n", (3, 4, 5, 6)),
        ("sep=;\nnr;Art;eins;zwei;drei;vier\n", "{0};family;{1};{2};{3};{4}\n9;;;;;\n", (3, 4, 5, 6)),
        ("", "{0}\t{4}\t{1}\t{2}\t{3}\n", (3, 4, 5, 2)),
        ("Word 1,Word 2,Word 3,Answer\n", "{1},{2},{3},{4}\n,,,\n", None),
    ],
)
def test_analogies_in_tables(tmp_path, heading, template, columns):
    path = saved(tmp_path, heading + "".join(template.format(n, *words) for n, words in enumerate(QUESTIONS)))
    assert datasets.read_analogies(path, columns).questions == QUESTIONS
    if columns:
        with pytest.raises(ftstore.SourceError, match="--columns 3,4,5,6"):
            datasets.read_analogies(path)


def test_columns_serve_pairs_and_analogies_at_once(tmp_path, capsys):
    words = ["man", "king", "woman", "queen", "other"]
    vectors = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [1, -1, 0]]
    ftstore.build((words, vectors), model := str(tmp_path / "m.fts"), codec="float32")
    (tmp_path / "a.csv").write_text(",type,word1,word2,word3,target\n0,family,man,king,woman,queen\n")
    pairs = saved(tmp_path, "man,king,1,9\nking,queen,2,5\nman,woman,3,1\n")
    files = ["--pairs", str(pairs), "--analogies", str(tmp_path / "a.csv")]
    main(["eval", model, *files, "--columns", "3,4,5,6", "--columns", "1,2,4", "--json"])
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert [score["model"]["value"] for score in scores] == pytest.approx([1, 1])
    for columns in [(1, 2, 3, 4), [(1, 2, 3), (1, 2, 4)], (1, 2)]:
        with pytest.raises(ftstore.OptionError, match="columns"):
            ftstore.evaluate(model, pairs=pairs, columns=columns)


def test_the_default_sets_are_whole():
    pairs, (analogies,) = datasets.default_sets()
    assert [len(each.words) for each in pairs] == [353, 999] and len(analogies.questions) == 19_544
