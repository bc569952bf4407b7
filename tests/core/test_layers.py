"""The folders of the C core include one way, and each header says what it is for."""

import re

import pytest
from support import ROOT

CORE = ROOT / "runtime" / "core"
#: Lowest first. "." is the top: the module, switching and wrappers.
LAYERS = ["base", "cpython", "attribution", "ledger", "native", "sources", "readout", "time", "heap", "."]
FILES = sorted(path.relative_to(CORE) for path in CORE.rglob("*.[ch]"))


def includes(file):
    return re.findall(r'^#\s*include\s+["<](.+)[">]', (CORE / file).read_text(), re.M)


def test_every_folder_is_a_layer():
    assert {str(file.parent) for file in FILES} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_itself_and_those_below(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    above = {str(file) for file in FILES if str(file.parent) not in allowed}
    for file in FILES:
        if str(file.parent) == layer:
            assert not above.intersection(includes(file)), file


def test_includes_are_written_from_the_top_of_the_core():
    """A relative one would get past the test above."""
    for file in FILES:
        for name in includes(file):
            assert ".." not in name, file
            assert str(file.parent) == "." or not (CORE / file.parent / name).exists(), file


def test_only_the_compatibility_headers_include_python_or_ask_its_version():
    pattern = re.compile(r'#include [<"](Python\.h|internal/)|\bPY_VERSION_HEX\b|\bPY3\d\d\b')
    assert [str(file) for file in FILES if pattern.search((CORE / file).read_text())] == [
        "cpython/compat.h",
        "cpython/compat_code.h",
        "cpython/compat_heap.h",
    ]


def test_each_header_opens_with_a_comment():
    assert [file for file in FILES if file.suffix == ".h" and (CORE / file).read_text()[:2] != "/*"] == []
