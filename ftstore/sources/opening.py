"""Tells the formats apart by content, and hands each to its parser.

A plain binary file is mapped and read in place. Others need scratch space: a download or a pipe as it
arrives, a compressed binary model unpacked, and text or tables at 4 bytes for each value.
"""

import os
import posixpath
import re
from collections.abc import Callable
from functools import partial
from glob import glob
from types import ModuleType
from typing import Any

from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io import archives
from ftstore.io.blobs import Blob, local_file, remote_file
from ftstore.io.compression import check_layers
from ftstore.io.faults import as_source_error, naming
from ftstore.io.guards import checking
from ftstore.io.hub import Repository
from ftstore.io.lines import check_not_wide, is_binary
from ftstore.io.scratch import Scratch
from ftstore.io.urls import is_on_hub, is_url, without_secrets
from ftstore.model import Model, inner
from ftstore.sources import (
    arrays,
    collection,
    fasttext,
    floret,
    fts,
    gensim,
    navec,
    spacy,
    static,
    vec,
    word2vec,
)
from ftstore.sources.base import Source

_PARSERS = (fts, static, fasttext, gensim, floret, word2vec, vec)
_FOLDERS = {spacy.MARKER: spacy.read, navec.MARKER: navec.read}
_WEIGHTS = re.compile(r"\.(safetensors|onnx|h5|msgpack)$|pytorch_model")  # as transformers are published
_PASS_ARRAYS = "; read it in Python, and pass the gensim model or (words, vectors)"
_STRANGERS = {
    rb"\s*\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer, not a model; fetch the file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "it is a web page, not a model; check the link",
    rb"\x93NUMPY": "it is a numpy array with no words, not a model; name the file that it was saved beside",
    rb"7z\xbc\xaf|Rar!\x1a": "it is packed with 7z or rar; unpack it first",
    rb"\x89HDF\r\n": "it is an HDF5 file" + _PASS_ARRAYS,
    rb"SQLite format 3\0": "it is an SQLite database, as Magnitude's files are" + _PASS_ARRAYS,
    rb"GGUF.\0\0\0": "it is a GGUF file" + _PASS_ARRAYS,
}
# These marks are so short that a word could begin with one, so they count only if no parser matches.
_UNCLAIMED = {
    rb"x[\x01^\x9c\xda]|\x04\x22\x4d\x18|\x5d\0\0": (
        "it is packed with zlib, lz4 or lzma, as joblib packs its files" + _PASS_ARRAYS
    ),
    rb"ccopy_?reg\n": "it is a pickle of protocol 0 or 1; if you trust it, save it again with gensim",
}


def open_source(
    source: Any, scratch: Scratch, *, member: str | None = None, key: str | None = None
) -> Source:
    """Open a model in any format, without loading its rows.

    `source` is a path, an http(s) or hf:// URL, a gensim object, an open Model, or `(words, vectors)` with
    optional counts as a third item. `member` picks one model in an archive of several, and `key` the
    keys' column in a table. Raises SourceError for anything that cannot be read.
    """
    if isinstance(source, Model):
        source = inner(source).source_path()
    opened: list[str] = []
    if isinstance(source, str | bytes | os.PathLike):
        location = os.fsdecode(source)
        name = without_secrets(location) if is_url(location) else location
        read = partial(_location, location, scratch, member, key, opened)
    elif member is not None:
        raise OptionError("`member` picks a file in an archive, but the source is not a file")
    elif isinstance(source, tuple | list):
        name, read = "words and vectors", partial(arrays.read, source, scratch)
    elif gensim.is_model(source):
        name, read = f"{type(source).__name__} object", partial(gensim.read_object, source, scratch)
    else:
        raise SourceError(
            f"a source is a path, a URL, a gensim model or (words, vectors), not a {type(source).__name__}"
        )
    with as_source_error(name), checking(scratch.guards), naming(name):
        found = read()
    if key is not None and found.format != collection.FORMAT:
        raise OptionError(f"{name}: `key` picks a column of a Parquet or JSON Lines table, which this is not")
    contents = found.contents._replace(guards=tuple(scratch.guards))
    return found._replace(contents=contents, name=name, files=tuple(opened))


