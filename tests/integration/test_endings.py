"""However a program ends, its objects die when they would in plain Python."""

import pytest
from support import count

PROGRAM = """
import atexit, signal, sys
class Noisy(list):
    def __del__(self, write=sys.stdout.write): write(f"{{self[0]}} freed\\n")
class Stop(KeyboardInterrupt): pass
def serve():
    kept = Noisy(["local", *(bytearray(100) for _ in range(50))])
    {ending}
def handler():
    last = getattr(sys, "last_traceback", None)
    print("exit handler", sys.excepthook is sys.__excepthook__, last and last.tb_next.tb_frame.f_code.co_name)
everywhere = Noisy(["global"])
atexit.register(handler)
serve()
"""


@pytest.mark.parametrize(
    ("ending", "how"),
    [
        ("signal.raise_signal(signal.SIGINT)", ("app.py",)),
        ("signal.raise_signal(signal.SIGINT)", ("-m", "app")),
        ("raise Stop", ("app.py",)),
        ("raise ValueError", ("app.py",)),
        ("sys.exit(3)", ("app.py",)),
        ("sys.exit('why')", ("-m", "app")),
    ],
)
def test_order_and_lifetimes_are_plain_pythons(project, ending, how):
    project.write("app.py", PROGRAM.format(ending=ending))
    plain = project.python(*how, status=None)
    profiled = project.aprof("--enable", "-o", "out.aprof", *how, status=plain.returncode)
    assert profiled.stdout == plain.stdout
    outlives_handlers = not plain.stdout.startswith("local freed")
    assert count(project.load(), "bytearray", "live_count") == 50 * outlives_handlers


#: Each file is left open with text in its buffer, so the text is there only if Python's shutdown frees the file.
UNCLOSED = """
import builtins, functools, gc, json, os, sys, time
def unclosed(name):
    file = open(name + ".txt", "w")
    file.write("all there")
    return file
def kept_by(name, function):
    patched = functools.partial(function)
    patched.file = unclosed(name)
    return patched
for stream in ("stdin", "stdout", "stderr"):
    getattr(sys, stream).file = unclosed(stream)
for module, name in [(builtins, "print"), (sys, "excepthook"), (os, "stat"), (time, "time"), (gc, "collect"), (json, "dumps")]:
    setattr(module, name, kept_by(name, getattr(module, name)))
if sys.argv[1:]:
    import instrument
    instrument.aprof_start()
    rows = [[] for _ in range(9)]
    instrument.aprof_show()
"""


@pytest.mark.parametrize(
    "words",
    [
        "app.py",
        "app.py --with-api",
        "-m instrument --enable app.py",
        "-m instrument sample app.py",
    ],
)
def test_files_that_are_left_open_are_written_at_shutdown(project, words):
    project.write("app.py", UNCLOSED)
    project.python(*words.split())
    assert [file.read_text() for file in project.path.glob("*.txt")] == ["all there"] * 9
