"""Files on the Hugging Face Hub, through its own client, with its cache, token and settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ftstore.errors import MissingExtraError, SourceError
from ftstore.io.archives import listing, without_heads
from ftstore.io.blobs import Blob, local_file
from ftstore.io.faults import AbsentError
from ftstore.io.scratch import Scratch

_SCHEME = "hf://"
_MODEL = re.compile(r"\.(safetensors|fts|bin|ftz|vec|floret|kv|model|w2v)(\.(gz|bz2|xz|zst|zip))?$")
_TEXT = re.compile(r"\.(txt|gz|bz2|xz|zst|zip|tar|whl)$")  # vectors, if the repository has nothing likelier
_SIDE_FILE = re.compile(r"(^|/)(lookups|training_args)\.bin$")  # of spaCy, and of transformers' trainer
_VERSION = re.compile(r"[-_.]v\d+(\.\d+)*(?=\.[^/]*$)")


class Address(NamedTuple):
    repo: str
    kind: str = "model"  # or dataset, or space
    revision: str | None = None
    path: str = ""


@contextmanager
def client() -> Iterator[Any]:
    """`huggingface_hub`, with whatever goes wrong in it as a SourceError."""
    try:
        import huggingface_hub
    except ImportError:
        raise MissingExtraError.naming("reading from the Hugging Face Hub", "hub") from None
    try:
        yield huggingface_hub
    except SourceError:
        raise
    except Exception as error:  # its errors, and those of its HTTP client, have no common base
        raise SourceError(f"cannot fetch it: {' '.join(str(error).split())[:300]}") from error


def parse_address(location: str) -> Address:
    """`hf://[kind/]owner/name[@revision][/path]`, as the Hub's client reads it."""
    with client() as hub:
        try:
            uri = hub.parse_hf_uri(_SCHEME + location[len(_SCHEME) :].rstrip("/"))
        except ValueError as error:
            cause = " ".join(str(error).split())
            raise SourceError(f"an address on the Hub is hf://owner/name[/file]. {cause}") from None
    if uri.type == "bucket":
        raise SourceError("it is in a bucket, not a repository; fetch the file with `hf buckets cp`")
    return Address(uri.id, uri.type, uri.revision, uri.path_in_repo)


class Repository:
    """The files of one commit, so that a table and its tokenizer are of one version."""

    def __init__(self, location: str, scratch: Scratch, opened: list[str]) -> None:
        self.address = address = parse_address(location)
        with client() as hub:
            info = hub.repo_info(address.repo, repo_type=address.kind, revision=address.revision)
        self.names = [file.rfilename for file in info.siblings or ()]
        self._commit, self._scratch, self._opened = info.sha, scratch, opened

    def find(self, name: str) -> Blob:
        """Fetch one file."""
        if name not in self.names:
            raise AbsentError("the repository has no such file")
        with client() as hub:
            local = hub.hf_hub_download(
                self.address.repo, name, repo_type=self.address.kind, revision=self._commit
            )
        return Blob(local_file(local, self._scratch, self._opened).data, self._scratch, name, self.find)

    def addressed(self) -> list[str]:
        """The names in the folder that the address gives."""
        path = self.address.path
        return [name for name in self.names if name.startswith(path + "/") or not path]

    def only_model(self) -> str:
        """The name of that folder's one model. Names must tell, since the files may be huge."""
        names = [name for name in self.addressed() if not _SIDE_FILE.search(name)]
        models = list(filter(_MODEL.search, names)) or list(filter(_TEXT.search, names))
        # A static model is often published with a copy in another framework's format.
        models = without_heads(name for name in models if name.endswith(".safetensors")) or models
        # Beside model_v1.bin and model_v2.bin, model.bin is the current one.
        models = [name for name in models if not (_VERSION.search(name) and _VERSION.sub("", name) in models)]
        if len(models) != 1:
            cause = "several models" if models else "no such model"
            offered = models or [name for name in self.names if not _SIDE_FILE.search(name)]
            raise SourceError(f"it holds {cause}; add a file's name to the address: {listing(offered)}")
        return models[0]
