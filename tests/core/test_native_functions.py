"""Native memory names the function that asked for it. The library's calls are known, so the answers are too."""

import ctypes
import json
import os
import shutil
import subprocess
import sysconfig
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from support import need_tool, report_text, slow

from _aprof.analysis.view import View
from _aprof.reports.html import documents

pytestmark = pytest.mark.core


def tool(name, *arguments, cwd):
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(
        [need_tool(name), *arguments], check=True, cwd=cwd, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callers")
    flags = (
        "-shared",
        "-fPIC",
        "-O2",
        "-fomit-frame-pointer",
        "-fno-builtin",
        "-pthread",
        "-Wl,--build-id,-z,now",
    )
    source = Path(__file__).parent / "native/callers.cpp", "-I" + sysconfig.get_path("include")
    tool("c++", *flags, *source, "-o", "callers.so", cwd=folder)
    tool("c++", *flags, *source, "-DNAME=from_west", "-Wl,--build-id=0x1234", "-o", "renamed.so", cwd=folder)
    return folder


@pytest.fixture
def profile_of(project, libraries):
    """`GIL_HELD` and `GIL_RELEASED` are the library. Its folder's name has a space."""
    shutil.copytree(libraries, project.path, dirs_exist_ok=True)
    prelude = """
        import ctypes, os, threading, time
        PATH = os.path.abspath("callers.so")
        """
    loading = "GIL_HELD, GIL_RELEASED = ctypes.PyDLL(PATH), ctypes.CDLL(PATH)\n"

    def profile_of(source, *options, loads=True):
        return project.profile(textwrap.dedent(prelude) + loading * loads + textwrap.dedent(source), *options)

    return profile_of


def counts(profile, library="callers"):
    """The blocks of each stack, innermost first, with only the library's own frames."""
    found = Counter()
    for row in profile.rows:
        if row.library == library:
            found[" ".join(place.function for place in row.callees if place.module == library)] += row.count
    return found


LEFT, RIGHT = (f"checked_malloc make_node pass_on {side} both_sides" for side in ("from_left", "from_right"))


@pytest.mark.parametrize("library", ["GIL_HELD", "GIL_RELEASED"])
def test_stacks_that_differ_in_one_frame_have_exact_counts(profile_of, library):
    assert counts(profile_of(f"{library}.both_sides(30_000, 700)")) == {LEFT: 30_000, RIGHT: 700}


def test_a_frame_of_any_size_keeps_the_total_and_its_callers(profile_of):
    found = counts(profile_of("GIL_RELEASED.with_any_room(5000)"))
    assert found.total() == 5000
    assert found.keys() - {""} == {"checked_malloc make_node with_room with_any_room"}


@pytest.mark.skipif(hasattr(ctypes.CDLL(None), "__tsan_init"), reason="its shadow memory outweighs each line")
def test_the_report_the_tree_and_the_exports_name_the_function_past_its_wrappers(profile_of, project):
    profile = profile_of("GIL_HELD.fill_cart(1_000_000)\nGIL_RELEASED.in_thread(50_000)")
    text = report_text(profile)
    assert "~100% in shop::Cart::fill from fill_cart" in text
    assert "~100% in make_node from pass_on" in text
    tree = report_text(profile, section="tree")
    assert "~8,000,024 fill_cart callers" in tree
    assert "operator new" not in tree
    stacks = project.report("--format", "collapsed", "--by", "function", "--all-frames")
    assert "fill_cart (callers);shop::Cart::fill (callers)" in stacks
    assert not any(name in stacks for name in ("_PyObject", "_PyEval", "on_malloc"))
    assert "shop::Cart::fill" in documents.of_profile(profile, View())["functions"]["name"]
    (project.path / "callers.so").unlink()  # the names are in the profile
    rows = json.loads(project.report("--format", "json"))["rows"]
    largest = next(row for row in rows if row["kind"] != "resident")  # a sanitizer's memory is estimated
    assert "shop::Cart::fill" in [place["function"] for place in largest["callees"]]


def test_a_stripped_function_is_an_offset_until_its_debug_file_is_there(profile_of, project):
    symbols = tool("nm", "--demangle", "callers.so", cwd=project.path).stdout.splitlines()
    offsets = {line[19:].partition("(")[0]: int(line[:16], 16) for line in symbols if line[17] == "t"}
    tool("objcopy", "--only-keep-debug", "callers.so", "callers.debug", cwd=project.path)
    tool("objcopy", "--strip-all", "--add-gnu-debuglink=callers.debug", "callers.so", cwd=project.path)
    assert counts(profile_of("GIL_HELD.both_sides(10, 0)")) == {LEFT: 10}
    shutil.copy(project.path / "renamed.so", project.path / "callers.debug")  # of another build
    stripped = " ".join(f"callers+{offsets[name]:#x}" for name in LEFT.split()[:-1])
    assert counts(profile_of("GIL_HELD.both_sides(10, 0)")) == {f"{stripped} both_sides": 10}


def test_a_library_that_was_replaced_lends_no_names(profile_of):
    (stack,) = counts(profile_of("GIL_HELD.both_sides(10, 0)\nos.replace('renamed.so', PATH)"))
    assert [name.partition("+0x")[0] for name in stack.split()] == ["callers"] * 5


def test_a_library_at_the_address_of_an_unloaded_one_has_its_own_names(profile_of):
    source = """
        import _ctypes
        for name in ["callers", "renamed"] * 3:
            library = ctypes.PyDLL(os.path.abspath(f"{name}.so"))
            library.both_sides(10, 0)
            _ctypes.dlclose(library._handle)
        """
    profile = profile_of(source, loads=False)
    assert counts(profile) == {LEFT: 30}
    assert counts(profile, "renamed") == {LEFT.replace("left", "west"): 30}


def test_unwinding_while_other_threads_load_libraries_and_fork(profile_of):
    """Frames of changing size keep the threads unwinding. A child that got the linker's lock would hang."""
    source = """
        import _ctypes, warnings
        warnings.simplefilter("ignore")
        def load(): _ctypes.dlclose(ctypes.CDLL(os.path.abspath("renamed.so"))._handle)
        def allocate():
            for _ in range(300): GIL_RELEASED.with_any_room(100)
            forks_are_done.wait()  # in a child, ThreadSanitizer would call a finished thread leaked
        forks_are_done = threading.Event()
        threads = [threading.Thread(target=allocate, daemon=True) for _ in range(2)]
        for thread in threads: thread.start()
        for _ in range(10):
            load()
            if not (child := os.fork()):
                load()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        forks_are_done.set()
        for thread in threads: thread.join()
        """
    assert counts(profile_of(source)).total() == 60_000


def test_a_killed_run_has_its_functions(profile_of, project):
    project.write(
        "app.py",
        "import ctypes, os\nctypes.PyDLL(os.path.abspath('callers.so')).both_sides(9, 0)\nos.kill(os.getpid(), 9)",
    )
    project.aprof("--enable", "-o", "out.aprof", "app.py", status=-9)
    assert "from_left" in project.report("--tree", "--top", "0")


@slow
@pytest.mark.heavy
def test_a_lost_reference_names_the_function_that_made_the_object(profile_of):
    source = """
        end = time.process_time() + 2
        while time.process_time() < end:
            GIL_HELD.lose_label()
            sum(range(5000))
        """
    text = report_text(profile_of(source, "--leaks"), section="leaks")
    assert "~100% in make_label from lose_label" in text
