"""`ftstore verify MODEL`."""

import argparse

from ftstore.cli.arguments import add_model, open_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)


def run(args: argparse.Namespace) -> None:
    model = open_model(args)
    model.verify()
    print(f"{args.model if args.name is None else args.name}: every checksum matches")
