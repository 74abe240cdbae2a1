"""Picks the command, imports that one alone, and turns whatever goes wrong into one line."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from ftstore import __version__
from ftstore.cli import console
from ftstore.errors import FtstoreError, OptionError

COMMANDS = {
    "build": "turn a large model into one small .fts file",
    "info": "describe a model",
    "verify": "check every checksum of a model",
    "embed": "write a vector for each line, or for each row of a column",
    "similar": "list a word's nearest neighbours, or solve an analogy",
    "predict": "label each line, or each row of a column, with a classifier",
    "serve": "serve a model or a store over HTTP",
    "store": "keep many models in one folder",
    "eval": "measure a model against its source or against labelled data",
    "sweep": "build at several sizes and compare the results",
    "export": "write a model in another tool's format",
    "train": "train a model on a corpus and build it",
    "train-classifier": "train a classifier on labelled texts",
    "demo": "train, build and query a small model, without a network",
}
DEBUG = "FTSTORE_DEBUG"
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status."""
    console.prepare()
    if argv is None:
        # This is the whole process. Sweeping what numpy imported, at exit, is a tenth of a short command.
        gc.freeze()
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if console.reader_left(error):
            _settle_output()
            return _PIPE_CLOSED
        if os.environ.get(DEBUG):
            raise
        _settle_output()
        print(error_line(error), file=sys.stderr)
        return 1
    return 0


def _run(argv: list[str]) -> None:
    if not argv or argv[0] not in COMMANDS:
        _overview().parse_args(argv or ["--help"])
        raise OptionError("the command must come first (see ftstore --help)")
    name, summary = argv[0], COMMANDS[argv[0]]
    command = import_module(f"ftstore.cli.{name.replace('-', '_')}")
    parser = _Parser(f"ftstore {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    command.configure(parser)
    # Plain parsing takes no file name after an option; the intermixed kind takes no subcommands.
    plain = parser._subparsers is not None  # noqa: SLF001
    parse = parser.parse_args if plain else parser.parse_intermixed_args
    command.run(parse(argv[1:]))


def _overview() -> argparse.ArgumentParser:
    parser = _Parser("ftstore", description="Word vectors and fastText classifiers, served from disk.")
    parser.add_argument("--version", action="version", version=f"ftstore {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def error_line(error: Exception) -> str:
    return "ftstore: " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in _cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, FtstoreError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return f"unexpected {type(error).__name__}: {error} (set {DEBUG}=1 for the traceback)"


def _settle_output() -> None:
    """Write what is pending, or drop it: Python would try again at exit, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
