"""The rules of docs/architecture.md, checked against the source."""

import ast
import sys
from importlib.util import resolve_name

import pytest
from support import ROOT

#: Lowest first. Each may import only itself and those before it.
LAYERS = [
    "unmocked", "shadowing", "isolation",
    "runtime.cpython", "runtime.descriptors", "runtime.errors", "runtime.files", "runtime.marker", "runtime.processes", "runtime.memory_limits", "runtime.builds", "runtime._core",
    "runtime.optional_core", "runtime.model", "runtime.counting", "runtime.control",
    "project_file", "bytecode_readers", "rewriting", "reports", "exports", "output", "launch", "deploy",
    "api", "api_without_core", "public", "integrations", "cli", "autoload",
]  # fmt: skip
#: `%load_ext` needs a public function that reaches the command line's options.
UPWARD = {("public", "cli")}

SOURCES = {
    ".".join(("_aprof", *path.relative_to(base).with_suffix("").parts)): ast.parse(path.read_text())
    for base, folder in ((ROOT / "instrument", ""), (ROOT, "runtime"))
    for path in (base / folder).rglob("*.py")
    if "alias" not in path.parts
}


def imports_of(name):
    for node in ast.walk(SOURCES[name]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(name):
    (layer,) = (layer for layer in LAYERS if f"{name}.".startswith(f"_aprof.{layer}."))
    return layer


def test_imports_go_one_way():
    edges = {
        (layer_of(name), layer_of(imported))
        for name in SOURCES.keys() - {"_aprof.__init__", "_aprof.runtime.__init__"}
        for imported in imports_of(name)
        if imported.startswith("_aprof.")
    }
    assert {(user, used) for user, used in edges if LAYERS.index(used) > LAYERS.index(user)} == UPWARD


def test_runtime_imports_only_itself_and_the_standard_library():
    imported = {found for name in SOURCES if name.startswith("_aprof.runtime.") for found in imports_of(name)}
    outside = {name.partition(".")[0] for name in imported if not name.startswith("_aprof.runtime.")}
    assert "os" in outside
    assert outside <= sys.stdlib_module_names


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_no_module_assigns_to_what_it_imports(name):
    """Layers are joined by arguments. Only `lifecycle` changes the standard library, or hooks exit and fork."""
    nodes = list(ast.walk(SOURCES[name]))
    imported = {
        a.asname or a.name for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) for a in n.names
    }
    attributes = [
        node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    ]
    assigned = [ast.unparse(a) for a in attributes if isinstance(a.ctx, ast.Store) and a.value.id in imported]
    hooks = {"atexit"} & imported | {"register_at_fork", "meta_path"} & {a.attr for a in attributes}
    if name == "_aprof.runtime.counting.lifecycle":
        assert hooks == {"atexit", "register_at_fork", "meta_path"}
    else:
        assert (assigned, hooks - {"meta_path"} if name.endswith(".hook") else hooks) == ([], set())


def test_no_module_keeps_its_own_reference_to_a_function_that_programs_mock():
    """pyfakefs and freezegun would find it there, and replace it."""
    imported = {found for name in SOURCES for found in imports_of(name)}
    assert [name for name in imported if name.startswith(("os.", "time.", "select."))] == []
