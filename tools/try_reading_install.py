"""Run by .ci/sizes in the install for reading alone: what must work does, and the rest names a package."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import ftstore

GOLDEN = Path(__file__).parents[1] / "tests" / "golden"
MODEL, CLASSIFIER = GOLDEN / "pq.fts", GOLDEN / "ova.fts"


def command(*arguments: str | Path, status: int = 0) -> str:
    line = [sys.executable, "-m", "ftstore", *arguments]
    done = subprocess.run(line, input="a house\n", capture_output=True, text=True)
    assert done.returncode == status, (arguments, done.stderr)
    return done.stderr if status else done.stdout


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except ftstore.MissingExtraError as error:
        return str(error)
    return "it worked"


def try_reading(folder: Path) -> None:
    expected = json.loads((GOLDEN / "expected.json").read_text("utf-8"))["pq"]
    model = ftstore.open(MODEL)
    for word, vector in expected["vectors"].items():
        assert abs(model[word] - vector).max() < 1e-6
    assert len(command("embed", MODEL).split()) == model.dim
    assert ftstore.open(CLASSIFIER).predict("a house")[0][0] in command("predict", CLASSIFIER)
    assert expected["neighbours"][0][0] in command("similar", MODEL, "house", "--json")
    command("verify", MODEL)
    command("store", "add", folder / "store", "en", MODEL)
    with ftstore.Store(folder / "store") as store:
        store.set_words("en", {"ours": model["house"]})
        assert (store["en"]["ours"] == model["house"]).all()
        store.verify()
        store.gc()
    # The path that explains a bad input must not need what is left out either.
    (folder / "cut.gz").write_bytes(b"\x1f\x8b\x00 damaged")
    assert "cut.gz: cannot read" in command("embed", MODEL, folder / "cut.gz", status=1)


def try_the_rest(folder: Path) -> None:
    model = ftstore.open(MODEL)
    messages = [
        ("[gensim]", refusal(model.to_gensim)),
        ("[sklearn]", refusal(lambda: import_module("ftstore.sklearn"))),
        ("[jieba]", refusal(lambda: model.embed("家", tokenizer="jieba"))),
        ("[gensim]", command("eval", MODEL, status=1)),
        ("[serve]", command("serve", MODEL, status=1)),
        ("[parquet]", command("embed", MODEL, "-o", folder / "out.parquet", status=1)),
        ("requests", command("build", "http://127.0.0.1:9/never-asked.bin", folder / "m.fts", status=1)),
    ]
    if sys.version_info < (3, 14):
        messages.append(("backports.zstd", command("embed", MODEL, "-o", folder / "out.txt.zst", status=1)))
    for name, message in messages:
        assert name in message.partition("pip install")[2], message


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try_reading(Path(scratch))
        try_the_rest(Path(scratch))
