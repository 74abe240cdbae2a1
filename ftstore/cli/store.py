"""`ftstore store ACTION FOLDER`."""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ftstore.builder.options import Options, format_size
from ftstore.cli import store_words
from ftstore.cli.arguments import add_build_options, add_notes, build_options
from ftstore.errors import AlignmentError
from ftstore.store import Store
from ftstore.store.catalog import check_name
from ftstore.store.store import space_of

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PULL_NOTES = {
    "downloads": (
        "Files come from dl.fbaipublicfiles.com, unless you give --base-url. After a dropped connection, 60 "
        "seconds of silence or a temporary HTTP error, it waits and tries again. It obeys a Retry-After of "
        "up to an hour, and gives up after six tries in a row that get no further. It resumes only if the "
        "server proves that its file is unchanged. If a build fails, the download is kept unless it is "
        "damaged."
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        sub = actions.add_parser(name, help=summary, description=description, allow_abbrev=False)
        sub.add_argument("folder", metavar="FOLDER", help="the store")
        sub.set_defaults(action=run)
        return sub

    add = action("add", _add, "add or replace a model, making the store if there is none")
    add.add_argument("name", metavar="NAME")
    add.add_argument("source", metavar="SOURCE", help="an .fts file, or anything that `ftstore build` reads")
    add.add_argument("--align-to", metavar="NAME", help="align it to this model, in the same commit")
    align = action("align", _align, "learn the map from a model into another's space")
    align.add_argument("name", metavar="NAME")
    align.add_argument("--to", metavar="NAME", required=True, help="the model whose space it is to share")
    for aligns in (add, align):
        aligns.add_argument("--dictionary", metavar="FILE", help="a word and its translation on each line")
        aligns.add_argument(
            "--parallel", metavar="FILE", help="a sentence, a tab and its translation on each line"
        )
    action("unalign", _unalign, "delete a model's map").add_argument("name", metavar="NAME")
    listing = action("list", _list, "list the models and their maps")
    listing.add_argument("--json", action="store_true", help="print JSON, not a table")
    remove = action("remove", _remove, "remove models and their own words, all or none")
    remove.add_argument("names", metavar="NAME", nargs="+")
    store_words.configure(action)
    action("verify", _verify, "check the catalog and every byte of every model")
    action("gc", _gc, "delete the files that no name uses").add_argument(
        "--older-than",
        type=_age,
        default=0,
        metavar="AGE",
        help="spare files in use within AGE: 90m, 12h, 7d",
    )
    pull = action("pull", _pull, "download, build and add the official cc.LANG.300 models")
    pull.add_argument("languages", metavar="LANG", nargs="+", help="such as de or fr")
    pull.add_argument("--base-url", metavar="URL", help="a mirror's folder of cc.LANG.300.bin.gz files")
    pull.add_argument("--force", action="store_true", help="pull even what was pulled with the same options")
    add_notes(pull, _PULL_NOTES)
    for builds in (add, pull):
        builds.add_argument(
            "--own-words", choices=("keep", "drop"), help="what to do with those of a model that is replaced"
        )
        add_build_options(builds)


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _age(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([smhd])|0", text)
    if match is None:
        raise argparse.ArgumentTypeError(
            f"expected a time with its unit, such as 90m, 12h or 7d, not {text!r}"
        )
    return float(match[1]) * _SECONDS[match[2]] if match[1] else 0


def _shown(name: str) -> str:
    """A name is data: it must not break a line or steer the terminal."""
    return name if name.isprintable() else repr(name)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _add(args: argparse.Namespace) -> None:
    options = build_options(args)
    # Before the store is made, so that a mistyped command leaves no folder.
    check_name(args.name)
    Options(**options).checked()
    aligning = {name: getattr(args, name) for name in ("align_to", "dictionary", "parallel")}
    with Store(args.folder, create=not any(aligning.values())) as store, _telling_of_maps(store):
        verb = "replaced" if args.name in store else "added"
        report = store.add(args.name, args.source, own_words=args.own_words, **aligning, **options)
        if report is not None:
            print(report._replace(target=_shown(args.name)))
        print(f"{verb} {_shown(args.name)}")


@contextmanager
def _telling_of_maps(store: Store) -> Iterator[None]:
    """After the block, print the maps that it has made, and the languages whose vectors it has moved."""
    maps, spaces = {each.digest for each in store.alignments()}, _spaces(store)
    yield
    for each in store.alignments():
        if each.digest not in maps:
            print(f"aligned {each}")
    _tell_of_moves(store, spaces)


def _tell_of_moves(store: Store, spaces: dict[str, str]) -> None:
    """Print the languages whose fingerprints are no longer those in `spaces`."""
    moved = [name for name, space in _spaces(store).items() if spaces.get(name, space) != space]
    if moved and store.alignments():
        print(f"the shared space has changed for {', '.join(map(_shown, moved))}: embed those texts again")


def _spaces(store: Store) -> dict[str, str]:
    try:
        return store.spaces
    except AlignmentError:
        return {}


def _align(args: argparse.Namespace) -> None:
    with Store(args.folder, create=False) as store:
        first, spaces = not space_of(store).has_maps, _spaces(store)
        print(f"aligned {store.align(args.name, args.to, args.dictionary, args.parallel)}")
        if not first:
            _tell_of_moves(store, spaces)
    if first:
        print(f"this first map also sets the space of {_shown(args.to)}: embed any earlier texts again")


def _unalign(args: argparse.Namespace) -> None:
    with Store(args.folder, create=False) as store:
        store.unalign(args.name)
    print(f"deleted the map of {_shown(args.name)}")


def _list(args: argparse.Namespace) -> None:
    with Store(args.folder, read_only=True) as store:
        entries, alignments = store.entries(), store.alignments()
    if args.json:
        maps = {each.name: {"alignment": each._asdict()} for each in alignments}
        records = [entry._asdict() | maps.get(entry.name, {}) for entry in entries]
        print(json.dumps(records, ensure_ascii=False, indent=2))
        return
    rows = [("name", "words", "own words", "dim", "size", "added (UTC)", "content hash")]
    for entry in entries:
        numbers = f"{entry.words:,}", f"{entry.own_words:,}", str(entry.dim), format_size(entry.size)
        added = time.strftime("%Y-%m-%d %H:%M", time.gmtime(entry.added))
        rows.append((_shown(entry.name), *numbers, added, entry.digest))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>>>><<", widths, strict=True))
        print("  ".join(cells).rstrip())
    if alignments:
        print("", *alignments, sep="\n")


def _remove(args: argparse.Namespace) -> None:
    names = list(dict.fromkeys(args.names))
    with Store(args.folder, create=False) as store, store.transaction() as changes:
        for name in names:
            changes.remove(name)
    print(f"removed {', '.join(map(_shown, names))}; `ftstore store gc` frees the space")


def _verify(args: argparse.Namespace) -> None:
    with Store(args.folder, read_only=True) as store:
        store.verify()
        print(f"{args.folder}: {_counted(len(store), 'model')}, and every checksum matches")


def _gc(args: argparse.Namespace) -> None:
    with Store(args.folder, create=False) as store:
        collected = store.gc(args.older_than)
    print(f"deleted {_counted(collected.files, 'file')}, {format_size(collected.size)}")


def _pull(args: argparse.Namespace) -> None:
    from ftstore.store import pull

    options = build_options(args)
    base_url = pull.OFFICIAL_URL if args.base_url is None else args.base_url
    pull.check(args.languages, base_url, options)
    with Store(args.folder) as store, _telling_of_maps(store):
        for language, report in pull.pull(
            store, args.languages, base_url, options, args.own_words, args.force
        ):
            skipped = f"{language}: already pulled with these options (--force pulls it again)"
            print(skipped if report is None else report._replace(target=language), flush=True)
