"""Reads a pickle as plain data. Nothing that it names is imported or called.

So a model may hold functions and classes that are not installed, and its vectors are the stored ones,
whatever a subclass would compute. The pickle is read into memory, with any arrays inside it. Protocols 2 to 5
are read, which covers gensim's defaults since its version 0.12.
"""

import pickle
import pickletools
import re
from typing import Any

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.io.blobs import view
from ftstore.sources import arrays, parsing_kernels
from ftstore.sources.base import Cursor

MAX_TUPLE_ITEMS = 1_000
_MAX_SCALAR_BYTES = 4_000
MAX_NAMES = 1_000
# These write arrays outside the pickle's instructions.
_OTHER_WRITERS = {
    rb"joblib\.numpy_pickle": "it was saved by joblib; use `joblib.load`",
    rb"\A\x80\x02\x8a\x0al\xfc\x9cF|ctorch[.\w]{0,40}\n": "it was saved by PyTorch; use `torch.load`",
}
_ROLES = {"STOP": "stop", "MARK": "mark", "FRAME": "frame", "GLOBAL": "lines", "INT": "lines"}
_ROLES |= dict.fromkeys(["TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"], "tuple")
_ROLES |= dict.fromkeys(["BINPUT", "LONG_BINPUT", "MEMOIZE"], "put")
_ROLES |= dict.fromkeys(["BINGET", "LONG_BINGET"], "get")
# Protocols 0 and 1, and instructions that reach outside the file or leave a tuple in place.
_UNUSED = re.compile(r"EXT.|.*PERSID|.*_BUFFER|DUP|INST|OBJ|LIST|DICT|LONG|FLOAT|STRING|UNICODE|GET|PUT")
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}


class StandIn:
    """Takes the place of any object, and only records what the pickle would have made it from."""

    __slots__ = ("arguments", "entries", "state")
    origin = ""  # the class or function that the pickle named
    arguments: tuple[Any, ...]
    entries: dict[Any, Any] | None
    state: Any

    def __new__(cls, /, *arguments: Any, **_keywords: Any) -> "StandIn":
        self = super().__new__(cls)
        self.arguments, self.entries, self.state = arguments, None, None
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries = self.entries or {}
        self.entries[key] = value

    def extend(self, _items: Any) -> None:
        """Lets a deque, or a class derived from list or set, load. No vector is kept in one."""

    append = add = extend

    def __call__(self, *arguments: Any) -> "StandIn":
        """A pickle may call what an earlier call returned, such as a class's method."""
        return StandIn(*arguments)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: np.ndarray) -> None:
        # Python 2's strings hold arrays as well as words, so they stay bytes.
        super().__init__(view(data), encoding="bytes")
        self._classes: dict[str, type] = {}

    def find_class(self, module: str, name: str) -> type:
        origin = f"{module}.{name}"
        _check_writer(origin.encode("utf-8", "replace"))
        if origin not in self._classes:
            if len(self._classes) == MAX_NAMES:
                raise SourceError(f"the pickle names more than {MAX_NAMES:,} classes and functions")
            self._classes[origin] = type("StandIn", (StandIn,), {"origin": origin, "__slots__": ()})
        return self._classes[origin]


def matches(head: bytes) -> bool:
    return len(head) > 1 and head[:1] == pickle.PROTO and 2 <= head[1] <= 5


def load(data: np.ndarray) -> Any:
    at, fault = parsing_kernels.pickle_fault(data, _opcodes(), MAX_TUPLE_ITEMS)
    _check_writer(data[: at if fault else 8].data)
    if fault:
        raise SourceError(f"at byte {at:,} the pickle has {fault}")
    try:
        return _Unpickler(data).load()
    except SourceError:
        raise
    except Exception as error:  # pickle documents no complete list of what damage raises
        raise SourceError(f"the pickle is damaged: {quoted(str(error))}") from error


def _check_writer(data: bytes | memoryview) -> None:
    for pattern, cause in _OTHER_WRITERS.items():
        if re.search(pattern, data):
            raise SourceError(f"{cause} if you trust it, and pass the gensim model or (words, vectors)")


