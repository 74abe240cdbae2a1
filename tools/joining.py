"""Joins the kernels' modules into the units that setup.py compiles. Calls inline only inside a unit.

The rooms that face Python, `api/` and `building/`, are a unit each, compiled once. The rooms below them hold
the loops. Each facing room has a second unit with the loops that it needs, which is compiled for each level
of vector instructions.

The imports alone say how the two sides meet. A struct or a constant that a facing room imports from below is
copied into its unit. A function becomes a pointer with the same name and signature, which is set on import to
that function in the chosen level. build/joined/_api_imports.py shows the result.
"""

import ast
import copy
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

KERNELS, JOINED = Path("ftstore/kernels"), Path("build/joined")
FACING_ROOMS = ("api", "building")
LANES = "ftstore.kernels.base.lanes"  # a package in which each level has a module of its own
SIBLING_IMPORT = re.compile(r"^from (ftstore\.kernels[.\w]+) import (?:\([^)]*\)|.*)$", re.MULTILINE)
DEFINITION = re.compile(r"^(?:def|class) (\w+)|^(\w+) = ", re.MULTILINE)

POINTER = """
{name} = cython.declare(
    cython.pointer[cython.typeof(signature_of_{name})],
    cython.cast(
        cython.pointer[cython.typeof(signature_of_{name})], cython.cast(cython.size_t, ADDRESSES["{name}"])
    ),
)
"""


class Unit(NamedTuple):
    source: Path  # it only includes the others
    included: list[Path]


class Imports(NamedTuple):
    """What a facing room takes from the rooms below."""

    code: str  # which stands for those rooms in its unit
    functions: list[str]
    fingerprint: str  # a level that was compiled from other declarations must not be called


def write(path: Path, text: str) -> Path:
    """An unchanged file keeps its time, and so is not compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return path


def path_of(module: str) -> Path:
    return Path(module.replace(".", "/") + ".py")


def faces_python(module: Path) -> bool:
    return module.relative_to(KERNELS).parts[0] in FACING_ROOMS


def module_for(name: str, lanes: str) -> Path:
    return path_of(f"{LANES}.{lanes}" if name == LANES else name)


def in_order(modules: list[Path], lanes: str) -> list[Path]:
    """`modules` and all that they import, each after its imports, with one level's `lanes`."""
    ordered: list[Path] = []

    def visit(module: Path) -> None:
        if module not in ordered and "import cython" in (text := module.read_text("utf-8")):
            for name in SIBLING_IMPORT.findall(text):
                visit(module_for(name, lanes))
            ordered.append(module)

    for module in modules:
        visit(module)
    return ordered


def modules_of(room: str, lanes: str = "baseline") -> list[Path]:
    return in_order(sorted((KERNELS / room).glob("*.py")), lanes)


def is_sibling_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module.startswith("ftstore.kernels")


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def names_defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign):
        return names_in(statement.targets[0])
    if isinstance(statement, ast.AnnAssign):
        return names_in(statement.target)
    return set()


def signature_of(function: ast.FunctionDef) -> ast.FunctionDef:
    """An empty function of the same type, since Cython's pure-Python mode has no other way to name one."""
    signature = copy.copy(function)
    signature.name, signature.body = f"signature_of_{function.name}", [ast.Pass()]
    return signature


def needed_statements(wanted: set[str], statements: list[ast.stmt]) -> list[ast.stmt]:
    """Those that define the `wanted` names, and the types and constants that these mention in turn."""
    wanted, needed = set(wanted), []
    for statement in reversed(statements):
        if names_defined_by(statement) & wanted:
            needed.insert(0, statement)
            is_function = isinstance(statement, ast.FunctionDef)
            wanted |= names_in(signature_of(statement) if is_function else statement)
    return needed


def imports_of(room: str) -> Imports:
    # What differs between levels is left out, so Cython refuses a facing room that comes to depend on it.
    varying = module_for(LANES, "baseline")
    wanted: set[str] = set()
    below: list[ast.stmt] = []
    for module in modules_of(room):
        statements = ast.parse(module.read_text("utf-8")).body
        if faces_python(module):
            wanted |= {alias.name for each in statements if is_sibling_import(each) for alias in each.names}
        elif module != varying:
            below += [each for each in statements if not is_sibling_import(each)]

    libraries = {ast.unparse(each) for each in below if isinstance(each, ast.Import | ast.ImportFrom)}
    declarations, functions = [], []
    for statement in needed_statements(wanted, below):
        if isinstance(statement, ast.FunctionDef):
            functions.append(statement.name)
            declarations.append(ast.unparse(signature_of(statement)) + POINTER.format(name=statement.name))
        else:
            declarations.append(ast.unparse(statement))
    fingerprint = hashlib.sha256(repr(declarations).encode()).hexdigest()[:16]
    lookup = [
        "from ftstore.kernels.levels import addresses",
        f'ADDRESSES = addresses("{room}", "{fingerprint}")',
    ]
    return Imports("\n".join([*sorted(libraries), *lookup, *declarations, ""]), functions, fingerprint)


def without_sibling_imports(module: Path) -> Path:
    """A copy of the module. Blank lines in place of the imports keep the line numbers true."""
    text = SIBLING_IMPORT.sub(lambda match: "\n" * match[0].count("\n"), module.read_text("utf-8"))
    return write(JOINED / module, text)


def check_names(included: list[Path]) -> None:
    """A unit has one namespace, in which one module's name could silently replace another's."""
    owners: dict[str, Path] = {}
    for path in included:
        for match in DEFINITION.finditer(path.read_text("utf-8")):
            name = match[1] or match[2]
            if owners.setdefault(name, path) != path:
                raise ValueError(f"{name} is defined in both {owners[name]} and {path}")


def joined(name: str, included: list[Path]) -> Unit:
    check_names(included)
    text = "".join(f'include "{path.as_posix()}"\n' for path in included)
    return Unit(write(JOINED / f"{name}.pyx", text), included)


def facing_unit(room: str, imports: Imports) -> Unit:
    copies = [without_sibling_imports(module) for module in modules_of(room) if faces_python(module)]
    return joined(f"_{room}", [write(JOINED / f"_{room}_imports.py", imports.code), *copies])


def loops_unit(room: str, imports: Imports, level: str, lanes: str) -> Unit:
    """The rooms below a facing room, and the table of addresses that `levels.addresses` reads."""
    copies = [
        without_sibling_imports(module) for module in modules_of(room, lanes) if not faces_python(module)
    ]
    entries = [
        f'    "{name}": cython.cast(cython.size_t, cython.address({name})),' for name in imports.functions
    ]
    table = "\n".join([f'FINGERPRINT = "{imports.fingerprint}"', "ADDRESSES = {", *entries, "}", ""])
    return joined(f"_{room}_loops_{level}", [*copies, write(JOINED / f"_{room}_addresses.py", table)])
