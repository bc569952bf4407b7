"""The rules of docs/architecture.md, checked against the source."""

import ast
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from support import ROOT

#: Lowest first. Each may import only itself and those before it.
LAYERS = [
    "bootstrap",
    "runtime.platform", "runtime._core", "runtime.system", "runtime.profile", "runtime.merge", "runtime.storage",
    "runtime.readout", "runtime.counting", "runtime.control", "runtime.processes",
    "project_file", "rewriting", "symbols", "analysis", "reports", "explain", "launch", "measure", "attach", "remote",
    "api", "api_without_core", "public", "integrations", "pytest_plugin", "cli", "autoload",
]  # fmt: skip
#: The only imports that go upward: a function that a public method imports when it is called.
LATE = {
    "_aprof.runtime.storage.file.encode",  # Profile.save
    "_aprof.symbols.naming.with_native_names",  # Profile.save
    "_aprof.runtime.storage.file.decode",  # Profile.from_bytes
    "_aprof.runtime.processes.recovery.load",  # Profile.load
    "_aprof.reports.summary.to_html",  # a notebook's display of a Profile
    "_aprof.cli.notebook.register",  # %load_ext
}

SOURCES = {
    ".".join(("_aprof", *path.relative_to(base).with_suffix("").parts)): ast.parse(path.read_text())
    for base, folder in ((ROOT / "instrument", ""), (ROOT, "runtime"))
    for path in (base / folder).rglob("*.py")
    if "alias" not in path.parts
}


def imports_of(name):
    """Every name that a module imports: at its top, in a function, or for the type checker."""
    tree = SOURCES[name]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            names = (f"{module}.{alias.name}" for alias in node.names)
            is_late = node not in tree.body and name in ("_aprof.runtime.profile.profile", "_aprof.public")
            yield from (found for found in names if not (is_late and found in LATE))


def module_of(imported):
    candidates = (
        imported,
        f"{imported}.__init__",
        (parent := imported.rpartition(".")[0]),
        f"{parent}.__init__",
    )
    return next((name for name in candidates if name in SOURCES), imported)


def layer_of(name):
    (layer,) = (layer for layer in LAYERS if f"{name}.".startswith(f"_aprof.{layer}."))
    return layer


def test_imports_go_one_way():
    edges = {
        (layer_of(name), layer_of(imported))
        for name in SOURCES.keys() - {"_aprof.__init__", "_aprof.runtime.__init__"}
        for imported in imports_of(name)
        if imported.startswith("_aprof.") and module_of(imported) != "_aprof.runtime.__init__"
    }
    assert {(user, used) for user, used in edges if LAYERS.index(used) > LAYERS.index(user)} == set()


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(map(module_of, imports_of(name))) for name in SOURCES}
    assert len(list(TopologicalSorter(graph).static_order())) > len(SOURCES)  # a circle raises, and is named


def test_each_late_import_exists():
    for name in LATE:
        module, _, function = name.rpartition(".")
        assert function in {node.name for node in SOURCES[module].body if isinstance(node, ast.FunctionDef)}


def test_the_analysis_draws_nothing():
    imported = {
        found for name in SOURCES if name.startswith("_aprof.analysis.") for found in imports_of(name)
    }
    assert [name for name in imported if name.startswith(("rich", "click", "_aprof.reports"))] == []


def test_runtime_imports_only_itself_and_the_standard_library():
    imported = {found for name in SOURCES if name.startswith("_aprof.runtime.") for found in imports_of(name)}
    outside = {name.partition(".")[0] for name in imported if not name.startswith("_aprof.runtime.")}
    assert "os" in outside
    assert outside <= sys.stdlib_module_names


def patches_of(name):
    """What a module assigns to in the modules that it imports, and which of the interpreter's hooks it uses."""
    nodes = list(ast.walk(SOURCES[name]))
    imported = {
        a.asname or a.name for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) for a in n.names
    }
    attributes = [
        node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    ]
    assigned = [ast.unparse(a) for a in attributes if isinstance(a.ctx, ast.Store) and a.value.id in imported]
    hooks = {"atexit"} & imported | {"register_at_fork", "meta_path"} & {a.attr for a in attributes}
    return {*assigned, *hooks}


def test_no_module_assigns_to_what_it_imports():
    """Layers are joined by arguments. Only `lifecycle` hooks exit and fork."""
    found = {name: patches for name in SOURCES if (patches := patches_of(name))}
    assert found.pop("_aprof.runtime.counting.lifecycle") >= {"atexit", "register_at_fork", "meta_path"}
    assert found.pop("_aprof.bootstrap.arrival") == {"atexit", "register_at_fork"}  # until that is loaded
    assert found == {"_aprof.rewriting.hook": {"meta_path"}}


def test_no_module_keeps_its_own_reference_to_a_function_that_programs_mock():
    """pyfakefs and freezegun would find it there, and replace it."""
    imported = {found for name in SOURCES for found in imports_of(name)}
    assert [name for name in imported if name.startswith(("os.", "time.", "select."))] == []
