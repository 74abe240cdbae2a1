"""Requests and replies as types, from which come both the checks and the OpenAPI document.

A stored word that is not UTF-8 has its stray bytes as the lone surrogates U+DC80 to U+DCFF, escaped in JSON,
and can be asked for in that form.
"""

from typing import Annotated, Any, Literal

from msgspec import NODEFAULT, Meta, Struct, defstruct, field, json

from ftstore.model import rules
from ftstore.server.settings import Settings
from ftstore.system.limits import MAX_DIM, MAX_ROWS

# jieba costs the process 87 MB, so that choice is left to whoever builds the model.
_TOKENIZERS = tuple(name for name in rules.NAMES if name != "jieba")
_Number = Annotated[float, Meta(ge=-3.5e38, le=3.5e38)]  # finite, and no sum of them overflows


class Message(Struct, forbid_unknown_fields=True):
    pass


def requests(settings: Settings) -> dict[str, type[Message]]:
    """By route, with this server's limits. A list's title completes "'name' must be ..."."""
    most = settings.max_batch
    texts = Annotated[
        list[str | None], Meta(min_length=1, max_length=most, title="a non-empty list of strings")
    ]
    words = Annotated[list[str], Meta(max_length=most, title="a list of strings")]
    languages = Annotated[list[str | None], Meta(max_length=most, title="a list with one for each text")]
    terms = Annotated[
        list[str | _Number | list[_Number]], Meta(title="a vector or a list of words and vectors")
    ]
    encoding = (Literal["float", "base64"], "float", "base64 is of little-endian float32.")
    of_texts = {
        "input": (str | texts, NODEFAULT, "A null counts as an empty text."),
        "tokenizer": (Literal[_TOKENIZERS] | None, None, "Default: as recorded in the model."),
        "lower": (bool | None, None, "Lower-case the texts first, or never. Default: as the model needs."),
    }
    return {
        "embeddings": _request(
            **of_texts,
            pooling=(Literal[rules.POOLINGS] | None, None, "Default: as recorded in the model."),
            language=(
                str | languages | None,
                None,
                "For the model 'auto': of all the texts, or of each. Where it is null, it is guessed.",
            ),
            encoding_format=encoding,
            normalize=(bool, settings.normalize, "Scale each vector to unit length."),
            dimensions=(_between(1, MAX_DIM) | None, None, "Must be the model's own."),
            user=(str | None, None, "Ignored."),
        ),
        "vectors": _request(
            words=(str | words, NODEFAULT, "Looked up as they are."), encoding_format=encoding
        ),
        "similar": _request(
            positive=(str | terms, [], f"Up to {most:,} words or vectors to be near."),
            negative=(str | terms, [], f"Up to {most:,} words or vectors to be far from."),
            topn=(_between(1, settings.max_topn), min(10, settings.max_topn), "How many neighbours."),
            restrict_vocab=(_between(1, MAX_ROWS) | None, None, "Search this many of the first words."),
            approximate=(
                bool | _between(0.0, 1.0),
                False,
                "Use the search index; a number is the recall to aim at.",
            ),
        ),
        "predict": _request(
            **of_texts,
            k=(_between(-1, MAX_ROWS), 1, "Labels for each text; -1 for all."),
            threshold=(_between(0.0, 1.0), 0.0, "Leave out less probable labels."),
        ),
    }


def _request(**fields: tuple[Any, Any, str]) -> Any:
    """Each field is its type, default and description."""
    fields = {"model": (str | None, None, "May be left out if the server has one model.")} | fields
    typed: list[Any] = [
        (name, Annotated[kind, Meta(description=text)], default)
        for name, (kind, default, text) in fields.items()
    ]
    return defstruct("Request", typed, bases=(Message,), kw_only=True)


def _between(low: float, high: float) -> Any:
    return Annotated[type(low), Meta(ge=low, le=high)]


class Embedding(Message):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str
    language: str | None = None  # from the model "auto"


class WordVector(Message):
    word: str
    known: bool
    vector: list[float] | str | None


class Neighbour(Message):
    word: str
    cosine: float


class Prediction(Message):
    index: int
    labels: list[str]
    probabilities: list[float]


class Usage(Message):
    prompt_tokens: int
    total_tokens: int


class ModelFacts(Message):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    dim: int
    words: int
    content_hash: str
    space: str = ""  # only "auto" has these two
    spaces: dict[str, str] = field(default_factory=dict)


class Fault(Message):
    message: str
    type: str
    param: str | None
    code: str


def record(**fields: Any) -> Any:
    return defstruct("Reply", list(fields.items()), bases=(Message,))


def listed(item: Any, **others: Any) -> Any:
    return record(object=Literal["list"], data=list[item], **others)


def answer(item: Any, **others: Any) -> Any:
    """A POST's reply, with a model's content hash or, from "auto", the fingerprints."""
    fields: list[Any] = [("object", Literal["list"]), ("model", str), ("data", list[item]), *others.items()]
    fields += [("content_hash", str, ""), ("space", str, ""), ("spaces", dict[str, str], {})]
    return defstruct("Reply", fields, bases=(Message,))


def schema(shape: Any) -> dict[str, Any]:
    """Its JSON Schema, with the references written out so that it stands alone."""
    whole = json.schema(shape)
    parts = whole.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            # Generated clients name their classes by titles, and these repeat.
            node = {k: v for k, v in parts[node["$ref"].rpartition("/")[2]].items() if k != "title"}
        return {key: inline(value) for key, value in node.items()} if isinstance(node, dict) else node

    return inline(whole)