def _opcodes() -> list[tuple[str, int, int, int] | None]:
    """The table that `parsing_kernels.pickle_fault` walks by."""
    table: list[tuple[str, int, int, int] | None] = [None] * 256
    for opcode in pickletools.opcodes:
        if _UNUSED.fullmatch(opcode.name):
            continue
        role = _ROLES.get(opcode.name, "")
        width = opcode.arg.n if opcode.arg else 0
        if role == "lines":
            width = 2 if opcode.name == "GLOBAL" else 1
        elif width < 0:
            width = -_LENGTH_BYTES[width]
        popped, pushed = len(opcode.stack_before), len(opcode.stack_after)
        if role in ("put", "mark") or opcode.name.startswith(("APPEND", "SETITEM", "ADDITEMS", "BUILD")):
            popped, pushed = max(popped - 1, 0), 0  # the value underneath stays where it is
        table[ord(opcode.code)] = (
            role,
            width,
            -1 if pickletools.markobject in opcode.stack_before else popped,
            pushed,
        )
    return table


def class_name(value: Any) -> str:
    return value.origin.rpartition(".")[2] if isinstance(value, StandIn) else type(value).__name__


def attributes(value: Any) -> dict[Any, Any]:
    """The attributes of a live object or of a stand-in."""
    state = value.state if isinstance(value, StandIn) else getattr(value, "__dict__", None)
    return {text(name): item for name, item in state.items()} if isinstance(state, dict) else {}


def attribute(value: Any, name: str) -> Any:
    """One attribute of a stand-in, or None, without copying the others."""
    state = value.state if isinstance(value, StandIn) else None
    return state.get(name, state.get(name.encode())) if isinstance(state, dict) else None


def scalar(value: Any) -> Any:
    """Like `plain`, for the items of a long list, which could all refer to one large value."""
    match value:
        case StandIn(arguments=(_, bytes(data) | StandIn(arguments=(str(data), _)))):
            return plain(value) if len(data) <= _MAX_SCALAR_BYTES and class_name(value) == "scalar" else value
    return value


def text(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def plain(value: Any) -> Any:
    """The array, number, string or dict that a stand-in stands for; anything else as it is."""
    if not isinstance(value, StandIn):
        return value
    match class_name(value), value.arguments, value.state:
        case "_reconstruct", _, (_, tuple(shape), dtype, int(fortran), data):
            return arrays.shaped(_cursor(data), _dtype(dtype), shape, bool(fortran))
        case "_frombuffer", (data, dtype, tuple(shape), "C" | "F" as order), _:
            return arrays.shaped(_cursor(data), _dtype(dtype), shape, order == "F")
        case "scalar", (dtype, data), _ if _dtype(dtype).kind == "U":
            return _cursor(data).data.tobytes().decode("utf-32-le", "replace")
        case "scalar", (dtype, data), _:
            return arrays.shaped(_cursor(data), _dtype(dtype), (), False).item()
        case "defaultdict" | "OrderedDict", _, _:
            return value.entries or {}
    return value


def _dtype(value: Any) -> np.dtype:
    """A type made from its name alone. numpy's own unpickling would trust the rest of its state."""
    match value:
        case StandIn(arguments=(str(code) | bytes(code), *_), state=(_, str(order) | bytes(order), *_)):
            name = text(order) + text(code)
            if re.fullmatch(r"[<>|=](b1|[iu][1248]|f[248]|U[0-9]{1,6})", name):
                return np.dtype(name)
    raise SourceError("an array in the pickle holds objects or records, not numbers")


def _cursor(value: Any) -> Cursor:
    match value:
        case bytes() | bytearray():
            return Cursor(np.frombuffer(value, np.uint8))
        case StandIn(origin="_codecs.encode", arguments=(str(characters), "latin1")):
            return _cursor(characters.encode("latin-1", "replace"))
        case StandIn(origin="__builtin__.bytes", arguments=()):
            return _cursor(b"")
    raise SourceError("an array in the pickle holds objects, not numbers")
