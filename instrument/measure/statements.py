"""Turns a statement or a call into a function that can be called again and again, as `timeit` does."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import CodeType
from typing import Any

from ..rewriting import cache


def _updated_names(tree: ast.Module) -> set[str]:
    """Returns the names that are both read and assigned, as in `total += 1`."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    targets = (node.target for node in ast.walk(tree) if isinstance(node, ast.AugAssign))
    read |= {target.id for target in targets if isinstance(target, ast.Name)}
    return read & {node.id for node in names if not isinstance(node.ctx, ast.Load)}


def as_function(
    tree: ast.Module, names: dict[str, Any], compile_tree: Callable[[ast.Module], CodeType]
) -> Callable[[], object]:
    """Returns a function that runs the statement, with `names` as its globals.

    What the statement assigns is local, and so is freed after each call, unless it updates one of `names`.
    """
    compile_tree(tree)  # which refuses `return` and `yield`, as a function would not
    wrapper = ast.parse("def statement(): pass")
    (definition,) = wrapper.body
    assert isinstance(definition, ast.FunctionDef)
    shared = sorted(_updated_names(tree) & names.keys())
    body = [ast.Global(shared), *tree.body] if shared else [*tree.body]
    if body and isinstance(last := body[-1], ast.Expr):  # so that a coroutine can be told from a result
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    definition.body = body or definition.body
    defined: dict[str, Callable[[], object]] = {}
    exec(cache.with_probes(compile_tree(ast.fix_missing_locations(wrapper))), names, defined)
    return defined["statement"]


def compiler_for(name: str) -> Callable[[ast.Module], CodeType]:
    return partial(compile, filename=name, mode="exec", dont_inherit=True)


def as_call(
    function: Callable[..., object], arguments: Sequence[object], keywords: Mapping[str, object]
) -> Callable[[], object]:
    """Returns a function that makes the call. It names each argument, since `*` and `**` would allocate."""
    values = function, *arguments, *keywords.values()
    names = {f"_{number}": value for number, value in enumerate(values)}
    called, *given = (ast.Name(name, ast.Load()) for name in names)
    named = map(ast.keyword, keywords, given[len(arguments) :])
    tree = ast.Module([ast.Expr(ast.Call(called, [*given[: len(arguments)]], list(named)))], [])
    names["__name__"] = "__main__"
    return as_function(ast.fix_missing_locations(tree), names, compiler_for("<call>"))
