"""Tiny stand-ins for everything in `models`, under the same names.

The text is random, but each line keeps to one subject, so that words have neighbours. The other languages
spell the same words differently, and their vectors are the English ones turned, so that they can be aligned.
"""

import csv
import json
import random
import shutil
import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import handbook, models, prepare
from tools.benchmarks.scale import TOY

DIM, WORDS, SUBJECTS = 24, 1200, 30
CORPUS_LINES, PAGES, PARAGRAPHS_A_PAGE, STS_PAIRS = 2500, 4, 40, 60
LANGUAGES = "en-US de-DE fr-FR es-ES it-IT pt-BR nl-NL pl-PL ca-ES ru-RU zh-CN ja-JP".split()  # noqa: SIM905
FIRST_LETTERS = {"ru-RU": "а", "zh-CN": "一", "ja-JP": "あ"}
CONSONANTS, VOWELS = "bdfgklmnprst", "aeiou"
TOKEN_DIM, UNKNOWN = 256, "[UNK]"
SHARED_SPELLINGS = 4  # one word in so many is the same in all the languages that have Latin letters


def make() -> None:
    if not TOY:
        raise RuntimeError("outside a toy run, the toys would overwrite the real models")
    rng = random.Random(0)
    _write_corpus(rng)
    _write_handbook(rng)
    _write_sts(rng)
    _write_word_vectors()
    _write_floret()
    _write_token_models()
    _write_language_id()
    prepare.chapters()
    prepare.quality()
    prepare.wide()


@cache
def _words() -> list[str]:
    """Those that the topics name, some from each test of quality, and made-up ones."""
    words = ["king", "man", "woman", "house"]
    for name in ("wordsim353.tsv", "simlex999.txt", "questions-words.txt"):
        lines = models.gensim_data(name).read_text("utf-8").lower().splitlines()[:80]
        words += [word for line in lines if line[0] not in "#:" for word in line.split() if word.isalpha()]
    rng = random.Random(1)
    words += [_made_up_word(rng) for _ in range(WORDS)]
    return list(dict.fromkeys(words))[:WORDS]


def _made_up_word(rng: random.Random) -> str:
    syllables = rng.choice([2, 2, 3, 3, 3, 4, 4, 9])
    return "".join(rng.choice(CONSONANTS) + rng.choice(VOWELS) for _ in range(syllables))


def _sentence(rng: random.Random, length: int) -> str:
    on_subject = _words()[rng.randrange(SUBJECTS) :: SUBJECTS]
    weights = [1 / (rank + 3) for rank in range(len(on_subject))]
    return " ".join(rng.choices(on_subject, weights, k=length))


@cache
def _dictionary(language: str) -> dict[str, str]:
    if language == "en-US":
        return {word: word for word in _words()}
    first = ord(FIRST_LETTERS.get(language, "a"))
    letters = [chr(first + at) for at in random.Random(language).sample(range(26), 26)]
    cipher = str.maketrans(string.ascii_lowercase, "".join(letters))
    spellings = {word: word.translate(cipher) for word in _words()}
    if language not in FIRST_LETTERS:
        shared = random.Random(2).sample(_words(), WORDS // SHARED_SPELLINGS)
        spellings |= {word: word for word in shared}
    return spellings


def _translated(text: str, language: str) -> str:
    return " ".join(_dictionary(language)[word] for word in text.split())


def _write(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), "utf-8")


def _write_corpus(rng: random.Random) -> None:
    """Some lines end in a word that will hardly come again, which the models then lack."""
    lines = [_sentence(rng, rng.randint(10, 25)) for _ in range(CORPUS_LINES)]
    lines[::4] = [f"{line} {_made_up_word(rng)}x" for line in lines[::4]]
    _write(models.CORPUS, lines)
    _write(models.CHINESE_DICTIONARY, [f"{ours} {english}" for english, ours in _dictionary("zh-CN").items()])


def _write_handbook(rng: random.Random) -> None:
    for page in range(1, PAGES + 1):
        paragraphs = [_sentence(rng, rng.randint(20, 40)) for _ in range(PARAGRAPHS_A_PAGE)]
        for language in LANGUAGES:
            body = [f'<div class="para">{_translated(text, language)}</div>' for text in paragraphs]
            _write(models.HANDBOOK / language / f"{page}.html", [f"<title>{page}</title>", *body])


def _write_sts(rng: random.Random) -> None:
    """A pair's score is the number of words that it has in common."""
    pairs = []
    for _ in range(STS_PAIRS):
        first, other, score = _sentence(rng, 8).split(), _sentence(rng, 8).split(), rng.randint(0, 5)
        pairs.append((" ".join(first), " ".join(first[:score] + other[score:]), score))
    models.STS.mkdir()
    for language in LANGUAGES:
        with open(models.STS / f"{language[:2]}.csv", "w", encoding="utf-8", newline="") as file:
            rows = ((_translated(a, language), _translated(b, language), score) for a, b, score in pairs)
            csv.writer(file).writerows(rows)


