"""Finds a function's syntax tree, and proves that it is the tree of the code that is loaded.

A file can change after it is imported, and compiling the new text would quietly give another
answer than the function does. So a definition is accepted only if it compiles to an equal code
object. That test also picks the right lambda from a line of several, and it lets us guess: we first
parse just the lines where the function seems to be, and the whole file only if that fails.
"""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
import io
import linecache
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType, ModuleType
from typing import Any

from .scopes import names_imported_by
from .syntax import Builder, Function, parameters_of

POSTPONED_ANNOTATIONS = __future__.annotations.compiler_flag

# The names and texts of files and cells whose functions have come from other processes.
_received: deque[tuple[str, str]] = deque(maxlen=1024)
# cloudpickle's name for every file. Dask's tokenising gives it even to the sender's own methods.
_NAMELESS = "<dynamic-code>"


class SourceError(Exception):
    """A function cannot be converted, because the source of its loaded code is not to be had."""


def receive(filename: str, text: str) -> None:
    """Offer a text from another process. Like any other, it is used only where it is proved."""
    if (filename, text) not in _received.copy():
        _received.append((filename, text))
    if not linecache.getlines(filename):  # for messages and tracebacks
        linecache.cache[filename] = (len(text), None, _lines(text), filename)


def origins(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The names and texts of the files that `code` may have come from."""
    if code.co_filename != _NAMELESS:
        yield from _versions(code.co_filename, namespace)
        return
    cells = [name for name, entry in linecache.cache.copy().items() if entry[1:2] == (None,)]
    received = [name for name, _ in _received.copy()]
    for filename in dict.fromkeys([namespace.get("__file__") or "", *received, *cells]):
        for name, text in _versions(filename, {}):
            if code.co_name.strip("<>") in text and _search(code, namespace, _lines(text)):
                yield name, text
                return


def _versions(filename: str, namespace: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((name, text) for name, text in reversed(_received.copy()) if name == filename)
    if lines := linecache.getlines(filename, namespace):
        yield filename, "".join(lines)


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()  # `splitlines` would also break at a form feed


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Function:
    """A fresh tree for `code`, without the decorators, defaults and annotations around it."""
    filename = code.co_filename
    for _, text in origins(code, namespace):
        if definition := _search(code, namespace, _lines(text)):
            return definition
    linecache.checkcache(filename)  # the cached lines may be older than a reloaded module
    lines = linecache.getlines(filename, namespace)
    if definition := _search(code, namespace, lines):
        return definition
    if not lines:
        raise SourceError(
            f"the source of `{code.co_qualname}` is not available (it came from {filename}); "
            "define the function in a file or a notebook cell, not in `exec` or the plain REPL"
        )
    raise SourceError(
        f"the source at {filename}:{code.co_firstlineno} is not that of the loaded "
        f"`{code.co_qualname}`; if the file changed after it was imported, reload the module or "
        "restart Python"
    )


def _search(code: CodeType, namespace: dict[str, Any], lines: list[str]) -> Function | None:
    if code.co_firstlineno > len(lines):
        return None
    # `np.sum(x)` compiles differently if the module has an `import` of `np`. A notebook compiles
    # each statement alone, and so sees none.
    modules = [name for name, value in list(namespace.items()) if type(value) is ModuleType]
    for definition in _definitions(_parse(_excerpt(code, lines)), code):
        if any(_compiles_to(code, definition, imported) for imported in (modules, [])):
            return definition
    module = _parse_file("".join(lines))
    for definition in _definitions(module, code, copied=True):
        if any(_compiles_to(code, definition, names) for names in (names_imported_by(module), [])):
            return definition
    return None


def _excerpt(code: CodeType, lines: list[str]) -> str:
    """The lines that probably hold `code`, at their own line numbers and columns."""
    first = code.co_firstlineno
    last = max([first, *(line for _, line, _, _ in code.co_positions() if line)])
    margin = _indentation(lines[first - 1])
    # Statements that left no instructions may follow.
    while last < len(lines) and (
        _indentation(lines[last]) > margin or lines[last].lstrip()[:1] in ("", "#")
    ):
        last += 1
    padding = "\n" * (first - 2) + "if 1:\n" if margin else "\n" * (first - 1)
    return padding + "".join(lines[first - 1 : last])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has already issued them
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


_parse_file = lru_cache(maxsize=8)(_parse)


def _definitions(module: ast.Module, code: CodeType, copied: bool = False) -> Iterator[Function]:
    """The functions that have the name and first line of `code`, each stripped to its own code."""
    line = code.co_firstlineno
    pending: list[Any] = list(module.body)
    while pending:
        node = pending.pop()
        if (getattr(node, "end_lineno", None) or line) < line:
            continue
        start = getattr((getattr(node, "decorator_list", None) or [node])[0], "lineno", line)
        if start > line:
            continue
        name = getattr(node, "name", "<lambda>")
        if isinstance(node, Function) and (start, name) == (line, code.co_name):
            children = list(ast.iter_child_nodes(node))
            is_shared = copied or isinstance(node, ast.Lambda)  # another candidate may be inside
            yield _stripped(copy.deepcopy(node) if is_shared else node, line)
            pending += children
        else:
            pending += ast.iter_child_nodes(node)


def _stripped(node: Function, first_line: int) -> Function:
    """Drop what is evaluated around the function, and so is no part of its code."""
    node.args.defaults = []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    for parameter in parameters_of(node):
        parameter.annotation = None
    if not isinstance(node, ast.Lambda):
        node.decorator_list, node.returns, node.lineno = [], None, first_line
        getattr(node, "type_params", []).clear()
    return node


def _compiles_to(code: CodeType, definition: Function, imported: Sequence[str]) -> bool:
    has_pytest_asserts = any("@pytest_ar" in each.co_names for each in nested_code(code))
    if has_pytest_asserts:
        definition = copy.deepcopy(definition)
    module = enclose(definition, code, code.co_freevars)
    if imported:
        build = Builder(definition)
        module.body.append(build.place(ast.Import([build.place(ast.alias(n)) for n in imported])))
    if has_pytest_asserts:
        # The loaded code is pytest's rewriting of the source, so that is what we must compare.
        from _pytest.assertion.rewrite import rewrite_asserts

        rewrite_asserts(module, b"")
    try:
        compiled = compile_enclosed(module, code)
    except SyntaxError:
        return False
    flags = compiled.co_flags & ~inspect.CO_NESTED | code.co_flags & inspect.CO_NESTED
    return compiled.replace(co_flags=flags) == code


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def surroundings(code: CodeType) -> list[tuple[str, bool]]:
    """The names of the scopes around `code`, innermost first, and whether each is a class."""
    pairs = list(pairwise(code.co_qualname.split(".")))
    return [
        (name, following != "<locals>" and not name.startswith("<"))
        for name, following in reversed(pairs)
        if name != "<locals>"
    ]


def enclose(definition: Function, code: CodeType, free_names: Iterable[str]) -> ast.Module:
    """Put `definition` in empty copies of the functions and classes that were around `code`.

    They decide which names are free, how private names are spelt, and what `__qualname__` is.
    """
    build = Builder(definition)
    inner: ast.stmt
    inner = build.statement(definition) if isinstance(definition, ast.Lambda) else definition
    for name, is_class in surroundings(code):
        if is_class:
            inner = build.class_(name, [inner])
        else:
            inner, free_names = build.function(name, free_names, [inner]), ()
    # Declaring the outermost name global keeps this last function out of qualified names.
    declaration = build.place(ast.Global([code.co_qualname.partition(".")[0]]))
    return ast.Module([build.function("<module>", free_names, [declaration, inner])], [])


def compile_enclosed(module: ast.Module, code: CodeType) -> CodeType:
    """Compile the result of `enclose` as `code` was compiled, and take out the definition."""
    flags = code.co_flags & POSTPONED_ANNOTATIONS
    with warnings.catch_warnings(action="ignore"):
        compiled: CodeType = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(len(surroundings(code)) + 2):
        compiled = next(each for each in compiled.co_consts if isinstance(each, CodeType))
    return compiled
