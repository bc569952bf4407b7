"""The C core's files include each other one way, and only its platform folders use the operating system."""

import ctypes
import ctypes.util
import graphlib
import re

import pytest
from support import ROOT

CORE = ROOT / "runtime" / "core"
#: Lowest first. "." is the top: the files that make the module.
LAYERS = [
    "platform",
    "base",
    "cpython",
    "attribution",
    "ledger",
    "native",
    "hooks",
    "readout",
    "time",
    "heap",
    "waste",
    ".",
]
#: The only folders that may use the operating system. Each implements headers of the folder above it.
PLATFORM_FOLDERS = {"platform/linux", "native/linux"}

FILES = sorted(path.relative_to(CORE) for path in CORE.rglob("*.[ch]"))
PORTABLE_FILES = [file for file in FILES if str(file.parent) not in PLATFORM_FOLDERS]

#: What the core may use of ISO C, which every platform has.
STANDARD_HEADERS = {"errno.h", "stdbool.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h"}
STANDARD_FUNCTIONS = re.compile(
    r"abort|calloc|free|llabs|qsort|strtol|(f|sn)printf|mem(chr|cmp|cpy|move|set)|str(r?chr|n?cmp|cpy|c?spn|len|str)"
)
#: The headers of CPython and of the compiler.
TOOL_HEADERS = re.compile(r"(Python|opcode|structmember)\.h|internal/.*|sanitizer/.*")


def source(file):
    return re.sub(r"/\*.*?\*/", "", (CORE / file).read_text(), flags=re.S)


def includes(file):
    return re.findall(r'^#\s*include\s+["<](.+)[">]', source(file), re.M)


def layer_of(file):
    return file.parts[0] if file.parent.parts else "."


def test_every_folder_is_a_layer_or_a_platform():
    assert {str(file.parent) for file in FILES} == {*LAYERS, *PLATFORM_FOLDERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_itself_and_those_below(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    above = {str(file) for file in FILES if layer_of(file) not in allowed}
    for file in FILES:
        if layer_of(file) == layer:
            assert not above.intersection(includes(file)), file


def test_no_files_include_each_other_in_a_circle():
    """x.c and x.h count as one file, and so do linux/x.c and the x.h above it."""

    def unit(name):
        return name.replace("/linux/", "/")[: -len(".c")]

    order = graphlib.TopologicalSorter()
    for file in map(str, FILES):
        order.add(
            unit(file), *{unit(name) for name in includes(file) if (CORE / name).exists()} - {unit(file)}
        )
    order.prepare()  # raises CycleError, which lists the circle


def test_includes_are_written_from_the_top_of_the_core():
    """A relative one would get past the tests above."""
    for file in FILES:
        for name in includes(file):
            assert ".." not in name, file
            assert str(file.parent) == "." or not (CORE / file.parent / name).exists(), file


def test_portable_files_include_no_system_header():
    allowed = STANDARD_HEADERS | set(map(str, PORTABLE_FILES))
    found = {(str(file), name) for file in PORTABLE_FILES for name in includes(file)}
    assert {
        (file, name) for file, name in found if name not in allowed and not TOOL_HEADERS.fullmatch(name)
    } == set()


def test_portable_files_call_no_system_function():
    """Python.h includes unistd.h and pthread.h, so such a call would compile without any include."""
    libc = ctypes.CDLL(ctypes.util.find_library("c"))
    found = set()
    for file in PORTABLE_FILES:
        text = source(file)
        defined = set(re.findall(r"^(\w+)\(", text, re.M))
        for name in set(re.findall(r"(?<![\w.>])(\w+)\(", text)) - defined:
            if hasattr(libc, name) and not STANDARD_FUNCTIONS.fullmatch(name):
                found.add((str(file), name))
    assert found == set()


def test_portable_files_do_not_ask_which_platform_this_is():
    pattern = re.compile(r'\b(__(linux|GLIBC|APPLE|x86_64|aarch64)__|_WIN32|_GNU_SOURCE)\b|"/(proc|dev)/')
    assert [str(file) for file in PORTABLE_FILES if pattern.search(source(file))] == ["platform/compiler.h"]


def test_only_the_compatibility_headers_include_python_or_ask_its_version():
    pattern = re.compile(r'#include [<"](Python\.h|internal/)|\bPY_VERSION_HEX\b|\bPY3\d\d\b')
    assert [str(file) for file in FILES if pattern.search(source(file))] == [
        "cpython/compat.h",
        "cpython/compat_code.h",
        "cpython/compat_heap.h",
    ]


def test_each_header_opens_with_a_comment():
    assert [file for file in FILES if file.suffix == ".h" and (CORE / file).read_text()[:2] != "/*"] == []
