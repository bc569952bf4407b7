"""Every option reaches a child, whichever way the child gets its settings."""

import json

import pytest
from made_up import LIVING

from _aprof.analysis.view import View
from _aprof.launch.run_settings import RunSettings
from _aprof.runtime.control.settings import Settings
from _aprof.runtime.counting.parameters import Parameters
from _aprof.runtime.counting.patterns import Scope


def other_than(default):
    return ("shop", "/src") if default == () else not default if type(default) is bool else default + 3


def with_each_field_changed(kind):
    return [kind(**{name: other_than(default)}) for name, default in kind._field_defaults.items()]


@pytest.mark.parametrize(
    "settings",
    [
        Settings(),
        *(Settings(scope=scope) for scope in with_each_field_changed(Scope)),
        *(Settings(recording=recording) for recording in with_each_field_changed(Parameters)),
    ],
)
def test_settings_arrive_as_they_were_sent(settings):
    assert Settings.from_json(json.loads(json.dumps(settings.to_json()))) == settings
    run = RunSettings("/spool", LIVING, settings, settings, view=View(module=("shop",), top=3), interval=0.5)
    assert RunSettings.from_json(run.to_json()) == run
