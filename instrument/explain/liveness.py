"""Finds where a variable can be deleted: after which statement no later instruction can read it.

It puts the `del` into the syntax tree, compiles that, and searches the control-flow graph from there. So what
is checked is the very change that is advised, with its loops and its exception handlers.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import NamedTuple

from bytecode import Bytecode, ControlFlowGraph, Instr
from bytecode.cfg import BasicBlock
from bytecode.instr import TryBegin, TryEnd

from ..runtime.profile import Place
from .program_source import compiled

Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
#: The line that the inserted statement is given, by which its instruction is found again.
_MARKED_LINE = 1_000_000_000
#: One instruction can make two of these accesses, as STORE_FAST_LOAD_FAST does.
_ACCESS = re.compile(r"(LOAD|STORE|DELETE)_(?:FAST|NAME|GLOBAL|DEREF|CLOSURE|CLASSDEREF|FROM_DICT)")
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
#: These use up a generator expression before they return.
_CONSUMERS = {"sum", "min", "max", "any", "all", "list", "tuple", "set", "dict", "sorted", "join", "Counter"}
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Release(NamedTuple):
    """Where to let go of a variable."""

    statement: ast.stmt
    is_after: bool
    #: False if the variable may be unbound there, or is deleted later. Then only `name = None` will do.
    can_delete: bool
    #: The lines that have run since, up to where the frame is.
    since: range
    #: Whether the running statement is about to give it a new value.
    is_being_replaced: bool


class _Level(NamedTuple):
    """A statement that a position is in: `block[index]`, which is in `parent`."""

    parent: ast.AST
    block: list[ast.stmt]
    at: int


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def scope_of(tree: ast.Module, frame: Place) -> Scope | None:
    if frame.function == "<module>":
        return tree
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(one.lineno for one in (node, *node.decorator_list))
            if (node.name, first_line) == (frame.function.rpartition(".")[2], frame.first_line):
                return node
    return None


def _blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from (getattr(part, name, []) for name in ("body", "orelse", "finalbody"))


def _levels(node: ast.AST, frame: Place) -> list[_Level]:
    """Returns the statements around the frame's position, innermost first."""
    position = frame.line, frame.column or 0
    for block in _blocks_of(node):
        for at, one in enumerate(block):
            if (one.lineno, one.col_offset) <= position <= (one.end_lineno or 0, one.end_col_offset or 0):
                return [*_levels(one, frame), _Level(node, block, at)]
    return []


def _mentions(node: ast.AST, name: str) -> bool:
    is_own_scope = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    if getattr(node, "id", None) == name or getattr(node, "name", None) == name:
        return True
    return not is_own_scope and any(_mentions(child, name) for child in ast.iter_child_nodes(node))


def _points(levels: list[_Level], name: str) -> Iterator[tuple[list[ast.stmt], int, int]]:
    """Yields a block, an index in it at which to try the `del`, and the line at which its effect begins."""
    for parent, block, at in levels:
        if before := [index for index in range(at) if _mentions(block[index], name)]:
            yield block, before[-1] + 1, block[before[-1] + 1].lineno
            break
        if isinstance(parent, _LOOPS) and _mentions(parent, name):
            # The value is left over from the round before.
            for last in [index for index, one in enumerate(block) if _mentions(one, name)][-1:]:
                yield block, last + 1, block[0].lineno
            break
        if isinstance(parent, Scope):  # it is an argument
            start = bool(ast.get_docstring(parent))
            yield block, start, block[start].lineno
        elif any(_mentions(part, name) for part in ast.iter_child_nodes(parent) if part not in block):
            break
    yield levels[0].block, levels[0].at, levels[0].block[levels[0].at].lineno


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        yield inner
        yield from _nested_code(inner)


def _accesses(instruction: Instr, name: str) -> list[str]:
    """Returns "LOAD", "STORE" or "DELETE" for each time that the instruction does so to the variable."""
    arguments = instruction.arg if isinstance(instruction.arg, tuple) else (instruction.arg,)
    names = [getattr(one, "name", one) for one in arguments if not isinstance(one, bool)]
    return [way for way, one in zip(_ACCESS.findall(instruction.name), names, strict=False) if one == name]


class _Graph:
    """The instructions of one code object, by index, with those that can run after each."""

    def __init__(self, code: CodeType) -> None:
        blocks = ControlFlowGraph.from_bytecode(Bytecode.from_code(code))
        self.instructions: list[Instr] = []
        starts, handlers, active = dict[int, int](), list[object](), None
        for block in blocks:
            starts[id(block)] = len(self.instructions)
            for item in block:
                if isinstance(item, Instr):
                    self.instructions.append(item)
                    handlers.append(active and active.target)
                elif isinstance(item, TryBegin):
                    active = item
                elif isinstance(item, TryEnd) and item.entry is active:
                    active = None
        self.handlers = [[starts[id(block)]] if isinstance(block, BasicBlock) else [] for block in handlers]
        self.successors = [
            [at + 1] * (not one.is_final()) + ([starts[id(one.arg)]] if one.has_jump() else [])
            for at, one in enumerate(self.instructions)
        ]

    def reached(self, starts: Iterable[int], stores: set[int]) -> set[int]:
        """Returns the instructions that can run from these on, before the variable is given a new value."""
        found, waiting = set(), list(starts)
        while waiting:
            if (at := waiting.pop()) not in found and at < len(self.instructions):
                found.add(at)
                waiting += self.handlers[at] + self.successors[at] * (at not in stores)
        return found


