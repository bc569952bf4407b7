"""The first code that the thread which attach/ starts in a process runs. It travels on a stack, as text."""

import sys

#: The mailbox's words, the states of the first, and where its reply and its parcel's contents begin.
STATE, PARCEL, OWES_REPLY = 1, 2, 3
GUARDED, ENDED = 2, 4
REPLY, CONTENTS = 0x3000, 0x4000
FAILED, LISTENING = "failed", "listening"


def arrive(mailbox: memoryview) -> None:
    import _functools  # type: ignore[import-not-found]
    import _thread
    import atexit
    import marshal
    import posix
    from _frozen_importlib import BuiltinImporter, module_from_spec

    # It is made afresh, since gevent replaces `sleep`.
    time = module_from_spec(BuiltinImporter.find_spec("time"))  # type: ignore[arg-type]
    BuiltinImporter.exec_module(time)
    words, pid, thread = mailbox[:64].cast("Q"), posix.getpid(), _thread.get_native_id()
    catch_up = int

    def wait_for_thread() -> None:
        """Keeps a fork or the exit from coming before aprof is ready for one."""
        deadline = time.monotonic() + 10
        while posix.getpid() == pid and time.monotonic() < deadline:
            if words[STATE] == ENDED and not posix.access(f"/proc/self/task/{thread}", 0):
                catch_up()
                break
            time.sleep(0.001)
        hook.__setstate__((int, (), None, None))  # a hook cannot be removed, so it now does nothing

    def reply(text: str) -> None:
        data = text.encode(errors="replace")[: CONTENTS - REPLY - 1]
        mailbox[REPLY : REPLY + len(data)] = data
        words[OWES_REPLY] = 0

    hook = _functools.partial(wait_for_thread)
    posix.register_at_fork(before=hook)
    atexit.register(hook)
    words[STATE] = GUARDED
    deadline = time.monotonic() + 0.25  # the client may have been killed
    while not words[PARCEL]:
        if time.monotonic() > deadline:
            return
        time.sleep(0.001)
    words[OWES_REPLY] = 1
    # Each file that is read lets go of the GIL, and a busy program would keep that for 5 ms or more.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 0.0001))
    brief = sys.getswitchinterval()
    try:
        receiver, *header = marshal.loads(mailbox[words[PARCEL] :])
        exec(receiver, names := {"__name__": "_aprof.delivered"})
        catch_up = names["receive"](mailbox, *header, reply)  # type: ignore[operator]
    except Exception as error:
        reply(f"{FAILED} {type(error).__name__}: {error}")
    if sys.getswitchinterval() == brief:
        sys.setswitchinterval(usual + 1e-9)  # Python rounds down to a microsecond
