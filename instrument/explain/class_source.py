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


def _has_heir_with_two_bases(tree: ast.Module, class_name: str) -> bool:
    """Slots cannot be combined with another base's slots, or with the fields of a built-in type."""
    heirs = {class_name}
    for node in sorted(
        (one for one in ast.walk(tree) if isinstance(one, ast.ClassDef)), key=lambda one: one.lineno
    ):
        if heirs & {ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in node.bases}:
            heirs.add(node.name)
            if node.bases[1:]:
                return True
    return False


def _pickles_without_slots(call: ast.Call) -> bool:
    """Whether it asks for one of pickle's first two protocols, which know nothing of slots."""
    given = (*call.args[1:], *(one.value for one in call.keywords if one.arg == "protocol"))
    return called_name(call) in ("dump", "dumps", "Pickler") and any(
        ast.unparse(one) in ("0", "1") for one in given
    )


def _passed_on(tree: ast.Module, suspects: list[ast.expr]) -> Iterator[ast.expr]:
    """Yields the arguments of calls to this file's functions that treat a parameter as open."""
    known, helpers = set(map(id, suspects)), set()
    for function in (node for node in ast.walk(tree) if isinstance(node, _Function)):
        names = {one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)} - {"self", "cls"}
        if any(id(one) in known and getattr(one, "id", "") in names for one in ast.walk(function)):
            helpers.add(function.name)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and called_name(node) in helpers:
            yield from (*node.args, *(one.value for one in node.keywords))


def is_used_as_open(tree: ast.Module, class_name: str, attributes: Collection[str]) -> bool:
    """Whether this file may give the class's instances other attributes, or need them without slots."""
    if _has_heir_with_two_bases(tree, class_name):
        return True
    suspects: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _pickles_without_slots(node):
            return True
        if isinstance(node, ast.Attribute):
            is_new = isinstance(node.ctx, ast.Store) and node.attr not in attributes
            suspects += [node.value] * (is_new or node.attr == "__dict__")
        elif isinstance(node, ast.Call) and called_name(node) in _NEEDING_DICT | _WEAK_CALLS:
            suspects += node.args[:1]
        elif isinstance(node, ast.keyword | ast.Call) and "vars" in (
            getattr(one, "id", "") for one in getattr(node, "args", None) or [getattr(node, "value", None)]
        ):
            return True  # as in `json.dumps(orders, default=vars)` and `map(vars, orders)`
    suspects += list(_passed_on(tree, suspects))
    receivers = suspects and _receivers(tree, class_name, attributes)
    return bool(receivers) and any(receivers.match(ast.unparse(one)) for one in suspects if receivers)
