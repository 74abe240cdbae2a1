"""`ftstore serve MODEL`."""

import argparse
import os
from importlib.util import find_spec

from ftstore.cli.arguments import add_notes, add_threads, positive
from ftstore.errors import MissingExtraError
from ftstore.server.settings import KEY_VARIABLE, MAX_KEY_BYTES, Settings

_EXTRA = ("msgspec", "httptools", "prometheus_client")
_NOTES = {
    "memory": (
        "The server itself counts as 38 MB, and each worker as 10 MB more. The workers share the rest "
        "equally, and their limits are in proportion. Without --memory, a larger --max-body raises the "
        "budget."
    ),
    "threads": (
        "A worker has --threads for searches, and as many again for large batches. By default the workers "
        "divide the cores between them."
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .fts file, or a store's folder")
    add("--name", help="a file's name for clients (default: its stem), or the one model of a store to serve")
    add("--host", help="any but a loopback address needs an API key (default: %(default)s)")
    add("--port", type=int, help="0 picks a free one (default: %(default)s)")
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument(
        "--api-key-file", metavar="FILE", help=f"read the key from here, not from {KEY_VARIABLE}"
    )
    keys.add_argument("--api-key", metavar="KEY", help="the key itself, which other users can see with ps")
    add("--normalize", action="store_true", help="unit-length embeddings, unless a request says otherwise")
    add(
        "--memory", type=_size, metavar="SIZE", help="private memory of all workers together (default: 128MB)"
    )
    add("--workers", type=positive, metavar="N", help="processes that answer (default: %(default)s)")
    add("--access-log", action="store_true", help="print a line of JSON for each request")
    add("--max-body", type=_size, metavar="SIZE", help="of a request (default: what --memory allows)")
    add("--max-batch", type=positive, metavar="N", help="texts or words in a request (default: %(default)s)")
    add("--max-topn", type=positive, metavar="N", help="neighbours in a reply (default: %(default)s)")
    add_threads(parser)
    add_notes(parser, _NOTES)
    parser.set_defaults(**Settings()._asdict())


def run(args: argparse.Namespace) -> None:
    given = {name: getattr(args, name) for name in Settings._fields}
    settings = Settings(**given)._replace(api_key=_api_key(args)).checked()
    if not all(map(find_spec, _EXTRA)):
        raise MissingExtraError.naming("ftstore serve", "serve")
    from ftstore.server.opening import roster_at
    from ftstore.server.running import serve

    serve(roster_at(args.model, args.name), settings)


def _api_key(args: argparse.Namespace) -> str | None:
    if args.api_key_file is not None:
        with open(args.api_key_file, encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_KEY_BYTES).strip()
    return os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key


def _size(text: str) -> int:
    from ftstore.builder.options import parse_size

    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
