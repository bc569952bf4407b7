"""Stops one thread of another process for a moment, with ptrace(2). No signal is sent, and none is lost."""

import contextlib
import ctypes
import os
import signal
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")

_PEEKDATA, _POKETEXT, _GETREGS, _SETREGS, _DETACH = 2, 4, 12, 13, 17
_SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 0x4206, 0x4207, 0x420A, 0x420B
_GETSIGINFO, _SECCOMP_GET_FILTER = 0x4202, 0x420C
_EVENT_STOP = 128
_WALL = 0x40000000
#: A thread that waits for a disk, or for the child of its vfork, stops only when that is over.
_STOP_SECONDS = 1.0
_MAX_FILTER_BYTES = 8 * 4096

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes, _ptrace.restype = (
    [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p],
    ctypes.c_long,
)


def _call(request: int, thread: int, address: int = 0, data: object = 0) -> int:
    if (result := _ptrace(request, thread, address, data)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def is_filtered() -> bool:
    """Whether seccomp keeps this process from calling ptrace at all. The kernel itself finds no thread 0."""
    try:
        _call(_PEEKDATA, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


class Registers(NamedTuple):
    """x86-64's `user_regs_struct`, as signed numbers."""

    r15: int
    r14: int
    r13: int
    r12: int
    rbp: int
    rbx: int
    r11: int
    r10: int
    r9: int
    r8: int
    rax: int
    rcx: int
    rdx: int
    rsi: int
    rdi: int
    #: The system call that the thread is in or has just ended, or -1.
    call: int
    rip: int
    cs: int
    rflags: int
    rsp: int
    #: The segment registers and their bases.
    rest: bytes


_REGISTERS = struct.Struct("20q56s")


class StoppedThread:
    def __init__(self, id: int) -> None:
        self.id = id
        cause = ctypes.create_string_buffer(struct.pack("3i", signal.SIGTRAP, 0, _EVENT_STOP << 8), 128)
        with contextlib.suppress(OSError):  # gVisor describes only a stop for a signal
            _call(_GETSIGINFO, id, 0, cause)
        number, _, code = struct.unpack_from("3i", cause)
        #: The signal that it was about to take, if any.
        self.signal: int = 0 if code >> 8 == _EVENT_STOP else number
        #: False if it stopped for another reason first: to take a signal, or because its process was stopped.
        self.is_interrupted = not self.signal and number == signal.SIGTRAP

    def registers(self) -> Registers:
        _call(_GETREGS, self.id, 0, buffer := ctypes.create_string_buffer(_REGISTERS.size))
        return Registers._make(_REGISTERS.unpack(buffer.raw))

    def set_registers(self, registers: Registers) -> None:
        _call(_SETREGS, self.id, 0, _REGISTERS.pack(*registers))

    def signal_mask(self) -> int:
        _call(_GETSIGMASK, self.id, 8, ctypes.byref(mask := ctypes.c_uint64()))
        return mask.value

    def set_signal_mask(self, mask: int) -> None:
        _call(_SETSIGMASK, self.id, 8, struct.pack("Q", mask))

    def write_code(self, address: int, code: bytes) -> None:
        """Writes whole words to memory that is read-only, which a kernel may forbid through /proc."""
        for index, (word,) in enumerate(struct.iter_unpack("Q", code)):
            _call(_POKETEXT, self.id, address + 8 * index, word)

    def seccomp_filters(self) -> list[bytes]:
        """Raises OSError unless this process has CAP_SYS_ADMIN, and no filter of its own."""
        filters: list[bytes] = []
        buffer = ctypes.create_string_buffer(_MAX_FILTER_BYTES)
        with contextlib.suppress(FileNotFoundError):  # past the last
            while length := _call(_SECCOMP_GET_FILTER, self.id, len(filters), buffer):
                filters.append(buffer.raw[: 8 * length])
        return filters


def _trace(thread: int, action: Callable[[StoppedThread], _T]) -> _T | None:
    _call(_SEIZE, thread)
    _call(_INTERRUPT, thread)
    began = time.monotonic()
    # Without WNOWAIT, a signal that the thread stopped for would be lost if this process were killed now.
    while not os.waitid(os.P_PID, thread, os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _WALL):
        if (waited := time.monotonic() - began) > _STOP_SECONDS:
            return None
        time.sleep(waited / 10)
    stopped = StoppedThread(thread)
    try:
        return action(stopped)
    finally:
        _call(_DETACH, thread, 0, stopped.signal)


def while_stopped(thread: int, action: Callable[[StoppedThread], _T]) -> _T | None:
    """Returns the action's result, or None if the thread did not stop in time. Raises OSError.

    A thread of this process is the tracer. When that ends, in whatever way, the kernel lets the other go.
    """
    with ThreadPoolExecutor(1) as tracer:
        return tracer.submit(_trace, thread, action).result()
