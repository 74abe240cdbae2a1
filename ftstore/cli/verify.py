"""`ftstore verify MODEL`."""

import argparse

from ftstore.cli.arguments import add_model, open_model
from ftstore.sources.in_place import SourceModel


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    model.verify()
    found = "every checksum matches"
    if isinstance(model, SourceModel):
        found = "it is whole and every value is finite; its format has no checksums"
    print(f"{args.model if args.name is None else args.name}: {found}")