class _Variable:
    def __init__(self, tree: ast.Module, scope: Scope, frame: Place, name: str) -> None:
        self._tree, self._scope, self._frame, self._name = tree, scope, frame, name
        consumed = {
            id(argument)
            for call in ast.walk(scope)
            if isinstance(call, ast.Call) and called_name(call) in _CONSUMERS
            for argument in call.args[:1]
        }
        generators = (node for node in ast.walk(scope) if isinstance(node, ast.GeneratorExp))
        self._lazy_lines = {node.lineno for node in generators if id(node) not in consumed}

    def _is_captured_by(self, code: CodeType) -> bool:
        if self._scope is not self._tree:
            return self._name in code.co_freevars
        return any(
            ("GLOBAL" in one.name or "NAME" in one.name) and _accesses(one, self._name)
            for inner in (code, *_nested_code(code))
            if self._name in inner.co_names
            for one in Bytecode.from_code(inner)
            if isinstance(one, Instr)
        )

    def _is_eager(self, code: CodeType) -> bool:
        """Whether the code, and all code in it, has finished when the statement that makes it has."""
        return all(
            one.co_name in _COMPREHENSIONS
            or (one.co_name == "<genexpr>" and one.co_firstlineno not in self._lazy_lines)
            or not self._is_captured_by(one)
            for one in (code, *_nested_code(code))
        )

    def _code_with_del(self, block: list[ast.stmt], at: int) -> CodeType | None:
        deletion = ast.increment_lineno(ast.parse(f"del {self._name}"), _MARKED_LINE - 1).body[0]
        block.insert(at, deletion)
        try:
            module = compiled(self._tree, self._frame.file)
        except SyntaxError:
            return None
        finally:
            del block[at]
        wanted = self._frame.function, self._frame.first_line
        inner = (code for code in _nested_code(module) if (code.co_qualname, code.co_firstlineno) == wanted)
        return module if self._scope is self._tree else next(inner, None)

    def can_delete_at(self, block: list[ast.stmt], at: int) -> bool | None:
        """Returns None if the value can still be read, and otherwise `Release.can_delete`."""
        code = self._code_with_del(block, at)
        if not code or self._name in code.co_freevars:
            return None
        graph = _Graph(code)
        ways = [_accesses(one, self._name) for one in graph.instructions]
        for index, one in enumerate(graph.instructions):
            if isinstance(one.arg, CodeType) and self._is_captured_by(one.arg):
                if not self._is_eager(one.arg):
                    return None
                ways[index] = ["LOAD"]
        stores, reads, deletes = (
            {index for index, some in enumerate(ways) if way in some[: 2 if way == "STORE" else 1]}
            for way in ("STORE", "LOAD", "DELETE")
        )
        reads |= {index for index, some in enumerate(ways) if "LOAD" in some} - stores
        marked = {index for index in deletes if graph.instructions[index].lineno == _MARKED_LINE}
        later = graph.reached((index + 1 for index in marked), stores)
        if not marked or later & reads:
            return None
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
        unbound_from = [index + 1 for index in deletes] + [0] * (self._name not in code.co_varnames[:count])
        return not (later & deletes or graph.reached(unbound_from, stores) & marked)


def release_of(tree: ast.Module, frame: Place, name: str) -> Release | None:
    """Returns where a running frame could have let go of a variable, or None if that may not be safe."""
    scope = scope_of(tree, frame)
    if not scope or not (levels := _levels(scope, frame)):
        return None
    current = levels[0].block[levels[0].at]
    # A comprehension's own variable hides this one, and its instructions cannot be told apart.
    rebinding = (n.target for n in ast.walk(scope) if isinstance(n, ast.comprehension | ast.NamedExpr))
    if any(_mentions(target, name) for target in rebinding if scope is not tree or _is_at_top(tree, target)):
        return None
    if any(_blocks_of(current)) and _mentions(current, name):
        return None
    variable = _Variable(tree, scope, frame, name)
    for block, at, first_line in _points(levels, name):
        if (can_delete := variable.can_delete_at(block, at)) is not None:
            is_after = bool(at) and _mentions(block[at - 1], name)
            since = range(first_line, frame.end_line + 1)
            return Release(block[at - is_after], is_after, can_delete, since, _mentions(current, name))
    return None


def _is_at_top(tree: ast.Module, node: ast.expr) -> bool:
    definitions = (
        n for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    )
    return not any(one.lineno <= node.lineno <= (one.end_lineno or 0) for one in definitions)
