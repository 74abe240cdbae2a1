"""Files on the Hugging Face Hub, through its own client, with its cache, token and settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ftstore.errors import MissingExtraError, SourceError
from ftstore.io.archives import listing, without_heads
from ftstore.io.blobs import Blob, local_file
from ftstore.io.disk import Scratch
from ftstore.io.faults import AbsentError

_ADDRESS = re.compile(r"(?i:hf)://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<path>.*))?")
_MODEL = re.compile(r"\.(safetensors|fts|bin|ftz|vec|floret|kv|model|w2v)(\.(gz|bz2|xz|zst|zip))?$")
_TEXT = re.compile(r"\.(txt|gz|bz2|xz|zst|zip|tar)$")  # vectors, if the repository has nothing likelier


@contextmanager
def client() -> Iterator[Any]:
    """`huggingface_hub`, with whatever goes wrong in it as a SourceError."""
    try:
        import huggingface_hub
    except ImportError:
        raise MissingExtraError.naming("reading from the Hugging Face Hub", "hub") from None
    try:
        yield huggingface_hub
    except Exception as error:  # its errors, and those of its HTTP client, have no common base
        raise SourceError(f"cannot fetch it: {' '.join(str(error).split())[:300]}") from error


def hub_file(address: str, scratch: Scratch, opened: list[str]) -> Blob:
    """The file of `hf://owner/name[@revision][/path]`. With no path, or a folder's, its one model."""
    if (parts := _ADDRESS.fullmatch(address)) is None:
        raise SourceError("an address on the Hub is hf://owner/name or hf://owner/name/file")
    repo, path = parts["repo"], (parts["path"] or "").strip("/")
    with client() as hub:
        info = hub.model_info(repo, revision=parts["revision"])
    names = [file.rfilename for file in info.siblings or ()]

    def find(name: str) -> Blob:
        if name not in names:
            raise AbsentError("the repository has no such file")
        with client() as hub:
            # By commit, so that a table and its tokenizer are of one version.
            local = hub.hf_hub_download(repo, name, revision=info.sha)
        return Blob(local_file(local, scratch, opened).data, scratch, name, find)

    if path in names:
        return find(path)
    inside = [name for name in names if name.startswith(path + "/") or not path]
    models = list(filter(_MODEL.search, inside)) or list(filter(_TEXT.search, inside))
    # A static model is often published with a copy in another framework's format.
    models = without_heads(name for name in models if name.endswith(".safetensors")) or models
    if len(models) != 1:
        cause = "several models" if models else "no such model"
        raise SourceError(f"it holds {cause}; add a file's name to the address: {listing(models or names)}")
    return find(models[0])
