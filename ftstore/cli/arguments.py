"""Arguments that several commands share."""

import argparse
import os
from collections.abc import Collection, Mapping
from typing import Any

import ftstore
from ftstore.errors import OptionError, StoreError
from ftstore.model import Model, rules

_NAMES_LISTED = 20


def positive(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def add_notes(parser: argparse.ArgumentParser, notes: Mapping[str, str]) -> None:
    """Paragraphs for --help, by their titles."""
    for title, text in notes.items():
        parser.add_argument_group(title, text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="an .fts file, a binary source, or a store with --name"
    )
    parser.add_argument("--name", help="which of the store's models to use")


def names_store(args: argparse.Namespace) -> bool:
    """A folder with no catalog may be spaCy's or navec's."""
    catalog = os.path.join(args.model, "catalog.mdb")
    return os.path.isdir(args.model) and (args.name is not None or os.path.exists(catalog))


def open_model(args: argparse.Namespace) -> Model:
    if not names_store(args):
        if args.name is not None and os.path.exists(args.model):
            raise OptionError(f"{args.model}: --name picks a model from a store's folder, but this is a file")
        return ftstore.open(args.model)
    with ftstore.Store(args.model, create=False) as store:
        if args.name is not None and args.name in store:
            return store[args.name]
        names = list(store)
    listed = ", ".join(map(repr, names[:_NAMES_LISTED])) + (", ..." if names[_NAMES_LISTED:] else "")
    fault = "pick a model with --name" if args.name is None else f"there is no model named {args.name!r}"
    raise StoreError(f"{args.model}: {fault}; the store has {listed or 'none'}")


def add_threads(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="default: every available core")


def add_tokenizer(parser: argparse._ActionsContainer, default: str) -> None:
    parser.add_argument("--tokenizer", choices=rules.NAMES, help=f"how texts are split ({default})")
    parser.add_argument(
        "--lower", action=argparse.BooleanOptionalAction, help=f"lower-case texts first ({default})"
    )


def add_build_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """`without` names the flags that a command lacks, or defines in its own way."""
    from ftstore.builder.options import FLAGS, SWITCH

    group = parser.add_argument_group("build options")
    for name, flag in FLAGS.items():
        settings: dict[str, Any] = {"choices": flag.choices or None, "metavar": flag.metavar}
        if flag.choices == SWITCH:
            settings = {"action": argparse.BooleanOptionalAction}
        elif flag.least is not None:
            kind = _count_or_all if flag.choices else positive if name == "threads" else int
            settings = {"type": kind, "metavar": flag.metavar}
        if (spelt := "--" + name.replace("_", "-")) not in without:
            group.add_argument(spelt, help=flag.help, **settings)


def build_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `ftstore.build` that the user gave."""
    from ftstore.builder.options import Options

    return {name: value for name in Options._fields if (value := getattr(args, name, None)) is not None}


def _count_or_all(text: str) -> int | str:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number or 'all', not {text!r}")
    return text if text == "all" else int(text)
