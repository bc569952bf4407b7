"""Sends one thread of a process through the stub, which starts a thread there. See attach_stub.c."""

import os
import re
import struct
from functools import partial

from ..bootstrap import arrival
from ..runtime.platform.processes import generations
from . import mailbox, obstacles, ptrace, seccomp, system_calls
from .mailbox import STUB, Mailbox
from .memory import Library, Mapping, Memory, unused_address
from .obstacles import CannotAttach, status_of
from .ptrace import Registers, StoppedThread
from .system_calls import Disturbance

_C_LIBRARY = r"(libc|libpthread|ld)[.-].*"
_NEVER_UNLOADED = r"python|libm[.-]|.*\.cpython-"
#: Profilers that put hooks of their own around malloc, and the unwinder that those and allocators call.
_AROUND_MALLOC = r".*(/runtime/(cores/\d+/)?_core\.|aprof-core|memray|ddtrace|/libgcc_s|/libunwind).*"
#: glibc uses signals 32 and 33 itself, and `setuid` waits until every thread has taken the second.
_ALL_SIGNALS = 2**64 - 1 & ~(0b11 << 31)
#: x87, SSE, AVX, AVX-512 and APX: all that a function may change.
_VECTOR_STATE = 0x800E7
_RED_ZONE, _STACK_NEEDED = 128, 48 << 10
_POPPED = "r15 r14 r13 r12 r11 r10 r9 r8 rdi rsi rbp rbx rdx rcx rax rflags rip".split()  # noqa: SIM905
#: So many of a process's threads are tried each time, best first.
_MAX_THREADS = 4


def _has_xsave() -> bool:
    """Some virtual processors lack it."""
    with open("/proc/cpuinfo") as lines:
        return "xsave" in next(line for line in lines if line.startswith("flags")).split()


def _filters_in(status: dict[str, str]) -> str:
    """Returns how many seccomp filters a thread has. Before Linux 5.9, only whether there are any."""
    return status.get("Seccomp_filters", status.get("Seccomp", "0"))


