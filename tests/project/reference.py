"""Writes the manual's two reference pages, from the command line's help and the API's docstrings.

python tests/project/reference.py [FOLDER]
"""

import ast
import importlib
import inspect
import pkgutil
import re
import sys
from collections import Counter
from pathlib import Path

import aprof
import aprof.integrations
from _aprof.bootstrap.isolation import load

MADE = "<!-- Made by tests/project/reference.py. Edit the source, and run that. -->"
#: Private members, and those that are there for aprof's own reports.
FOR_REPORTS = "_", "with_notes", "origins", "places", "html_table", "is_native"


def options_of(command):
    """Each listed option, as (its flags, its help)."""
    context = command.context_class(command, help_option_names=[])
    records = (one.get_help_record(context) for one in command.params if one.param_type_name == "option")
    return [(flags, text.partition("  [")[0]) for flags, text in filter(None, records)]


def table(options):
    rows = ("| `{}` | {} |".format(*(cell.replace("|", "\\|") for cell in option)) for option in options)
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def commands_page():
    group = load("cli.main").aprof
    commands = {"aprof": group} | {
        f"aprof {name}": group.get_command(None, name) for name in group.list_commands(None)
    }
    uses = Counter(option for command in commands.values() for option in options_of(command))
    common = {}
    # The first use of an option has all its values, of which a command may offer fewer.
    for (flags, text), number in uses.items():
        if number > 2:
            common.setdefault(flags.partition(" [")[0], (flags, text))
    narrowed = "--by ", "--sort "
    parts = [
        "# Commands",
        MADE,
        "Most commands also take [common options](#common-options). `aprof COMMAND --help` lists those that it takes.",
    ]
    for name, command in commands.items():
        usage = " ".join([name, *command.collect_usage_pieces(command.context_class(command))])
        own = [
            option
            for option in options_of(command)
            if option not in common.values() and not option[0].startswith(narrowed)
        ]
        parts += [
            f"## `{usage.replace(' [OPTIONS]', '')}`",
            inspect.cleandoc(command.help),
            *([table(own)] if own else []),
        ]
    return "\n\n".join([*parts, "## Common options", table(common.values())]) + "\n"


def signature(name, value):
    """Without annotations, whose text differs between Pythons."""
    found = inspect.signature(value)
    public = (one for one in found.parameters.values() if one.name not in ("self", "profile", "cls"))
    plain = [one.replace(annotation=inspect.Parameter.empty) for one in public]
    return f"`{name}{found.replace(parameters=plain, return_annotation=inspect.Signature.empty)}`"


def own_docstring(value):
    text = (
        inspect.cleandoc(vars(value).get("__doc__") or "")
        if isinstance(value, type)
        else inspect.getdoc(value)
    )
    return re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", (text or "").replace("Args:\n", ""))


def members(kind):
    """A line for each public method and property that has a docstring."""
    for name in vars(kind):
        member = getattr(kind, name, None)
        is_shown = isinstance(member, property) or inspect.isroutine(member)
        if is_shown and member.__doc__ and not name.startswith(FOR_REPORTS):
            title = f"`{name}`" if isinstance(member, property) else signature(name, member)
            yield f"- {title}: {' '.join(member.__doc__.split())}"


def entry(name, value):
    fields = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", ())
    is_called = not fields and (inspect.isroutine(value) or "__init__" in vars(value)) and name != "Run"
    parts = [f"### {signature(name, value) if is_called else f'`{name}`'}", own_docstring(value)]
    if fields and name not in ("Row", "Place", "Holder"):
        parts.append("Fields: " + ", ".join(f"`{field}`" for field in fields) + ".")
    assert own_docstring(value), f"{name} needs a docstring"
    return "\n\n".join(filter(None, [*parts, "\n".join(members(value)) if isinstance(value, type) else ""]))


def integration_entries(module):
    """From the source, so that the page can be made without each integration's library."""
    source = Path(importlib.import_module("_aprof").__file__).parent / "integrations" / f"{module}.py"
    alias = ast.parse((Path(aprof.integrations.__path__[0]) / f"{module}.py").read_text())
    exported = [one.name for node in alias.body if isinstance(node, ast.ImportFrom) for one in node.names]
    for node in ast.parse(source.read_text()).body:
        if getattr(node, "name", None) in exported:
            function = next((one for one in node.body if getattr(one, "name", "") == "__init__"), node)
            arguments = getattr(function, "args", None)
            for argument in ast.walk(arguments) if arguments else ():
                argument.annotation = None
            call = f"({ast.unparse(arguments).removeprefix('self, ')})" if arguments else ""
            if text := ast.get_docstring(node):
                yield f"### `{module}.{node.name}{call}`\n\n{text}"


def api_page():
    values = {name: getattr(aprof, name) for name in aprof.__all__}
    classes = {name: value for name, value in values.items() if isinstance(value, type) and name[0].isupper()}
    modules = sorted(module.name for module in pkgutil.iter_modules(aprof.integrations.__path__))
    parts = [
        "# Python API",
        MADE,
        "[Formats](formats.md#rows) lists the fields of `Row`, `Place` and `Holder`.",
        "## Functions",
    ]
    parts += [entry(name, value) for name, value in values.items() if name not in classes]
    parts += ["## Classes", *(entry(name, classes[name]) for name in sorted(classes))]
    parts += [
        "## In `aprof.integrations`",
        *(text for module in modules for text in integration_entries(module)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs"
    (folder / "commands.md").write_text(commands_page())
    (folder / "api.md").write_text(api_page())
