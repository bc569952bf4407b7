"""Recognizes the Python processes that the program starts, from the calls that start them."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .lifecycle import Arguments

FORKS = ("fork", "forkpty")
SPAWNS = ("fork_exec", "posix_spawn", "posix_spawnp", "system")
EXECS = ("execv", "execve")

#: Where each function takes its environment.
_ENVIRONMENT = {"fork_exec": 5, "posix_spawn": 2, "posix_spawnp": 2, "execve": 2}
_PYTHON = r"(python|pypy)[\d.]*[a-z]?"
_SHELLS = ("sh", "bash", "dash", "zsh")
#: Programs that run the rest of their command line, and the words that can come before that.
_PREFIX = r"env|exec|nice|nohup|setsid|stdbuf|sudo|taskset|time|timeout|-.*|\w+=.*|[\d.,]+[smh]?"
_WORKERS = ("multiprocessing.spawn import", "multiprocessing.forkserver import", "loky.backend.popen_loky")
_NO_PROGRAM = ("--version", "-V", "-VV", "--help", "-h")


class Command(NamedTuple):
    """The command line of a Python process."""

    words: tuple[str, ...]

    @property
    def is_worker(self) -> bool:
        """Started by multiprocessing or joblib, to run part of the same program."""
        return any(sign in word for word in self.words for sign in _WORKERS)

    @property
    def is_fork_server(self) -> bool:
        return any("multiprocessing.forkserver import" in word for word in self.words)

    @property
    def runs_program(self) -> bool:
        """False for what only looks after semaphores, or prints Python's version."""
        is_tracker = any("resource_tracker import main" in word for word in self.words)
        return not is_tracker and not any(word in _NO_PROGRAM for word in self.words[1:2])

    def __str__(self) -> str:
        """Without the arguments or code, which can hold secrets."""
        if self.is_worker:
            return "a worker"
        shown = [os.path.basename(word) for word in self.words[:1]]
        rest = iter(self.words[1:] if shown and re.fullmatch(_PYTHON, shown[0]) else ())
        for word in rest:
            # Letters can be joined, as in `-uc`. The first that takes a value has the rest of the word.
            option = re.fullmatch(r"-[^-cmWX]*([cmWX])(.*)", word, re.DOTALL)
            value = option and (option[2] or next(rest, ""))
            if option and option[1] in "cm":
                shown.append("-c" if option[1] == "c" else f"-m {value}")
                break
            if word == "-" or not word.startswith("-"):
                shown.append(os.path.basename(word))
                break
        return " ".join(shown)


class Multiprocessing(NamedTuple):
    """That module's state, since no call shows a fork server's children, or those of an earlier pool."""

    has_children: bool = False
    #: Changes with each `Process` that is made.
    counter: str = "count(1)"

    @classmethod
    def now(cls) -> "Multiprocessing":
        names = getattr(sys.modules.get("multiprocessing.process"), "__dict__", {})
        if "_children" not in names:
            return cls()
        own = (child._popen for child in list(names["_children"]) if child._parent_pid == os.getpid())
        is_alive = (getattr(child, "returncode", 0) is None for child in own)
        return cls(any(is_alive), repr(names["_process_counter"]))

    def has_had_children_since(self) -> bool:
        """A worker's counter starts afresh, which is no sign of a child."""
        return self.has_children or self.now().counter not in (self.counter, Multiprocessing().counter)


def pid_in(result: Any) -> int:
    """From what a function in FORKS or SPAWNS returned. `forkpty` gives a pair."""
    return int(result[0] if type(result) is tuple else result)


def _on_path(name: str) -> list[str]:
    return [name] if os.sep in name else [os.path.join(entry, name) for entry in os.get_exec_path()]


def first_executable(paths: Iterable[str]) -> str | None:
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def is_python_script(path: str) -> bool:
    """Whether it names Python in its first line, or in its second, as pip has it for a long path."""
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        line, following = (os.fsdecode(stream.readline(1024)) for _ in range(2))
        line += following if following.startswith("'''exec'") else ""
        return line.startswith("#!") and bool(re.search(rf"""[/ ']{_PYTHON}([\s"']|$)""", line))
    return False


