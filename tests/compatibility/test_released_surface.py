"""What a release offered still works. samples/surface-*.json are what surface.py said of each release."""

import json

import pytest
import surface
from support import need_module, slow

import aprof
import instrument

RELEASES = [json.loads(path.read_text()) for path in sorted(surface.SAMPLES.glob("surface-*.json"))]
#: The changelog has the upgrade step for each.
NEW_DEFAULTS = {("native", "False"): "None"}
#: The manual never showed how to construct a Profile, which now takes its notes in this place.
RENAMED = {"not_measured": "notes"}
#: These were listed, but always refused or without effect.
_OF_MEMORY = {"--live", "--peak", "--holders", "--leaks", "--gc", "--type", "--imports"}
NO_LONGER_LISTED = {
    "sample": _OF_MEMORY | {"--exact"},
    "trace": _OF_MEMORY | {"--thread", "--label"},
    "perf": _OF_MEMORY | {"--thread", "--label", "--process", "--exact"},
    "annotate": {"--by"},
    "heap": {"--holders"},
    "%%aprof": {"--leaks", "--process"},
}
pytestmark = pytest.mark.parametrize("released", RELEASES, ids=range(len(RELEASES)))


def assert_calls_still_work(released, current):
    assert released.keys() <= current.keys()
    for name, parameters in released.items():
        parameters = [
            [RENAMED.get(key, key), kind, NEW_DEFAULTS.get((key, old), old)] for key, kind, old in parameters
        ]
        positional = [parameter for parameter in parameters if parameter[1].startswith("POSITIONAL")]
        assert current[name][: len(positional)] == positional, name
        assert all(parameter in current[name] for parameter in parameters), name
        added = [parameter for parameter in current[name] if parameter not in parameters]
        assert all(default != "required" or kind.startswith("VAR_") for _, kind, default in added), name


def test_names_and_signatures(released):
    assert_calls_still_work(released["names"], surface.names())
    assert all(getattr(aprof, name) is getattr(instrument, name) for name in instrument.__all__)


@pytest.mark.parametrize("module", surface.INTEGRATIONS)
def test_integrations(released, module):
    need_module({"dask": "distributed", "web": "aprof", "celery": "aprof"}.get(module, module))
    assert_calls_still_work(released["integrations"].get(module, {}), surface.integration(module))


def test_attributes_of_results(released):
    current = surface.attributes()
    for name, attributes in released.get("attributes", {}).items():
        assert set(attributes) <= set(current[name]), name


@slow
def test_flags(released):
    current = surface.flags()
    for command, flags in released["flags"].items():
        assert set(flags) - set(current[command]) == NO_LONGER_LISTED.get(command, set()) & set(flags), (
            command
        )


def test_each_option_of_a_run_is_still_a_variable(released):
    from _aprof.cli import run

    for name, command in {"": run.run, "sample": run.sample, "trace": run.trace, "perf": run.perf}.items():
        expected = {
            f"APROF_{flag[2:].upper().replace('-', '_')}"
            for flag in released["flags"][name]
            if flag.startswith("--") and flag != "--no-native"
        }
        # APROF_INTERVAL is in seconds, so the sampler's interval in milliseconds has another name.
        expected = {"APROF_EVERY" if (name, v) == ("sample", "APROF_INTERVAL") else v for v in expected}
        assert expected - {"APROF_HELP"} <= {parameter.envvar for parameter in command.params}


@slow
def test_json_keys_and_csv_columns(released):
    current = surface.json_keys() | surface.json_keys_of_other_views()
    for name, keys in released["json"].items():
        assert set(keys) <= set(current[name]), name
        if name.endswith("csv"):  # spreadsheets go by position
            assert current[name][: len(keys)] == keys
