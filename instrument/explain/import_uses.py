"""Finds where a module uses what it imports from a package, and whether each use can have run."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ..analysis.dependencies import package_in
from ..runtime.profile import sources
from .import_graph import FUNCTIONS, Import, Module, imports_in, is_type_checking, modules_of

#: The mark by which an import is kept for its side effects.
_KEPT_ON_PURPOSE = re.compile(r"#.*(noqa(?!:)|F401|unused-import|side.effect)")
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_BRANCHING = (*FUNCTIONS, ast.If, ast.For, ast.AsyncFor, ast.While, ast.ExceptHandler, ast.match_case)


class Use(NamedTuple):
    """A statement that needs the package."""

    line: int
    function: ast.FunctionDef | ast.AsyncFunctionDef | None
    #: If any of these lines has run, then it may have. None if it runs whenever the module does.
    lines: range | None
    #: Whether it is a call into the package, or follows one. Other uses may allocate nothing, and go unseen.
    is_seen: bool
    #: Whether an import would have to go before it, since no other use or import always comes first.
    is_first: bool = False


def statements_for(module: Module, package: str, with_functions: bool = False) -> list[Import]:
    statements = imports_in(module.tree, with_functions)
    return [one for one in statements if package in map(package_in, modules_of(one, module))]


def bound_names(statement: Import, package: str) -> set[str]:
    aliases = (
        a for a in statement.names if type(statement) is ast.ImportFrom or package_in(a.name) == package
    )
    return {alias.asname or package_in(alias.name) for alias in aliases}


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", "")


def _own_nodes(node: ast.AST, skips_annotations: bool) -> Iterator[ast.AST]:
    """Yields the parts of a statement, without the statements in it."""
    for field, value in ast.iter_fields(node):
        if not (skips_annotations and field in ("annotation", "returns")):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and not isinstance(child, ast.stmt):
                    yield child
                    yield from _own_nodes(child, skips_annotations)


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and _root(getattr(node.test, "left", node)) == "__name__"


def _blocks(node: ast.AST) -> Iterator[tuple[list[ast.stmt], bool]]:
    """Yields each block of a statement, and whether it can be skipped when the statement runs."""
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        is_optional = isinstance(part, _BRANCHING) and not _is_main_guard(part)
        for name in ("body", "orelse", "finalbody")[is_type_checking(part) :]:
            yield getattr(part, name, []), is_optional


def uses_of(module: Module, package: str) -> list[Use]:
    """An import inside a function counts as a use, and as one that is seen."""
    every, at_top = statements_for(module, package, True), statements_for(module, package)
    names: Collection[str] = {name for one in every for name in bound_names(one, package)}
    futures = (one for one in module.tree.body if getattr(one, "module", "") == "__future__")
    is_lazy = any(alias.name == "annotations" for one in futures for alias in getattr(one, "names", ()))

    def in_block(block: list[ast.stmt], around: Use) -> Iterator[Use]:
        for statement in block:
            # A decorator, or a class such as a dataclass, may evaluate annotations that Python does not.
            is_plain = isinstance(statement, FUNCTIONS) and not statement.decorator_list
            nodes = list(_own_nodes(statement, is_lazy and is_plain))
            is_import = statement in every and statement not in at_top
            if is_import or any(isinstance(node, ast.Name) and node.id in names for node in nodes):
                calls = any(isinstance(node, ast.Call) and _root(node.func) in names for node in nodes)
                is_seen, is_first = around.is_seen or is_import or calls, not (around.line or is_import)
                around = around._replace(line=statement.lineno, is_seen=is_seen, is_first=is_first)
                yield around
            function = statement if isinstance(statement, FUNCTIONS) else around.function
            for inner, is_optional in _blocks(statement):
                if inner:
                    own = range(inner[0].lineno, (inner[-1].end_lineno or 0) + 1)
                    lines = own if is_optional else around.lines
                    yield from in_block(inner, around._replace(function=function, lines=lines))
            if not isinstance(statement, FUNCTIONS) and _can_leave(statement):
                end = around.lines.stop if around.lines else (block[-1].end_lineno or 0) + 1
                around = around._replace(lines=range((statement.end_lineno or 0) + 1, end))

    return list(in_block(module.tree.body, Use(0, None, None, False)))


def _can_leave(statement: ast.stmt) -> bool:
    inner = (one for block, _ in _blocks(statement) for one in block if not isinstance(one, FUNCTIONS))
    return isinstance(statement, _JUMPS) or any(map(_can_leave, inner))


def is_mentioned(name: str, modules: Iterable[Module]) -> bool:
    nodes = (node for module in modules for node in ast.walk(module.tree))
    return any(name in (getattr(node, "id", ""), getattr(node, "attr", "")) for node in nodes)


def is_passed_on(module: Module, names: Collection[str], others: Iterable[Module]) -> bool:
    """Whether another module can get hold of these names through this one."""
    # A name in a string may be in `__all__`, or be looked up by `getattr` or `eval`.
    texts = (node.value for node in ast.walk(module.tree) if isinstance(node, ast.Constant))
    if "*" in names or any(isinstance(text, str) and package_in(text) in names for text in texts):
        return True
    last = module.name.rpartition(".")[2]
    for other in (other for other in others if other.file != module.file):
        asked = [name for one in imports_in(other.tree, True) for name in modules_of(one, other)]
        if any(name.split(".")[-2:] in ([last, one] for one in (*names, "*")) for name in asked):
            return True
        attributes = (getattr(node, "attr", "") for node in ast.walk(other.tree))
        if any(last in name.split(".") for name in asked) and any(name in names for name in attributes):
            return True
    return False


def is_wanted_for_itself(module: Module, statement: Import) -> bool:
    """Whether the import is marked as kept, or is in a `try` or `with`, where it may test for the package."""
    tries = (node for node in ast.walk(module.tree) if isinstance(node, ast.Try | ast.With))
    lines = (sources.read_lines(module.file) or [])[statement.lineno - 1 : statement.end_lineno]
    return any(map(_KEPT_ON_PURPOSE.search, lines)) or any(statement in node.body for node in tries)