def _is_python(path: str) -> bool:
    return bool(re.fullmatch(_PYTHON, os.path.basename(path))) or is_python_script(path)


def _commands_in(script: str) -> Iterator[list[str]]:
    """The simple commands of a shell's script, roughly."""
    words: list[str] = []
    for word in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s;&|()`])+|[;&|()`\n]""", script + ";"):
        if word in ";&|()`\n":
            yield words
            words = []
        else:
            words.append(re.sub("[\"']", "", word))


def _python_command(path: str | None, words: Sequence[str], directory: str) -> Command | None:
    if path is None or not words:
        return None
    if _is_python(path):
        return Command(tuple(words))
    name = os.path.basename(path)
    inner: Iterable[Sequence[str]] = ()
    if name in _SHELLS and "-c" in words[:-1]:
        inner = _commands_in(words[words.index("-c") + 1])
    elif re.fullmatch(_PREFIX, name):
        inner = [words[1:]]
    for command in inner:
        while command and re.fullmatch(_PREFIX, command[0]):
            command = command[1:]
        paths = (os.path.join(directory, path) for word in command[:1] for path in _on_path(word))
        if found := _python_command(first_executable(paths), command, directory):
            return found
    return None


def executable_of(function: str, arguments: "Arguments") -> str | None:
    """The file that a call of one of SPAWNS or EXECS will run. None if the call is bound to fail."""
    if function == "system":
        return "/bin/sh"
    if function == "fork_exec":
        directory = os.fsdecode(arguments[4] or "")
        return first_executable(os.path.join(directory, os.fsdecode(path)) for path in arguments[1])
    if type(arguments[0]) is int:
        return first_executable([os.path.realpath(f"/proc/self/fd/{arguments[0]}")])
    path = os.fsdecode(arguments[0])
    return first_executable(_on_path(path) if function == "posix_spawnp" else [path])


def can_exec(function: str, arguments: "Arguments") -> bool:
    """False if a call of one of EXECS is bound to fail, since the kernel has no way to run the file."""
    if not (path := executable_of(function, arguments)):
        return False
    try:
        with open(path, "rb") as stream:
            opening = stream.readline(256)
    except OSError:  # a program need not be readable
        return True
    if opening.startswith(b"#!"):
        return bool(first_executable(map(os.fsdecode, re.findall(rb"[^ \t\n\0]+", opening[2:])[:1])))
    with contextlib.suppress(OSError):
        if set(os.listdir("/proc/sys/fs/binfmt_misc")) - {"register", "status"}:  # further formats
            return True
    return opening.startswith(b"\x7fELF")


def python_command(function: str, arguments: "Arguments") -> Command | None:
    """What a call of one of SPAWNS or EXECS will run, if that is a Python program."""
    given = ["sh", "-c", arguments[0]] if function == "system" else arguments[function != "fork_exec"]
    words = list(map(os.fsdecode, given)) if type(given) in (list, tuple) else []
    directory = os.fsdecode(arguments[4] or "") if function == "fork_exec" else ""
    command = _python_command(executable_of(function, arguments), words, directory)
    return command if command and command.runs_program else None


def python_command_of(pid: int) -> Command | None:
    """What a running process is, if that is a Python program."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as stream:
        command = Command(tuple(os.fsdecode(stream.read()).rstrip("\0").split("\0")))
        if re.fullmatch(_PYTHON, os.path.basename(os.readlink(f"/proc/{pid}/exe"))) and command.runs_program:
            return command
    return None


def with_variable(function: str, arguments: "Arguments", name: str, value: str) -> "Arguments":
    """The same call with one more environment variable, unless the child inherits the environment."""
    index = _ENVIRONMENT.get(function, len(arguments))
    given: Any = arguments[index] if index < len(arguments) else None
    if given is None:
        return arguments
    if function == "fork_exec":
        start = os.fsencode(f"{name}=")
        added: Any = [*(entry for entry in given if not entry.startswith(start)), start + os.fsencode(value)]
    else:
        added = {**{key: text for key, text in given.items() if os.fsdecode(key) != name}, name: value}
    return (*arguments[:index], added, *arguments[index + 1 :])
