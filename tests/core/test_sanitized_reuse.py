"""Under AddressSanitizer, freed blocks are still reused, and are poisoned while they wait."""

import ctypes
import os
import textwrap

import pytest

pytestmark = [
    pytest.mark.core,
    pytest.mark.skipif(
        not hasattr(ctypes.CDLL(None), "__asan_address_is_poisoned")
        or os.environ.get("PYTHONMALLOC") != "malloc",
        reason="needs AddressSanitizer and PYTHONMALLOC=malloc",
    ),
    pytest.mark.parametrize("size", [400, 3000]),  # a size class, and the one large block
]

PRELUDE = """
import ctypes, instrument
pointer = ctypes.c_void_p
malloc = ctypes.PYFUNCTYPE(pointer, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
free = ctypes.PYFUNCTYPE(None, pointer)(("PyMem_Free", ctypes.pythonapi))
is_poisoned = ctypes.PYFUNCTYPE(ctypes.c_int, pointer)(("__asan_address_is_poisoned", ctypes.CDLL(None)))
"""


def test_a_freed_block_is_poisoned_until_it_is_reused(project, size):
    """The sanitizer keeps freed memory in quarantine, so only the core can give an address out again."""
    source = f"""
        def cycle():
            block = malloc({size})
            free(block)
            waiting = is_poisoned(block), is_poisoned(block + {size} - 1)
            again = malloc({size})
            return again == block, waiting, (is_poisoned(again), is_poisoned(again + {size} - 1))
        assert cycle() == (False, (1, 1), (0, 0))
        instrument.aprof_start()
        assert cycle() == (True, (1, 1), (0, 0))
        """
    project.check(PRELUDE + textwrap.dedent(source))


def test_writing_to_a_waiting_block_is_reported(project, size):
    source = f"instrument.aprof_start(); block = malloc({size}); free(block); ctypes.memset(block, 0, 8)"
    project.write("app.py", PRELUDE + source)
    assert "use-after-poison" in project.aprof("-o", os.devnull, "app.py", status=1).stderr
