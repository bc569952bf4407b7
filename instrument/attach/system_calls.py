"""What stopping a thread does to the x86-64 system call that it is in, and how that is made good."""

import errno
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from ..runtime.platform.processes import contents_of
from .ptrace import Registers

_WRITE, _SENDTO, _RECVFROM, _FUTEX, _RESTART_SYSCALL = 1, 44, 45, 202, 219
#: The kernel's own results for a call that is to be made again. They differ in what a signal's handler does:
#: it may ask for that with SA_RESTART, it changes nothing, or it ends the call. The last resumes a timer.
_ERESTARTSYS, _ERESTARTNOINTR, _ERESTARTNOHAND, _ERESTART_RESTARTBLOCK = -512, -513, -514, -516
_SA_RESTART, _MSG_PEEK, _MSG_WAITALL = 0x10000000, 0x2, 0x100

#: A stop ends these with EINTR, as signal(7) lists. The first have a socket's timeout, or none: read, write,
#: readv, writev, connect, accept, sendto, recvfrom, sendmsg, recvmsg, semop and accept4.
_WITHOUT_DEADLINE = {0, 1, 19, 20, 42, 43, 44, 45, 46, 47, 65, 288}
#: These have a timeout, which is this argument: rt_sigtimedwait, io_getevents, semtimedop, epoll_pwait2 and
#: io_uring_enter by address, and epoll_wait and epoll_pwait in milliseconds.
_TIMEOUT_ADDRESS, _TIMEOUT_MS = {128: 2, 208: 4, 220: 3, 441: 3, 426: 4}, {232: 3, 281: 3}
#: A stop can end these with part of the data: writev, sendfile, sendmsg, splice, recvmmsg and sendmmsg.
_TRANSFERS = {20, 40, 46, 275, 299, 307}


class Call(NamedTuple):
    number: int
    arguments: Sequence[int]

    @classmethod
    def in_(cls, registers: Registers) -> "Call":
        r = registers
        return cls(r.call, (r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9))

    @property
    def has_deadline(self) -> bool:
        """Whether it has a timeout that making the call again would begin anew."""
        if self.number in _TIMEOUT_MS:
            return not self.arguments[_TIMEOUT_MS[self.number]] & 1 << 31
        return self.number in _TIMEOUT_ADDRESS and self.arguments[_TIMEOUT_ADDRESS[self.number]] != 0

    @property
    def awaits_mutex(self) -> bool:
        """Whether it may wait for one of malloc's locks while holding another.

        A mutex waits with FUTEX_WAIT for a word that is 2, or in musl negative. Conditions and semaphores,
        and so Python's locks, wait in other ways.
        """
        return self.number == _FUTEX and self.arguments[1] & 0x7F == 0 and self.arguments[2] % 2**32 > 1


class Disturbance(IntEnum):
    """What stopping a thread would mean, from the best case to the worst."""

    NONE = 0
    #: The thread is running, and may turn out to be where it cannot start another.
    UNKNOWN = 1
    #: Its call returns early, as after Ctrl-Z and `fg`. Python and libuv then call again, for the time left.
    EARLY_RETURN = 2


def disturbance(pid: int, thread: int) -> Disturbance:
    """Tells from /proc, without stopping the thread."""
    words = contents_of(f"/proc/{pid}/task/{thread}/syscall").split()
    if len(words) < 7:
        return Disturbance.UNKNOWN
    call = Call(int(words[0]), [int(word, 16) for word in words[1:7]])
    if call.has_deadline or call.number in _TRANSFERS:
        return Disturbance.EARLY_RETURN
    return Disturbance.UNKNOWN if call.awaits_mutex else Disturbance.NONE


def with_wait_restored(registers: Registers) -> Registers:
    """Has a call that the stop ended with EINTR be made again, where that changes no deadline."""
    call = Call.in_(registers)
    is_wait = call.number in {*_WITHOUT_DEADLINE, *_TIMEOUT_ADDRESS, *_TIMEOUT_MS} and not call.has_deadline
    return registers._replace(rax=_ERESTARTNOHAND) if is_wait and registers.rax == -errno.EINTR else registers


def unfinished_call(registers: Registers) -> int:
    """Returns the number of a call that was to transfer all of a buffer and has done a part, or else 0."""
    is_whole = registers.call == _RECVFROM and registers.r10 & (_MSG_WAITALL | _MSG_PEEK) == _MSG_WAITALL
    is_whole |= registers.call == _WRITE or (registers.call == _SENDTO and not registers.r8)
    return registers.call if is_whole and 0 < registers.rax < registers.rdx else 0


def is_waiting(registers: Registers) -> bool:
    """Whether the thread was waiting for the outside world, which nothing inside malloc or fork does."""
    interrupted = (_ERESTARTSYS, _ERESTARTNOHAND, _ERESTART_RESTARTBLOCK, -errno.EINTR)
    is_cut_short = registers.rax in interrupted or unfinished_call(registers) or registers.call in _TRANSFERS
    return registers.call >= 0 and bool(is_cut_short) and not Call.in_(registers).awaits_mutex


class Resumption(NamedTuple):
    """How a thread goes on after the stub, in the terms of the stub's request."""

    registers: Registers
    is_restarting: bool = False
    #: A signal whose handler has this flag does not interrupt the call.
    restarting_flag: int = 0


def resumption(registers: Registers) -> Resumption:
    """Does what the kernel would have done on letting the thread go: steps back to make its call again."""
    result = registers.rax if registers.call >= 0 else 0
    if result not in (_ERESTARTSYS, _ERESTARTNOINTR, _ERESTARTNOHAND, _ERESTART_RESTARTBLOCK):
        return Resumption(registers)
    number = _RESTART_SYSCALL if result == _ERESTART_RESTARTBLOCK else registers.call
    again = registers._replace(rax=number, rip=registers.rip - 2)
    return Resumption(again, result != _ERESTARTNOINTR, _SA_RESTART if result == _ERESTARTSYS else 0)
