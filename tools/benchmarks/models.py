"""Where the benchmarks find their models and texts. docs/benchmarks.md says how to make each."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

FOLDER_VARIABLE = "FTSTORE_BENCH"
FOLDER = Path(os.environ.get(FOLDER_VARIABLE, Path.home() / ".cache" / "ftstore-bench"))

CORPUS = FOLDER / "english.txt"
HANDBOOK = FOLDER / "handbook" / "usr/share/doc/debian-handbook/html"
STS = FOLDER / "stsb"
CHINESE_DICTIONARY = FOLDER / "zh-en.txt"
FINNISH_FREQUENCIES = FOLDER / "fi-frequencies.json"

ENGLISH = FOLDER / "en300.bin"
CROWDED = FOLDER / "crowded.bin"
ENGLISH_WEB = FOLDER / "en_core_web_lg"
ENGLISH_WEB_UNORDERED = FOLDER / "en_core_web_md"
GERMAN = FOLDER / "german"
WEB_GERMAN = FOLDER / "web_german.bin"
FRENCH = FOLDER / "fr_core_news_md"
CHINESE = FOLDER / "zh_core_web_md"
JAPANESE = FOLDER / "ja_core_news_md"
FINNISH = FOLDER / "fi_core_news_lg"
RUSSIAN = FOLDER / "navec_news_v1_1B_250K_300d_100q.tar"

WORDLLAMA = FOLDER / "wordllama"
WORDLLAMA_TOKENIZER = WORDLLAMA / "tokenizers" / "l2_supercat_tokenizer_config.json"
WORDLLAMA_WEIGHTS = WORDLLAMA / "weights" / "l2_supercat_256.safetensors"
TOKEN_MODELS = {kind: FOLDER / f"m2v-{kind}" for kind in ("wordpiece", "unigram", "bpe", "byte-bpe")}

# A peer may have a folder here, from `pip install --target`.
PEERS = FOLDER / "peers"
_SCRATCH_PREFIX = "scratch-"


class Classifier(NamedTuple):
    model: Path
    train: Path
    test: Path  # labelled lines that it was not trained on


def _classifier(name: str) -> Classifier:
    return Classifier(FOLDER / f"{name}.bin", FOLDER / f"{name}.train.txt", FOLDER / f"{name}.test.txt")


LANGUAGE_ID = FOLDER / "lid.176.ftz"
CHAPTERS = _classifier("chapters")
QUALITY = _classifier("quality")
WIDE = _classifier("wide")


def absent(path: str | Path | None) -> str | None:
    """The model that a missing file belongs to, unless that model is there or the file is a topic's own."""
    if path is None or not Path(path).is_relative_to(FOLDER):
        return None
    name = Path(path).relative_to(FOLDER).parts[0]
    return None if name.startswith(_SCRATCH_PREFIX) or (FOLDER / name).exists() else name


def gensim_data(name: str) -> Path:
    """A test file that gensim ships, found without the second that its import takes."""
    return Path(find_spec("gensim").origin).parent / "test" / "test_data" / name


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the models' disk, since the system's may be small or in memory."""
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=FOLDER) as name:
        yield Path(name)
