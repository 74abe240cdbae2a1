"""What in a corpus is not running text: a table's syntax, and fastText's labels."""

import os
import re

from ftstore.io.disk import StrPath
from ftstore.tables.formats import input_format

# The prefix comes before the test of what precedes it, since a search for a literal is far quicker.
_LABEL = re.compile(r"__label__(?<!\S__label__)\S*", re.ASCII)
_JSON_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def format_by_name(path: StrPath) -> str:
    """The kind of table that the name says, or else "lines"."""
    return input_format(os.fspath(path)) or "lines"


def begins_with_json(text: str) -> bool:
    return _JSON_OBJECT.match(text) is not None


def without_labels(text: str) -> str:
    return _LABEL.sub("", text)
