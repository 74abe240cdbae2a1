"""`ftstore embed STORE` with no `--name`: all of a store's languages in one space."""

import argparse
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

from ftstore.cli.arguments import names_store
from ftstore.cli.rows import new_names, process
from ftstore.errors import AlignmentError, CoverageWarning, OptionError
from ftstore.model.texts import as_texts
from ftstore.tables.converting import Answers, Task
from ftstore.tables.writing import LabelledVectors, write_labelled_vectors, write_vectors

if TYPE_CHECKING:
    from ftstore.store.space import Space


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a store with no --name").add_argument
    add("--language", metavar="NAME", help="that of all the texts (default: as the store's 'lid' finds)")
    add("--language-column", metavar="NAME", help="write each text's language too, in a column of this name")


def applies(args: argparse.Namespace) -> bool:
    whole_store = args.name is None and names_store(args)
    if not whole_store and (args.language is not None or args.language_column is not None):
        raise OptionError("--language and --language-column need a store's folder, and no --name")
    return whole_store


def run(args: argparse.Namespace, batch_values: int) -> None:
    from ftstore.store.store import Store, space_of

    if args.words or args.tokenizer or args.lower is not None or args.pooling == "mean":
        raise OptionError(
            f"{args.model}: pick a model with --name to use --words, --tokenizer, --lower or --pooling mean"
        )
    # That of one commit, so that no output holds vectors of two spaces.
    with Store(args.model, read_only=True) as store:
        space = space_of(store)
    try:
        space.embed([], args.language, 1)
    except AlignmentError as error:
        raise AlignmentError(args.model, f"{error.args[-1]}; or pick a model with --name") from None
    # As an argument, it decides whether a shard's output is still good.
    args.space = [sorted(space.names), [file.stored.digest for file in space.open_all()]]
    write: Any = write_vectors
    if args.language_column is not None:
        write = write_labelled_vectors
        args.columns = args.new_columns = [args.language_column, *new_names(args)]
        if len(set(args.columns)) < 2:
            raise OptionError(f"--language-column and the vectors' column are both {args.language_column!r}")
    task = Task(partial(_answer, space, args, set()), partial(write, space.dim), batch_values // space.dim)
    process(args, space.pivot_model, task)


def _answer(
    space: "Space", args: argparse.Namespace, reported: set[str], texts: Any, threads: int | None
) -> Answers:
    from ftstore.store.space import lacking

    vectors, languages, foreign = space.embed(as_texts(texts), args.language, threads)
    for language in sorted(foreign - reported):
        reported.add(language)
        warnings.warn(lacking(args.model, language), CoverageWarning, stacklevel=1)
    results = vectors if args.language_column is None else LabelledVectors(languages, vectors)
    return Answers(results, [language or "" for language in languages])