class Diversion:
    """All that can be worked out before a thread is stopped. Its methods raise OSError."""

    def __init__(self, memory: Memory, libraries: list[Library], python: Library, text: bytes) -> None:
        self._memory, self._pid, self._text = memory, memory.pid, text
        providers = [python, *(one for one in libraries if re.fullmatch(_C_LIBRARY, one.name))]
        self._values = {
            "owner": self._pid,
            "all_signals": _ALL_SIGNALS,
            "vector_state": _VECTOR_STATE * _has_xsave(),
        }
        for name in mailbox.FIELDS[mailbox.FIELDS.index("__errno_location") :]:
            if not (address := next(filter(None, (one.symbol(name) for one in providers)), None)):
                raise CannotAttach(self._pid, f"it does not export {name}. Next time, {obstacles.OPT_IN}.")
            self._values[name] = address
        # A library that the program may unload comes last.
        hosts = (*providers, *sorted(libraries, key=lambda one: not re.match(_NEVER_UNLOADED, one.name)))
        if not (room := next(filter(None, (one.room_for_code(len(STUB)) for one in hosts)), None)):
            raise CannotAttach(
                self._pid, f"its code leaves no room for aprof's. Next time, {obstacles.OPT_IN}."
            )
        self._stub = room
        self._outside_malloc = [
            one
            for one in libraries
            if not (one in providers[1:] or re.fullmatch(_AROUND_MALLOC, one.path) or one.symbol("malloc"))
        ]
        # uWSGI's master forks without telling Python, which must not happen while aprof is being loaded.
        self._forks_unannounced = bool(libraries[0].symbol("uwsgi")) and len(generations(self._pid)) > 1
        self._own_filters = _filters_in(status_of("self"))

    def attempt(self, is_impatient: bool) -> Mailbox | None:
        """Returns the mailbox that the stub is about to make, or None if no thread was at a safe place.

        With `is_impatient`, a thread that is never seen outside the C library has Python start ours later.
        """
        threads = list(map(int, os.listdir(f"/proc/{self._pid}/task")))
        effects = {thread: system_calls.disturbance(self._pid, thread) for thread in threads}
        # While the main thread is stopped, a signal that should wake it could go to another thread.
        threads.sort(
            key=lambda one: (effects[one] is Disturbance.EARLY_RETURN, one == self._pid, effects[one])
        )
        mappings = self._memory.mappings()
        address = unused_address(mappings, mailbox.SIZE)
        for thread in [self._pid] if self._forks_unannounced else threads[:_MAX_THREADS]:
            status = status_of(f"{self._pid}/task/{thread}")
            if status.get("State", "Z")[0] in "ZX":
                continue
            self._check(status)
            values = self._values | {"mailbox": address, "adds_pending_call": len(threads) == 1}
            try:
                if ptrace.while_stopped(
                    thread, partial(self._divert, values, status, mappings, is_impatient)
                ):
                    return Mailbox(self._memory, address)
            except (ProcessLookupError, ChildProcessError):  # the thread has ended
                continue
        return None

    def _check(self, status: dict[str, str]) -> None:
        if "shstk" in status.get("x86_Thread_features", ""):
            raise CannotAttach(self._pid, f"it runs with a shadow stack. Next time, {obstacles.OPT_IN}.")
        if status.get("Seccomp") == "1":
            raise CannotAttach(
                self._pid, "it is in seccomp's strict mode, which would kill it for starting a thread."
            )

    def _check_filters(self, thread: StoppedThread, status: dict[str, str]) -> None:
        """Raises if seccomp might kill the process. Only a stopped thread's filters can be read."""
        # With as many filters as this process has, it has the container's, under which this one runs well.
        if _filters_in(status) in ("0", self._own_filters):
            return
        try:
            fatal = seccomp.fatal_calls(thread.seccomp_filters())
        except OSError:
            raise CannotAttach(
                self._pid,
                "it has a seccomp filter, which might kill it for what aprof does. aprof can check that "
                f"with CAP_SYS_ADMIN and no filter of its own. {obstacles.ESCAPE_SECCOMP}",
            ) from None
        if fatal:
            remedy = "Allow those, or have the filter return an error for them."
            raise CannotAttach(
                self._pid, f"its seccomp filter would kill it for calling {', '.join(fatal)}. {remedy}"
            )

    def _is_outside_malloc(self, registers: Registers, mask: int, status: dict[str, str]) -> bool:
        """Whether a running thread can start another."""
        # A handler runs with its signal blocked, and may have interrupted malloc.
        may_be_in_handler = mask & int(status.get("SigCgt", "0"), 16)
        return not may_be_in_handler and any(one.has_code_at(registers.rip) for one in self._outside_malloc)

    def _divert(
        self,
        values: dict[str, int],
        status: dict[str, str],
        mappings: list[Mapping],
        is_impatient: bool,
        thread: StoppedThread,
    ) -> bool:
        found = thread.registers()
        if (registers := system_calls.with_wait_restored(found)) != found:
            thread.set_registers(registers)
        if not thread.is_interrupted:
            return False
        self._check_filters(thread, status)
        mask = thread.signal_mask()
        is_safe = system_calls.is_waiting(registers) or self._is_outside_malloc(registers, mask, status)
        stack = next((one for one in mappings if one.start < registers.rsp <= one.end), None)
        has_room = stack and (stack.path == "[stack]" or registers.rsp - stack.start > _STACK_NEEDED)
        is_in_stub = self._stub <= registers.rip < self._stub + len(STUB)
        if not has_room or not (is_safe or (is_impatient and not is_in_stub)):
            return False

        resumed, is_restarting, restarting_flag = system_calls.resumption(registers)
        values = values | {
            "starts_thread": is_safe,
            "adds_pending_call": not is_safe or (values["adds_pending_call"] and not self._forks_unannounced),
            "holds_until": arrival.ENDED if self._forks_unannounced else 0,
            "signal_mask": mask,
            "is_restarting": is_restarting,
            "restarting_flag": restarting_flag,
            "unfinished_call": system_calls.unfinished_call(registers),
        }
        saved = struct.pack(f"{len(_POPPED)}q", *(getattr(resumed, name) for name in _POPPED))
        request = mailbox.request(values, self._text)
        saved_at = registers.rsp - _RED_ZONE - len(saved)
        request_at = (saved_at - len(request)) // 64 * 64
        # This fails if the process has exec'd since its addresses were read, and so it comes first.
        self._memory.write(request_at, request.ljust(saved_at - request_at, b"\0") + saved)
        if self._memory.read(self._stub, len(STUB)) != STUB:
            thread.write_code(self._stub, STUB)
        # Until now the thread would go on as if nothing had happened. From now on the stub sees to that.
        entry = registers._replace(rip=self._stub, rsp=request_at, rbx=request_at, rbp=saved_at)
        thread.set_registers(entry._replace(rax=0, call=-1))
        thread.set_signal_mask(_ALL_SIGNALS)
        return True
