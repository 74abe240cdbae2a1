"""`ftstore sweep SOURCE`."""

import argparse

from ftstore.cli.arguments import add_build_options, build_options
from ftstore.cli.eval import add_evaluation_options, evaluation_options, show
from ftstore.evaluation.plotting import check_plot
from ftstore.evaluation.sweeping import DEFAULT_METHODS, METHODS, sweep


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a model's file, folder or URL")
    add("--sizes", type=_list, metavar="A,B,...", help="such as 7MB,14MB,28MB (four that suit the source)")
    add(
        "--methods",
        type=_list,
        metavar="A,B,...",
        help=f"of {', '.join(METHODS)} ({','.join(DEFAULT_METHODS)})",
    )
    add("--plot", metavar="FILE", help="draw size against quality, as .png, .svg or .pdf")
    add("--keep", metavar="FOLDER", help="leave the built files in this folder")
    add_evaluation_options(parser)
    add_build_options(parser, without=("--size", "--key"))


def run(args: argparse.Namespace) -> None:
    if args.plot is not None:
        check_plot(args.plot)
    options = build_options(args) | evaluation_options(args)
    result = sweep(args.source, args.sizes, args.methods, keep=args.keep, **options)
    show(result, args)
    if args.plot is not None:
        result.plot(args.plot)


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
