"""Runs a process's seccomp filters on the calls that aprof would make in it. One may kill it for those."""

import operator
import struct
from collections.abc import Callable, Iterable

_X86_64 = 0xC000003E
_THREAD_FLAGS, _CLONE_FILES = 0x3D0F00, 0x400
#: By name: the number, and those of the first arguments that filters commonly look at.
_CALLS = (
    ("mmap", 9, 0, 0, 3, 0x100022), ("mmap", 9, 0, 0, 5, 0x812), ("mprotect", 10, 0, 0, 3), ("munmap", 11),
    ("madvise", 28), ("mremap", 25), ("mincore", 27), ("memfd_create", 319),
    ("clone", 56, _THREAD_FLAGS), ("clone3", 435), ("clone", 56, _CLONE_FILES), ("wait4", 61), ("exit", 60),
    ("futex", 202), ("set_robust_list", 273), ("rseq", 334), ("gettid", 186), ("getpid", 39),
    ("rt_sigprocmask", 14), ("rt_sigaction", 13), ("rt_sigpending", 127), ("restart_syscall", 219),
    ("poll", 7), ("clock_nanosleep", 230), ("getrusage", 98), ("getrandom", 318), ("uname", 63),
    ("openat", 257), ("read", 0), ("pread64", 17), ("write", 1), ("close", 3), ("newfstatat", 262),
    ("getdents64", 217), ("fcntl", 72), ("pipe2", 293), ("getuid", 102), ("geteuid", 107),
    ("socket", 41, 1, 0x80001), ("bind", 49), ("listen", 50), ("accept4", 288), ("connect", 42),
    ("getsockopt", 55), ("getsockname", 51), ("sendto", 44), ("recvfrom", 45), ("getppid", 110),
)  # fmt: skip
#: SECCOMP_RET_KILL_THREAD, TRAP and KILL_PROCESS. Under the other actions a call at worst fails.
_FATAL = (0, 0x0003, 0x8000)

_Operation = Callable[[int, int], int]
_ARITHMETIC: dict[int, _Operation] = {
    0x00: operator.add, 0x10: operator.sub, 0x20: operator.mul, 0x30: lambda a, b: a // b if b else 0,
    0x40: operator.or_, 0x50: operator.and_, 0x60: lambda a, b: a << b % 32, 0x70: lambda a, b: a >> b % 32,
    0x80: lambda a, b: -a, 0xA0: operator.xor,
}  # fmt: skip
_COMPARISONS: dict[int, _Operation] = {
    0x10: operator.eq,
    0x20: operator.gt,
    0x30: operator.ge,
    0x40: operator.and_,
}


def _result(program: list[tuple[int, int, int, int]], data: bytes) -> int:
    """Runs classic BPF, of which the kernel has checked that it only jumps forward and ends in a return."""
    a = x = at = 0
    cells = [0] * 16
    while True:
        code, if_true, if_false, k = program[at]
        if code == 0x15:  # nearly all compare with a constant, and a thread is held while this runs
            at += 1 + (if_true if a == k else if_false)
            continue
        at, operand = at + 1, x if code & 0x08 else k
        match code & 0x07:
            case 0 | 1 as into_x:
                # A load: of a constant, from the data, from a cell, or of the data's length.
                mode = code & 0xE0
                loaded = (
                    struct.unpack_from("I", data, k)[0] if mode == 0x20 else cells[k] if mode == 0x60 else k
                )
                loaded = len(data) if mode == 0x80 else loaded
                a, x = (a, loaded) if into_x else (loaded, x)
            case 2 | 3 as store:
                cells[k] = a if store == 2 else x
            case 4:
                a = _ARITHMETIC[code & 0xF0](a, operand) % 2**32
            case 5:
                at += k if code == 5 else if_true if _COMPARISONS[code & 0xF0](a, operand) else if_false
            case 6:
                return a if code & 0x10 else k
            case _:
                a = x = x if code & 0x80 else a


def fatal_calls(filters: Iterable[bytes]) -> list[str]:
    """Returns the names of the calls for which one of the filters would kill the process, or signal it."""
    found: dict[str, None] = {}
    for program in (list(struct.iter_unpack("HBBI", code)) for code in filters):
        for name, number, *arguments in _CALLS:
            data = struct.pack("IIQ6Q", number, _X86_64, 0, *arguments, *[0] * (6 - len(arguments)))
            if _result(program, data) >> 16 in _FATAL:
                found[name] = None
    return list(found)
