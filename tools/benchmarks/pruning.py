"""compress-fasttext's files. They take minutes to make, so they are kept."""

from pathlib import Path
from typing import Any, NamedTuple

from tools.benchmarks import cache, contenders, peers
from tools.benchmarks.scale import pick

PEER = "compress-fasttext"


class Setting(NamedTuple):
    words: int
    ngrams: int
    code_bytes: int  # 0 stands for float16


USUAL = pick(Setting(20_000, 100_000, 100), toy=Setting(400, 500, 0))  # its defaults, which give 14 MB


def prune(target: Path, source: Path, setting: Setting) -> None:
    model = contenders.load("gensim", source).model
    words, ngrams, code_bytes = setting
    pruned = peers.load(PEER).prune_ft_freq(model, words, ngrams, pq=code_bytes > 0, qdim=code_bytes)
    pruned.save(str(target), separately=[])


pruned = cache.kept("pruned.bin", made_by=("compress_fasttext",))(prune)


def load(path: Path) -> Any:
    return peers.load(PEER).CompressedFastTextKeyedVectors.load(str(path))
