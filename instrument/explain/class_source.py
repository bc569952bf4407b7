"""Reads from the source whether a class could have `__slots__`, and which."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .liveness import called_name

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__attrs_post_init__")
#: These decorators make fields of a class's annotations, and take `slots=True`.
_WITH_FIELDS = {"dataclass", "s", "attrs", "define", "frozen"}
_HARMLESS_DECORATORS = {"total_ordering", "final"}
_CUSTOM_ACCESS = {"__setattr__", "__getattr__", "__getattribute__"}
_NEEDING_DICT = {"vars", "setattr", "update_wrapper"}
_WEAK_CALLS = {
    "ref",
    "proxy",
    "finalize",
    "WeakMethod",
    "WeakSet",
    "WeakKeyDictionary",
    "WeakValueDictionary",
}


class Declaration(NamedTuple):
    node: ast.ClassDef
    #: All the attributes that its methods set, in order, and those that its constructor does.
    attributes: list[str]
    initial: set[str]
    #: The decorator that takes `slots=True`, as it is written, or "".
    decorator: str


def _find(node: ast.AST, names: list[str]) -> list[ast.AST]:
    found: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.ClassDef | _Function):
            found += _find(child, names) if isinstance(child, ast.stmt | ast.excepthandler) else ()
        elif child.name == names[0]:
            found += _find(child, names[1:]) if names[1:] else [child]
    return found


def _own_attributes(method: _Function) -> Iterator[ast.Attribute]:
    instance = next((one.arg for one in (*method.args.posonlyargs, *method.args.args)), None)
    is_of_class = any(
        getattr(one, "id", "") in ("classmethod", "staticmethod") for one in method.decorator_list
    )
    for node in () if is_of_class else ast.walk(method):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == instance:
            yield node


def _stored(method: _Function) -> list[str]:
    stores = (node for node in _own_attributes(method) if isinstance(node.ctx, ast.Store))
    return [node.attr for node in sorted(stores, key=lambda node: (node.lineno, node.col_offset))]


def _needs_dict(node: ast.ClassDef) -> bool:
    return any(
        getattr(one, "attr", "") == "__dict__"
        or (isinstance(one, ast.Attribute) and one.attr == "__class__" and isinstance(one.ctx, ast.Store))
        or (isinstance(one, ast.Call) and called_name(one) in _NEEDING_DICT | _WEAK_CALLS)
        or (isinstance(one, _Function) and one.name in _CUSTOM_ACCESS)
        for one in ast.walk(node)
    )


def declaration_of(tree: ast.Module, qualified_name: str) -> Declaration | None:
    """Returns None if the class cannot be found, or its own code needs a `__dict__`."""
    found = _find(tree, [part for part in qualified_name.split(".") if part != "<locals>"])
    if len(found) != 1 or not isinstance(node := found[0], ast.ClassDef) or _needs_dict(node):
        return None
    decorators = [ast.unparse(getattr(one, "func", one)) for one in node.decorator_list]
    if any(one.rpartition(".")[2] not in _WITH_FIELDS | _HARMLESS_DECORATORS for one in decorators):
        return None
    methods = [one for one in node.body if isinstance(one, _Function)]
    properties = {one.name for one in methods if one.decorator_list}
    attributes = list(
        dict.fromkeys(name for one in methods for name in _stored(one) if name not in properties)
    )
    if decorator := next((one for one in decorators if one.rpartition(".")[2] in _WITH_FIELDS), ""):
        annotated = (one for one in node.body if isinstance(one, ast.AnnAssign))
        fields = [
            ast.unparse(one.target) for one in annotated if "ClassVar" not in ast.unparse(one.annotation)
        ]
        # With slots=True the decorator makes a second class, which `super()` does not know of.
        has_super = any(getattr(one, "id", "") == "super" for one in ast.walk(node))
        return (
            None
            if has_super or set(attributes) - set(fields)
            else Declaration(node, fields, set(fields), decorator)
        )
    called = set(_CONSTRUCTORS)
    for _ in methods:
        called |= {use.attr for one in methods if one.name in called for use in _own_attributes(one)}
    return Declaration(
        node, attributes, {n for one in methods if one.name in called for n in _stored(one)}, ""
    )


def _receivers(tree: ast.Module, class_name: str, attributes: Collection[str]) -> re.Pattern[str]:
    """Returns a pattern for expressions that may be instances. Python has no way to be sure of that."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in attributes:
            names.add(ast.unparse(node.value).partition("[")[0])
        elif isinstance(node, ast.Assign) and re.search(rf"\b{class_name}\(", ast.unparse(node.value)):
            names.update(ast.unparse(target).partition("[")[0] for target in node.targets)
        elif isinstance(node, ast.Call) and called_name(node) in ("append", "add"):
            made = any(isinstance(one, ast.Call) and called_name(one) == class_name for one in node.args)
            names.update([ast.unparse(node.func).rpartition(".")[0]] if made else ())
    for loop in (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.comprehension)):
        if names & set(re.findall(r"[\w.]+", ast.unparse(loop.iter))):
            names.update(re.findall(r"\w+", ast.unparse(loop.target)))
    known = "|".join(map(re.escape, names - {"self", "cls", ""})) or "(?!)"
    return re.compile(rf"(?:{known})(?:\[.*\])?$|(?i:(?:.*[._])?{class_name}s?)(?:\[.*\])?$")


def is_used_as_open(tree: ast.Module, class_name: str, attributes: Collection[str]) -> bool:
    """Whether this file may give the class's instances other attributes, or use their `__dict__`."""
    suspects: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            is_new = isinstance(node.ctx, ast.Store) and node.attr not in attributes
            suspects += [node.value] * (is_new or node.attr == "__dict__")
        elif isinstance(node, ast.Call) and called_name(node) in _NEEDING_DICT | _WEAK_CALLS:
            suspects += node.args[:1]
        elif isinstance(node, ast.keyword | ast.Call) and "vars" in (
            getattr(one, "id", "") for one in getattr(node, "args", None) or [getattr(node, "value", None)]
        ):
            return True  # as in `json.dumps(orders, default=vars)` and `map(vars, orders)`
    receivers = suspects and _receivers(tree, class_name, attributes)
    return bool(receivers) and any(receivers.match(ast.unparse(one)) for one in suspects if receivers)
