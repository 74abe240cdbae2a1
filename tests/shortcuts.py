"""Which of the kernels' fast paths a call takes."""

import re
from pathlib import Path

import ftstore
from ftstore.model import inner

SOURCE = Path(ftstore.__file__).parent / "kernels" / "base" / "shortcuts.py"
BITS = dict(re.findall(r"^(\w+) = .* 1 << (\d+)\)", SOURCE.read_text("utf-8"), re.MULTILINE))


def shortcuts_of(model, call):
    """The names, from kernels/base/shortcuts.py, of those that `call()` takes on `model`."""
    core = inner(model).core
    core.shortcuts = 0
    call()
    return {name for name, bit in BITS.items() if core.shortcuts >> int(bit) & 1}
