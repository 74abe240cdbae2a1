"""Real queries for the benchmarks, taken from the English corpus with fixed seeds."""

import random
import string
from collections import Counter
from functools import cache

from tools.benchmarks import models


@cache
def corpus_lines() -> list[str]:
    return models.CORPUS.read_text("utf-8").splitlines()


@cache
def _counts() -> Counter[str]:
    return Counter(token for line in corpus_lines() for token in line.split())


def sentences(size: int) -> list[str]:
    return random.Random(1).sample(corpus_lines(), size)


def running_text(size: int) -> list[str]:
    """Consecutive tokens of random lines, the few unseen ones among them."""
    return [token for line in sentences(size // 10) for token in line.split()][:size]


def known_text(size: int) -> list[str]:
    return [token for token in running_text(2 * size) if _counts()[token] > 1][:size]


def vocabulary(size: int) -> list[str]:
    return random.Random(2).sample([word for word, count in _counts().items() if count > 1], size)


def unseen(size: int) -> list[str]:
    """Words that occur once, and so fell below the model's minimum count."""
    return random.Random(3).sample([word for word, count in _counts().items() if count == 1], size)


def typos(size: int) -> list[str]:
    """One letter of a vocabulary word is replaced, dropped or doubled."""
    rng, made = random.Random(4), []
    for word in vocabulary(2 * size):
        at = rng.randrange(len(word))
        typo = word[:at] + rng.choice([rng.choice(string.ascii_lowercase), "", word[at] * 2]) + word[at + 1 :]
        if typo and _counts()[typo] < 2:
            made.append(typo)
    return made[:size]
