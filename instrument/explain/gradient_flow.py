"""Finds the statements that keep tensors, and whether what they keep can still be back-propagated.

It follows values from name to name through all of the program's source, in no order of time. Attributes and
functions go by their names alone. So it errs towards finding that a graph is needed.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .liveness import called_name

#: A key is a global's `name`, a local's `function(): name`, an attribute's `.name`, a result's `function()`
#: or a call's arguments, `function(): *`. These three stand for what is back-propagated, what is handed to
#: code that is out of sight, and what comes from a library.
_BACKWARD, _UNSEEN, _LIBRARY = "<backward>", "<unseen>", "<library>"
#: These packages back-propagate only in the calls that `_takes_gradients` knows.
_KNOWN_PACKAGES = {"torch", "torchvision", "numpy", "matplotlib", "tqdm", *sys.stdlib_module_names}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
#: These calls and attributes give something that has no graph.
_WITHOUT_GRAPH = {
    *("detach", "item", "tolist", "numpy", "size", "numel", "dim", "argmax", "argmin", "eq"),
    *("float", "int", "bool", "len", "str", "repr", "format", "range", "print"),
    *(".data", ".shape", ".ndim", ".dtype", ".device", ".grad"),
}
_ADDING_ONE = {"append", "appendleft", "add", "insert", "setdefault", "put", "put_nowait"}
_ADDING_SEVERAL = {"extend", "extendleft", "update"}
#: These calls only gather or combine their arguments.
_COMBINING = {
    *("append", "extend", "list", "tuple", "zip", "enumerate", "sum", "min", "max", "round"),
    *("cat", "concat", "stack", "vstack", "hstack", "tensor", "mean", "save"),
}
_DIFFERENTIATING = {"grad", "vjp", "adapt", "minimize"}


class Keeper(NamedTuple):
    """A statement that stores a value where earlier ones may stay."""

    key: str
    file: str
    function: _Function | None
    statement: ast.stmt
    value: ast.expr
    #: How many containers lie between the key and the value.
    depth: int
    #: Whether the new value is made from the one before, as in `total += loss`.
    accumulates: bool


def _subscripted(node: ast.expr) -> tuple[ast.expr, int]:
    """Takes `a[b][c]` or `a.setdefault(b, [])` apart, into `a` and the number of steps."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr not in ("setdefault", "get"):
            return node, 0
        inner = node.func.value
    elif isinstance(node, ast.Subscript):
        inner = node.value
    else:
        return node, 0
    container, depth = _subscripted(inner)
    return container, depth + 1


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yields all that is in a scope, and not in one within it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _Function | ast.Lambda | _Comprehension):
            waiting += ast.iter_child_nodes(node)


def _parameters(function: _Function | ast.Lambda) -> list[str]:
    return [one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)]


def _takes_gradients(call: ast.Call) -> bool:
    name = called_name(call)
    is_optimizers = name == "step" and "opt" in ast.unparse(call.func).lower()
    return "backward" in name or name in _DIFFERENTIATING or is_optimizers


def _name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")


