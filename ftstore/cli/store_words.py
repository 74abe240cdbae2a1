"""`ftstore store list-words|set-words|delete-words`."""

import argparse
from collections.abc import Callable

from ftstore.errors import OptionError, SourceError
from ftstore.io import jsontext
from ftstore.io.guards import checking
from ftstore.io.scratch import Scratch
from ftstore.model import Model
from ftstore.store import Store
from ftstore.store.catalog import UnknownNameError

# Takes an action's name, its function and its summary.
AddAction = Callable[[str, Callable[[argparse.Namespace], None], str], argparse.ArgumentParser]


def configure(action: AddAction) -> None:
    listing = action("list-words", _list, "list a model's own words")
    setting = action("set-words", _set, "give a model own words, from a file of vectors")
    deleting = action("delete-words", _delete, "delete own words of a model")
    for parser in (listing, setting, deleting):
        parser.add_argument("name", metavar="NAME")
    listing.add_argument("--json", action="store_true", help="print JSON Lines, with the vectors")
    setting.add_argument("source", metavar="SOURCE", help="words and vectors, as `ftstore build` reads them")
    setting.add_argument("--key", metavar="COLUMN", help="the column of a table that holds the words")
    deleting.add_argument("words", metavar="WORD", nargs="*")
    deleting.add_argument("--file", metavar="FILE", help="a word on each line; - is standard input")


def _opened(args: argparse.Namespace) -> Store:
    store = Store(args.folder, create=False)
    if args.name not in store:
        store.close()
        raise UnknownNameError.naming(args.folder, args.name)
    return store


def _list(args: argparse.Namespace) -> None:
    with _opened(args) as store:
        own = store.own_words(args.name)
    for word, vector in own.items():
        print(jsontext.dumps({"word": word, "vector": vector}).decode() if args.json else word)


def _set(args: argparse.Namespace) -> None:
    from ftstore.sources import open_source
    from ftstore.store.own_words import check_count

    with _opened(args) as store:
        source, dim = open_source(args.source, Scratch(), key=args.key), store[args.name].dim
        if source.contents.dim != dim:
            cause = (
                f"its vectors have {source.contents.dim} dimensions, and those of {args.name!r} have {dim}"
            )
            raise SourceError(f"{source.name}: {cause}")
        if source.duplicates:
            raise SourceError(f"{source.name}: it lists a word twice; leave one vector for each")
        given = Model.over(source.contents, source.name)
        check_count(len(given), source.name)
        with store.transaction() as changes, checking(source.contents.guards):
            changes.set_words(args.name, ((word, given[word]) for word in given))
    print(f"own words set: {len(given):,}")


def _delete(args: argparse.Namespace) -> None:
    from ftstore.sources import read_word_list

    if not args.words and args.file is None:
        raise OptionError("name the words to delete, or give --file")
    with _opened(args) as store:
        own = store.own_words(args.name)
        words = dict.fromkeys(args.words + ([] if args.file is None else read_word_list(args.file, own)))
        deleted = [word for word in words if word in own]
        if deleted:
            store.delete_words(args.name, deleted)
    others = len(words) - len(deleted)
    print(
        f"own words deleted: {len(deleted):,}" + (f"; not among the own words: {others:,}" if others else "")
    )
