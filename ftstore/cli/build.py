"""`ftstore build SOURCE TARGET`."""

import argparse

import ftstore
from ftstore.cli.arguments import add_build_options, build_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a model's file, folder or URL")
    parser.add_argument("target", metavar="TARGET", help="the .fts file to write")
    add_build_options(parser)


def run(args: argparse.Namespace) -> None:
    print(ftstore.build(args.source, args.target, **build_options(args)))