class Flows:
    """Which keys may get their values from which, in all the files of a program."""

    def __init__(self, trees: Mapping[str, ast.Module]) -> None:
        self._flows = defaultdict[str, set[str]](set)
        self._keepers: list[Keeper] = []
        #: Pairs of keys, of which the second may be given the very object that the first has.
        self._aliases: list[tuple[str, str]] = []
        #: The functions of each name, and whether each is a method.
        self._functions = defaultdict[str, list[tuple[_Function, bool]]](list)
        #: The parameters of the functions that may be called under another name.
        self._callback_parameters: set[str] = set()
        #: For each call of what the program does not define: the sources of the callee, and of the arguments.
        self._other_calls: list[tuple[set[str], set[str]]] = []
        nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        self._note_imports(nodes)
        self._note_definitions(nodes)
        stored = {f".{n.attr}" for n in nodes if isinstance(n, ast.Attribute) and type(n.ctx) is ast.Store}
        stored |= {f".{_name(node.target)}" for node in nodes if isinstance(node, ast.AnnAssign)}
        self._without_graph = _WITHOUT_GRAPH - stored - self._functions.keys()
        for file, tree in trees.items():
            self._file = file
            self._read(tree, {}, None, None)
        self._link_aliases()
        self._link_other_calls()
        #: Those whose values are never back-propagated.
        self.keepers = [one for one in self._keepers if not self.is_needed(one.key)]

    def derived_from(self, key: str) -> set[str]:
        """Returns the key, and all whose values may be made from its."""
        found, waiting = {key}, [key]
        while waiting:
            waiting += (new := self._flows[waiting.pop()] - found)
            found |= new
        return found

    def is_needed(self, key: str) -> bool:
        return not self.derived_from(key).isdisjoint((_BACKWARD, _UNSEEN))

    def _link(self, first: str, second: str) -> None:
        """Notes that two keys name one thing."""
        self._flows[first].add(second)
        self._flows[second].add(first)

    def _note_imports(self, nodes: list[ast.AST]) -> None:
        imported = set()
        for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
            for one in node.names:
                imported.add(name := one.asname or one.name.partition(".")[0])
                self._link(name, one.name)
                if (getattr(node, "module", None) or one.name).partition(".")[0] not in _KNOWN_PACKAGES:
                    self._flows[_LIBRARY].add(name)
        for attribute in (node for node in nodes if isinstance(node, ast.Attribute)):
            base = attribute.value
            while isinstance(base, ast.Attribute):
                base = base.value
            if _name(base) in imported:  # it may be another module's global
                self._link(attribute.attr, f".{attribute.attr}")

    def _note_definitions(self, nodes: list[ast.AST]) -> None:
        classes = {id(one): node for node in nodes if isinstance(node, ast.ClassDef) for one in node.body}
        callees = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        called = {called_name(node) for node in nodes if isinstance(node, ast.Call)}
        loaded = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
        passed = {_name(node) for node in loaded if id(node) not in callees}
        passed |= {node.name for node in nodes if isinstance(node, ast.alias) and node.asname}
        if "backward" in passed:
            self._callback_parameters.add(_BACKWARD)
        for node in nodes:
            if isinstance(node, ast.ClassDef):  # its fields may be filled by an `__init__` that is generated
                fields = (_name(one.target) for one in node.body if isinstance(one, ast.AnnAssign))
                self._flows[f"{node.name}(): *"].update(f".{field}" for field in fields)
            if not isinstance(node, _Function):
                continue
            owner, decorators = classes.get(id(node)), " ".join(map(ast.unparse, node.decorator_list))
            name = owner.name if owner and node.name == "__init__" else node.name
            self._functions[name].append((node, bool(owner) and "staticmethod" not in decorators))
            may_be_hook = name not in called and (decorators or (owner and owner.bases))
            if "property" in decorators:
                self._flows[f"{node.name}()"].add(f".{node.name}")
            elif may_be_hook or name in passed or name == "forward" or name.startswith("__"):
                # There is no telling who gets the result. A framework may back-propagate it.
                self._flows[f"{name}()"].add(_UNSEEN)
                self._callback_parameters |= {
                    f"{node.name}(): {one}" for one in _parameters(node)[bool(owner) :]
                }

    def _link_other_calls(self) -> None:
        """A library may back-propagate its arguments, and any call may lead to a callback that does."""
        from_library = self.derived_from(_LIBRARY)
        any_may = any(_BACKWARD in self.derived_from(key) for key in self._callback_parameters)
        for callee, arguments in self._other_calls:
            for key in arguments if any_may or callee & from_library else ():
                self._flows[key].add(_UNSEEN)

    def _link_aliases(self) -> None:
        """What is added to a container is there under its other names too."""
        filled = {one.key for one in self._keepers if one.depth}
        while new := {(a, b) for a, b in self._aliases if b in filled and a not in self._flows[b]}:
            for first, second in new:
                self._flows[second].add(first)
                filled.add(first)

    def _key(self, node: ast.expr, names: Mapping[str, str]) -> str:
        if isinstance(node, ast.Attribute):
            return f".{node.attr}"
        return names.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _within(self, node: _Comprehension, names: Mapping[str, str]) -> dict[str, str]:
        targets = (one for part in node.generators for one in ast.walk(part.target))
        return {**names, **{one.id: f"{id(node)}: {one.id}" for one in targets if isinstance(one, ast.Name)}}

    def _sources(self, node: ast.AST | None, names: Mapping[str, str]) -> set[str]:
        """Returns the keys whose graphs the value of an expression may have."""
        keys: set[str] = set()
        parts: Iterable[ast.AST] = ast.iter_child_nodes(node) if node else ()
        if isinstance(node, ast.Compare | ast.JoinedStr):
            return keys
        if isinstance(node, ast.Name | ast.Attribute):
            if (key := self._key(node, names)).startswith(".") and key in self._without_graph:
                return keys
            keys = {key}
        elif isinstance(node, ast.Call):
            name, receiver = called_name(node), getattr(node.func, "value", None)
            if name in self._without_graph and not (receiver and name == "float"):
                return keys
            keys = {f"{name}()"}
            if name == "getattr":
                keys |= {f".{one.value!s}" for one in node.args if isinstance(one, ast.Constant)}
            parts = [receiver or node.func, *node.args, *node.keywords]
        elif isinstance(node, ast.Subscript):
            parts = [node.value]
        elif isinstance(node, _Comprehension):
            names = self._within(node, names)
            parts = [node.value if isinstance(node, ast.DictComp) else node.elt]
        return keys.union(*(self._sources(part, names) for part in parts))

    def _flow(self, value: ast.expr | None, key: str, names: Mapping[str, str]) -> None:
        for source in self._sources(value, names) if key else ():
            self._flows[source].add(key)
        if value and key and (source := self._key(_subscripted(value)[0], names)):
            self._aliases.append((source, key))

    def _assign(self, target: ast.expr, value: ast.expr | None, names: Mapping[str, str]) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            values = getattr(value, "elts", ())
            is_pairwise = len(values) == len(target.elts) and ast.Starred not in map(type, values)
            for at, one in enumerate(target.elts):
                self._assign(one, values[at] if is_pairwise else value, names)
        elif isinstance(target, ast.Starred):
            self._assign(target.value, value, names)
        else:
            self._flow(value, self._key(_subscripted(target)[0], names), names)

    def _call(self, call: ast.Call, names: Mapping[str, str]) -> None:
        name, receiver = called_name(call), getattr(call.func, "value", None)
        arguments = [*call.args, *(one.value for one in call.keywords)]
        if _takes_gradients(call):
            for one in (receiver, *arguments):
                self._flow(one, _BACKWARD, names)
        if receiver and (name in _ADDING_ONE | _ADDING_SEVERAL or name.endswith("_")):
            for one in arguments:
                self._assign(receiver, one, names)
        given_keys = set[str]().union(*(self._sources(one, names) for one in arguments))
        for key in given_keys:
            self._flows[key].add(f"{name}(): *")
        if not (name in self._functions or name in self._without_graph or name in _COMBINING):
            self._other_calls.append((self._sources(receiver or call.func, names), given_keys))
        for function, is_method in self._functions.get(name, ()):
            parameters = _parameters(function)
            ordered = [one.arg for one in (*function.args.posonlyargs, *function.args.args)][is_method:]
            is_plain = len(call.args) <= len(ordered) and ast.Starred not in map(type, call.args)
            given = [
                (one, ordered[at : at + 1] if is_plain else parameters) for at, one in enumerate(call.args)
            ]
            given += [
                (one.value, [one.arg] if one.arg in parameters else parameters) for one in call.keywords
            ]
            for value, receivers in given:
                for parameter in receivers:
                    self._flow(value, f"{function.name}(): {parameter}", names)

    def _read(
        self, node: ast.AST, names: Mapping[str, str], function: _Function | None, loop: ast.AST | None
    ) -> None:
        """Takes the keys of the local variables, and the function and the loop that the node is in."""
        if isinstance(node, _Function):
            own = list(_own_nodes(node))
            stored = {one.id for one in own if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
            outer = {name for one in own if isinstance(one, ast.Global | ast.Nonlocal) for name in one.names}
            names = {**names, **{n: f"{node.name}(): {n}" for n in {*stored, *_parameters(node)} - outer}}
            function, loop = node, None
        elif isinstance(node, ast.Lambda):
            names = {**names, **{name: f"{id(node)}: {name}" for name in _parameters(node)}}
            self._callback_parameters |= {names[name] for name in _parameters(node)}
        elif isinstance(node, ast.arguments):
            for default in (*node.defaults, *node.kw_defaults):
                self._flow(default, _UNSEEN, {})
        elif isinstance(node, ast.Match):
            self._flow(node.subject, _UNSEEN, names)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            self._assign(node.optional_vars, node.context_expr, names)
        elif isinstance(node, ast.Attribute) and node.attr == "backward":
            self._flow(node.value, _BACKWARD, names)
        elif isinstance(node, _Comprehension):
            names = self._within(node, names)
        elif isinstance(node, ast.Call):
            self._call(node, names)
        elif isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) and function:
            self._flow(node.value, f"{function.name}()", names)
        elif isinstance(node, ast.For | ast.AsyncFor | ast.comprehension):
            self._assign(node.target, node.iter, names)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._assign(target, node.value, names)
        if isinstance(node, ast.stmt):
            for key, value, depth, accumulates in self._kept_by(node, names, function, loop):
                if key and self._sources(value, names):
                    self._keepers.append(Keeper(key, self._file, function, node, value, depth, accumulates))
        loop = node if isinstance(node, ast.For | ast.AsyncFor | ast.While) else loop
        for child in ast.iter_child_nodes(node):
            self._read(child, names, function, loop)

    def _kept_by(
        self, node: ast.stmt, names: Mapping[str, str], function: _Function | None, loop: ast.AST | None
    ) -> Iterator[tuple[str, ast.expr, int, bool]]:
        """Yields the `key`, `value`, `depth` and `accumulates` of a statement that is a keeper."""
        value = getattr(node, "value", None)
        is_several = False
        if (
            isinstance(node, ast.Expr)
            and isinstance(value, ast.Call)
            and isinstance(value.func, ast.Attribute)
        ):
            name = value.func.attr
            is_several = name in _ADDING_SEVERAL
            if not value.args or not (is_several or name in _ADDING_ONE):
                return
            (container, depth), value = _subscripted(value.func.value), value.args[-1]
            key, depth = self._key(container, names), depth + (not is_several)
        elif isinstance(node, ast.Return) and function and isinstance(value, _Comprehension):
            key, depth = f"{function.name}()", 0
        elif value and isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            container, depth = _subscripted(target)
            key = self._key(container, names)
            is_several = isinstance(node, ast.AugAssign) and isinstance(value, ast.List)
            if not is_several and not isinstance(value, _Comprehension):
                is_update = isinstance(node, ast.AugAssign) or key in self._sources(value, names)
                outlives_call = function and not key.startswith(f"{function.name}(): ")
                accumulates = is_update and bool(
                    outlives_call or (loop and not self._resets(loop, key, names))
                )
                if accumulates or depth or key.startswith("."):
                    yield key, value, depth, accumulates
                return
        else:
            return
        if isinstance(value, _Comprehension):
            yield key, value.value if isinstance(value, ast.DictComp) else value.elt, depth + 1, False
        elif is_several and isinstance(value, ast.List) and len(value.elts) == 1:
            yield key, value.elts[0], depth + 1, False
        else:
            yield key, value, depth, False

    def _resets(self, loop: ast.AST, key: str, names: Mapping[str, str]) -> bool:
        """Whether each round of the loop gives the variable a value that owes nothing to the last."""
        body: list[ast.stmt] = getattr(loop, "body", [])
        body = body + [one for block in body if isinstance(block, ast.With) for one in block.body]
        assignments = [(one.targets, one.value) for one in body if isinstance(one, ast.Assign)]
        assignments += [([loop.target], loop.iter)] if isinstance(loop, ast.For | ast.AsyncFor) else []
        return any(
            self._key(name, names) == key and key not in self._sources(value, names)
            for targets, value in assignments
            for target in targets
            for name in getattr(target, "elts", [target])
        )