def _write_word_vectors() -> None:
    """ftstore tells a format by its content, so word2vec's binary one can stand under any name."""
    lossless = models.FOLDER / "trained.fts"
    settings = {"dim": DIM, "maxn": 5, "min_count": 2, "epochs": 2, "codec": "float32", "threads": 1}
    ftstore.train(models.CORPUS, lossless, save_bin=models.CROWDED, minn=5, buckets=400, **settings)
    ftstore.train(models.CORPUS, lossless, save_bin=models.ENGLISH, minn=3, buckets=3000, **settings)
    shutil.copyfile(models.ENGLISH, models.WEB_GERMAN)
    rng = np.random.default_rng(0)
    subjects = rng.standard_normal((SUBJECTS, DIM))
    english = subjects[np.arange(WORDS) % SUBJECTS] + rng.standard_normal((WORDS, DIM))
    for path, language in {
        models.ENGLISH_WEB: "en-US",
        models.ENGLISH_WEB_UNORDERED: "en-US",
        models.GERMAN: "de-DE",
        models.FRENCH: "fr-FR",
        models.RUSSIAN: "ru-RU",
        models.CHINESE: "zh-CN",
        models.JAPANESE: "ja-JP",
    }.items():
        turn, _ = np.linalg.qr(rng.standard_normal((DIM, DIM)))
        pairs = zip(_dictionary(language).values(), (english @ turn).astype("<f4"), strict=True)
        records = [b"%s %s\n" % (word.encode(), row.tobytes()) for word, row in pairs]
        path.write_bytes(b"%d %d\n" % (WORDS, DIM) + b"".join(records))


def _write_floret() -> None:
    models.FINNISH.mkdir()
    with open(models.FINNISH / "vectors", "wb") as file:
        np.save(file, np.random.default_rng(0).standard_normal((3000, DIM), np.float32))
    hashing = {"minn": 4, "maxn": 5, "hash_count": 2, "hash_seed": 1, "bow": "<", "eow": ">"}
    (models.FINNISH / "vectors.cfg").write_text(json.dumps({"mode": "floret", **hashing}))
    (models.FINNISH / "key2row").write_bytes(b"\x80")  # msgpack's empty map
    (models.FINNISH / "strings.json").write_text(json.dumps(_words()[::2]))
    models.FINNISH_FREQUENCIES.write_text(json.dumps({w: 1 / (n + 3) for n, w in enumerate(_words())}))


def _tokenizers() -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """For each kind, a model whose tokens are letters and syllables, and what splits a text into words."""
    letters = list(string.ascii_lowercase)
    syllables = [consonant + vowel for consonant in CONSONANTS for vowel in VOWELS]
    merges = [list(syllable) for syllable in syllables]
    pieces = [UNKNOWN, "▁", *letters, *syllables]
    # Byte-level BPE spells the 68 bytes that do not print with the characters from 256 on.
    every_byte = list(map(chr, [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]))

    def numbered(tokens: list[str]) -> dict[str, int]:
        return {token: number for number, token in enumerate(tokens)}

    word_piece = {
        "type": "WordPiece",
        "vocab": numbered([*pieces, *("##" + piece for piece in letters + syllables)]),
        "unk_token": UNKNOWN,
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    unigram = {"type": "Unigram", "vocab": [[piece, -5.0] for piece in pieces], "unk_id": 0}
    bpe = {"type": "BPE", "vocab": numbered(pieces), "merges": merges, "unk_token": UNKNOWN}
    byte_bpe = {"type": "BPE", "vocab": numbered(every_byte + syllables), "merges": merges}
    at_spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "wordpiece": (word_piece, {"type": "BertPreTokenizer"}),
        "unigram": (unigram, at_spaces),
        "bpe": (bpe, at_spaces),
        "byte-bpe": (byte_bpe, as_bytes),
    }


def _write_token_models() -> None:
    from safetensors.numpy import save_file

    for kind, (model, splitter) in _tokenizers().items():
        spec = json.dumps({"version": "1.0", "added_tokens": [], "pre_tokenizer": splitter, "model": model})
        rows = np.random.default_rng(0).standard_normal((len(model["vocab"]), TOKEN_DIM), np.float32)
        folder = models.TOKEN_MODELS[kind]
        _write(folder / "config.json", [json.dumps({"normalize": True})])
        _write(folder / "tokenizer.json", [spec])
        save_file({"embeddings": rows}, folder / "model.safetensors")
        if kind == "bpe":
            _write(models.WORDLLAMA_TOKENIZER, [spec])
            models.WORDLLAMA_WEIGHTS.parent.mkdir()
            save_file({"embedding.weight": rows.astype(np.float16)}, models.WORDLLAMA_WEIGHTS)


def _write_language_id() -> None:
    import fasttext

    lines = [f"__label__{paragraph.language[:2]} {paragraph.text}" for paragraph in handbook.paragraphs()]
    random.Random(0).shuffle(lines)
    _write(text := models.FOLDER / "languages.txt", lines)
    settings = {"dim": 8, "minn": 2, "maxn": 2, "bucket": 2000, "minCount": 8, "loss": "hs", "lr": 0.5}
    model = fasttext.train_supervised(str(text), thread=prepare.FASTTEXT_THREADS, verbose=0, **settings)
    model.quantize(cutoff=1500, qnorm=True)
    model.save_model(str(models.LANGUAGE_ID))
