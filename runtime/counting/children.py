"""Recognizes the Python processes that the program starts, from the calls that start them."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import dropwhile, groupby
from shlex import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

from ..platform import executables
from ..platform.executables import first_executable
from ..system import debug

if TYPE_CHECKING:
    from .lifecycle import Arguments

FORKS = ("fork", "forkpty")
SPAWNS = ("fork_exec", "posix_spawn", "posix_spawnp", "system")
EXECS = ("execv", "execve")

#: The position of the environment among each function's arguments.
_ENVIRONMENT = {"fork_exec": 5, "posix_spawn": 2, "posix_spawnp": 2, "execve": 2}
_PYTHON = r"(python|pypy)[\d.]*[a-z]?"
_SHELLS = ("sh", "bash", "dash", "zsh")
#: What ends a simple command in a shell's script.
_SEPARATORS = ";&|()`\n"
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
        """Names the program, without its arguments or the code of `-c`, which can hold secrets."""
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
    """The state of `multiprocessing`. No call shows a fork server's children, or an earlier pool's."""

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
        # A worker's counter goes back to its first value, which is no sign of a child.
        return self.has_children or self.now().counter not in (self.counter, Multiprocessing().counter)


def pid_in(result: Any) -> int:
    """Returns the child's PID from the result of one of FORKS or SPAWNS. `forkpty` gives a pair."""
    return int(result[0] if type(result) is tuple else result)


def is_python_script(path: str) -> bool:
    """Whether a file names Python in its first line, or in its second, as pip writes it for a long path."""
    with debug.swallow(OSError), open(path, "rb") as stream:
        line, following = (os.fsdecode(stream.readline(1024)) for _ in range(2))
        line += following if following.startswith("'''exec'") else ""
        return line.startswith("#!") and bool(re.search(rf"""[/ ']{_PYTHON}([\s"']|$)""", line))
    return False


def _which(name: str, environment: dict[str, str], directory: str = "") -> str | None:
    """Returns the file that a process with this environment and working directory would run.

    `shutil.which` cannot serve: this runs inside the program's own calls, where `shutil` or the `os` that it
    uses may be mocked. An environment without PATH gets this process's, in place of the shell's default.
    """
    folders = [""] if os.sep in name else os.get_exec_path(environment if "PATH" in environment else None)
    return first_executable(os.path.join(directory, folder, name) for folder in folders)


def _shell_words(script: str) -> list[str]:
    lexer = shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_SEPARATORS)
    # shlex would take the `#` of `$#` or of a URL for a comment, and drop the rest of the line.
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    try:
        words += lexer
    except ValueError:  # a lone quote, as in a comment. The token has the text after it
        words += _shell_words(lexer.token)
    return words


def _is_separator(word: str) -> bool:
    return bool(word) and not word.strip(_SEPARATORS)


def _python_command(
    path: str | None, words: Sequence[str], environment: dict[str, str], directory: str
) -> Command | None:
    """Returns the Python command that running `path` comes to, through shells and programs such as `env`."""
    if path is None or not words:
        return None
    name = os.path.basename(path)
    if re.fullmatch(_PYTHON, name) or is_python_script(path):
        return Command(tuple(words))
    inner: Iterable[Iterable[str]] = ()
    if name in _SHELLS and "-c" in words[:-1]:
        groups = groupby(_shell_words(words[words.index("-c") + 1]), _is_separator)
        inner = (group for is_separator, group in groups if not is_separator)
    elif re.fullmatch(_PREFIX, name):
        inner = [words[1:]]
    for command in inner:
        rest = list(dropwhile(re.compile(_PREFIX).fullmatch, command))
        file = _which(rest[0], environment, directory) if rest else None
        if found := _python_command(file, rest, environment, directory):
            return found
    return None


def _directory(function: str, arguments: "Arguments") -> str:
    """Returns the working directory that a call gives its child, or "" for this process's."""
    return os.fsdecode(arguments[4] or "") if function == "fork_exec" else ""


def _environment(function: str, arguments: "Arguments") -> dict[str, str] | None:
    """Returns the environment that a call gives its child, or None if the child inherits this process's."""
    index = _ENVIRONMENT.get(function, len(arguments))
    if index >= len(arguments) or (given := arguments[index]) is None:
        return None
    pairs = (entry.split(b"=", 1) for entry in given) if function == "fork_exec" else given.items()
    return {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}


def _executable(function: str, arguments: "Arguments") -> str | None:
    """Returns the file that a call of one of SPAWNS or EXECS will run, or None if there is none."""
    if function == "system":
        return executables.SHELL
    if function == "fork_exec":  # `subprocess` has listed the places to try
        directory = _directory(function, arguments)
        return first_executable(os.path.join(directory, os.fsdecode(path)) for path in arguments[1])
    given = arguments[0]
    path = executables.path_of_descriptor(given) if type(given) is int else os.fsdecode(given)
    return _which(path, {}) if function == "posix_spawnp" else first_executable([path])


def can_exec(function: str, arguments: "Arguments") -> bool:
    """Returns False if a call of one of EXECS is bound to fail."""
    path = _executable(function, arguments)
    return path is not None and executables.has_runnable_format(path)


def python_command(function: str, arguments: "Arguments") -> Command | None:
    """Returns what a call of one of SPAWNS or EXECS will run, if that is a Python program."""
    given = ["sh", "-c", arguments[0]] if function == "system" else arguments[function != "fork_exec"]
    words = list(map(os.fsdecode, given)) if type(given) in (list, tuple) else []
    surroundings = _environment(function, arguments) or {}, _directory(function, arguments)
    command = _python_command(_executable(function, arguments), words, *surroundings)
    return command if command and command.runs_program else None


def python_command_of(pid: int) -> Command | None:
    """Returns a running process's command line, if it is a Python program."""
    with debug.swallow(OSError):
        file, words = executables.command_line_of(pid)
        if re.fullmatch(_PYTHON, os.path.basename(file)) and Command(words).runs_program:
            return Command(words)
    return None


def with_variable(function: str, arguments: "Arguments", name: str, value: str) -> "Arguments":
    """Returns a call's arguments with one more variable, unless the child inherits the environment."""
    if (given := _environment(function, arguments)) is None:
        return arguments
    index, environment = _ENVIRONMENT[function], given | {name: value}
    entries = [os.fsencode("=".join(pair)) for pair in environment.items()]
    return (*arguments[:index], entries if function == "fork_exec" else environment, *arguments[index + 1 :])
