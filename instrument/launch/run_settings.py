"""What a launched program's processes have in common. One that is started afresh finds it in APROF_PARENT."""

import json
from typing import Any, NamedTuple

from ..analysis.view import View
from ..runtime.control import PROTOCOL
from ..runtime.control.channel import check_protocol
from ..runtime.control.settings import Settings
from ..runtime.platform.processes import Process

VARIABLE = "APROF_PARENT"


class RunSettings(NamedTuple):
    spool: str
    #: The process that was launched.
    first: Process
    #: The launcher's options, which apply whenever counting is on.
    defaults: Settings = Settings()
    #: What a child counts from its first line, if anything.
    counting: Settings | None = None
    control: bool = False
    subprocesses: bool = False
    #: Seconds between saves.
    interval: float | None = None
    #: The parent's `sys.path[0]`, which multiprocessing gives to its workers.
    home: str = ""
    output: str | None = None
    view: View = View()
    command: str = ""
    launched_ns: int = 0
    #: For `explain`, whose `output` is always the profile: the report's format, and its file if it has one.
    report: tuple[str | None, str | None] = (None, None)

    def to_json(self) -> str:
        counting = self.counting and self.counting.to_json()
        nested = {"defaults": self.defaults.to_json(), "counting": counting, "view": self.view._asdict()}
        return json.dumps({"protocol": PROTOCOL, **self._asdict(), **nested})

    @classmethod
    def from_json(cls, text: str) -> "RunSettings":
        given = json.loads(text)
        check_protocol(given if isinstance(given, dict) else {}, "this process is not counted: its parent")
        view: dict[str, Any] = {key: tuple(v) if type(v) is list else v for key, v in given["view"].items()}
        return cls(*(given[name] for name in cls._fields))._replace(
            first=Process(*given["first"]),
            defaults=Settings.from_json(given["defaults"]),
            counting=given["counting"] and Settings.from_json(given["counting"]),
            view=View(**view),
            report=tuple(given["report"]),
        )