def _location(
    location: str, scratch: Scratch, member: str | None, key: str | None, opened: list[str]
) -> Source:
    if is_on_hub(location):
        return _repository(Repository(location, scratch, opened), member, key)
    if is_url(location):
        return _file(remote_file(location, scratch), member, key)
    find = partial(local_file, scratch=scratch, opened=opened)
    if not os.path.isdir(location):
        return _file(find(location), member, key)
    # A vocab folder, the pipeline around it, or the installed package around that.
    patterns = [folder + marker for folder in ("", "vocab/", "*/vocab/") for marker in _FOLDERS]
    paths = [path.replace(os.sep, "/") for pattern in patterns for path in glob(pattern, root_dir=location)]
    if not paths:
        static.refuse_transformer(find, os.path.join(location, static.CONFIG), location)
    if not paths and (tables := static.tables_in(location)):
        table = partial(_location, scratch=scratch, member=None, key=None, opened=opened)
        return _choose({name: partial(table, os.path.join(location, name)) for name in tables}, member)
    if not paths and member is None and (shards := collection.read_folder(location, find, scratch, key)):
        return shards
    if not paths:
        raise SourceError(
            "it is a folder, and not spaCy's, navec's, a static model's or one of Parquet or JSON Lines "
            "shards; name the model's file"
        )
    return _choose(_folders(paths, lambda name: find(os.path.join(location, name))), member)


def _repository(repository: Repository, member: str | None, key: str | None) -> Source:
    path, repo = repository.address.path, repository.address.repo
    if path in repository.names:
        if _WEIGHTS.search(path):
            config = posixpath.join(posixpath.dirname(path), static.CONFIG)
            static.refuse_transformer(repository.find, config, repo)
        return _file(repository.find(path), member, key)
    if folders := _folders(repository.addressed(), repository.find):
        return _choose(folders, member)
    static.refuse_transformer(repository.find, posixpath.join(path, static.CONFIG), repo)
    return _file(repository.find(repository.only_model()), member, key)


def _file(blob: Blob, member: str | None, key: str | None, layers: int = 0) -> Source:
    blob = blob.unpacked()
    if archives.matches(blob.head):
        check_layers(layers)
        return _archive(archives.members(blob), member, key, layers + 1)
    if member is not None:
        raise SourceError(f"it is not an archive, so it has no member {quoted(member)}")
    if collection.matches(blob.head):
        return collection.read(blob, key)
    return _parser(blob.head).read(blob)


def _parser(head: bytes) -> ModuleType:
    _refuse(_STRANGERS, head)
    for parser in _PARSERS:
        if parser.matches(head):
            return parser
    _refuse(_UNCLAIMED, head)
    check_not_wide(head)
    if is_binary(head):
        raise SourceError("it is not a fastText, word2vec, gensim, navec or ftstore model")
    raise SourceError(
        f"it is not a model: its first line, {quoted(head.lstrip().splitlines()[0])}, is neither a header of "
        "two numbers nor a word and its values, separated by spaces or tabs"
    )


def _refuse(kinds: dict[bytes, str], head: bytes) -> None:
    for pattern, cause in kinds.items():
        if re.match(pattern, head):
            raise SourceError(cause)


def _folders(paths: list[str], find: Callable[[str], Blob]) -> dict[str, Callable[[], Source]]:
    """The models among `paths` that are made of several files, by folder."""
    models: dict[str, Callable[[], Source]] = {}
    for path in paths:
        folder, slash, name = path.rpartition("/")
        if name in _FOLDERS:
            models[folder or "."] = partial(_FOLDERS[name], partial(_within, find, folder + slash))
    return models


def _within(find: Callable[[str], Blob], prefix: str, name: str) -> Blob:
    return find(prefix + name)


def _archive(members: dict[str, Blob], member: str | None, key: str | None, layers: int) -> Source:
    if member in members or len(members) == 1:
        name = member if member in members else next(iter(members))
        return _choose({name: partial(_file, members[name], None, key, layers)}, member)
    models = _folders(list(members), next(iter(members.values())).find) if members else {}
    if not models:
        models = {
            name: partial(_file, blob, None, key, layers) for name, blob in members.items() if _is_model(blob)
        }
    if not models:
        raise SourceError(f"the archive holds no model, only {archives.listing(members)}")
    return _choose(models, member)


def _is_model(blob: Blob) -> bool:
    """Tells models from the notes, licences and side files that are packed with them."""
    with naming(blob.path):
        head = blob.unpacked().head
    if archives.matches(head):
        return not blob.path.endswith(".npz")
    return vec.has_rows(head) or any(parser.matches(head) for parser in _PARSERS if parser is not vec)


def _choose(models: dict[str, Callable[[], Source]], member: str | None) -> Source:
    if member is None:
        models = {name: models[name] for name in archives.without_heads(models)}
    if member is None and len(models) > 1:
        raise SourceError(f"it holds several models; name one as the member: {archives.listing(models)}")
    name = next(iter(models)) if member is None else member.rstrip("/")
    if name not in models:
        raise SourceError(f"it has no member {quoted(name)}; it holds {archives.listing(models)}")
    if name == ".":
        return models[name]()
    with naming(name):
        return models[name]()
