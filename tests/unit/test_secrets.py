"""Profiles get shared, so they hold no passwords."""

import base64
import gzip
import re
import zlib

import pytest
from support import ROOT, slow

from _aprof.runtime.counting.children import Command
from _aprof.runtime.profile.masking import masked
from aprof import Place, Profile, Row, Source


@pytest.mark.parametrize(
    "source",
    [
        'SECRET_KEY = "«django-insecure-a#b»"',
        "api_key: str = '«abc»'",
        'self.authToken = b"«abc»"',
        'connect(host="db", password="«hunter2»", user="shop")',
        'DATABASES = {"NAME": "shop", "PASSWORD": "«hunter2»", "HOST": "db"}',
        'settings["secret"] = "«abc»"',
        'os.environ.setdefault("API_TOKEN", "«abc»")',
        'TOKEN = os.environ.get("TOKEN", "«abc»")',
        'user, password = "«shop»", "«hunter2»"',
        'if password == "«hunter2»": pass',
        'PRIVATE_KEY = (\n    "«line one»"\n    "«line two»"\n)',
        'PRIVATE_KEY = """«one»\n«two»"""',
        'token = f"«abc»{suffix}"',
        'KEYS = ["«one»", "«two»"]',
        "PASSCODE = «123456»",
        'URL = "postgres://shop:«p@ss»@db/shop"',
        'get("https://a.test/?api_key=«abc»&page=2")',
        'connect("host=db password=«hunter2» user=shop")',
        'header = "Bearer «abc.def»"',
        '# password = "«old one»"',
        'password = "«pässwörd»"; rows = [1]',
        'send("smtp://me@example.com:«pw»@mail.example.com:587/a@b")',
        'URL = "redis://:«a/b+c»@cache"',
        'URL = ("postgres://shop:"\n    "«hunter2»@db")',
        'DSN = "https://«0123abcd»@errors.test/1"',
        'if headers.get("X-Api-Key") == "«abc»": pass',
        'if token not in ("«abc»", "«def»"): pass',
        'if token.strip() != "«abc»": pass',
        'if "«abc»" == request.headers["X-Token"]: pass',
        'hmac.compare_digest(given, "«abc»")',
        'token: "str | None" = "«abc»"',
        'body = "{\\"password\\": \\"«abc»\\"}"',
        "run(\"CREATE USER shop PASSWORD '«abc»'\")",
        'CREDS = ("«shop»", "«abc»")',
        'headers = {"Cookie": "«session=abc»", "Accept": "*/*"}',
        'def api_key(): return "«abc»"',
        'def get_password(self, user: str) -> str:\n    """For the shop."""\n    return "«hunter2»"\nname = "shop"',
        # These have none.
        'def sort_key(row): return row["name"]',
        'for key in table: print("row")',
        'rows.sort(key=lambda row: row["name"])',
        'author = "Austen"; keyword = "novel"',
        'key = row["name"]',
        'URL = "https://a.test:8000/a@b"',
    ],
)
def test_each_byte_of_a_secret_is_masked_and_nothing_else(source):
    expected = re.sub("«(.*?)»", lambda secret: "*" * len(secret[1].encode()), source)
    assert masked(re.sub("[«»]", "", source).split("\n")) == expected.split("\n")


def test_masking_keeps_every_column_of_real_code():
    for file in sorted((ROOT / "tests/unit").glob("*.py")):
        lines = file.read_text().split("\n")
        assert [len(line.encode()) for line in masked(lines)] == [len(line.encode()) for line in lines]


SETTINGS = """
    DEBUG = False
    NEIGHBOUR = "PRIVATE-1"
    HOSTS = ["a"]
    class Config:
        NEIGHBOUR = "PRIVATE-2"
        HOSTS = ["b"]
    def connect():
        password = "PRIVATE-3"
        return [dict(password="PRIVATE-4"), "redis://:PRIVATE-5@cache", {password}]
    connect()
    """


def contents(data):
    """A file's bytes, and all that is packed into them."""
    if data.startswith(b"\x89aprof"):
        return zlib.decompressobj().decompress(data[10:]) + data
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if data.lower().startswith(b"<!doctype html"):
        packed = max(re.findall(rb"[A-Za-z0-9+/=]{300,}", data), key=len)
        return zlib.decompress(base64.b64decode(packed), 47) + data
    return data


@pytest.mark.parametrize(
    "format",
    [
        None,
        "html",
        *(
            pytest.param(one, marks=slow)
            for one in ["text", "json", "csv", "pprof", "speedscope", "callgrind"]
        ),
    ],
)
def test_no_output_has_arguments_settings_or_secrets(project, format):
    project.write("settings.py", SETTINGS)
    project.write("app.py", "import settings")
    options = ["--format", format, "--imports"] if format else []
    project.aprof("--enable", *options, "-o", "out", "app.py", "PRIVATE-6", "--password=PRIVATE-7")
    saved = contents((project.path / "out").read_bytes())
    assert b"connect" in saved and b"PRIVATE" not in saved


def test_a_killed_run_leaves_none_and_its_expressions_are_still_right(project):
    project.env["TMPDIR"] = str(project.path.parent)
    project.write("settings.py", SETTINGS)
    program = "import os, settings; token = 'PRIVATE-6'; made = {token}; os.kill(os.getpid(), 9)"
    project.aprof("--enable", "-o", "out.aprof", "-c", program, "PRIVATE-7", status=-9)
    files = [project.path / "out.aprof", *(f for f in project.path.glob(".out.*/**/*") if f.is_file())]
    assert len(files) > 3 and [file for file in files if b"PRIVATE" in contents(file.read_bytes())] == []
    profile = project.load()
    assert b"PRIVATE" not in contents(profile.to_bytes())
    sets = {
        profile.expression(row.place) for row in profile.rows if row.type == "set" and row.kind == "result"
    }
    assert sets == {"{password}", "{token}"}


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("my jobs/app.py PRIVATE-6 other.py", "my jobs/app.py"),
        ("-m shop --token PRIVATE-6", "-m shop"),
        ("-c connect('PRIVATE-6')", "-c"),
        ("bin/shop --token PRIVATE-6 other.py", "bin/shop"),
    ],
)
def test_what_an_earlier_version_saved_opens_whole_and_is_not_passed_on(project, command, program):
    lines = dict(enumerate(['NEIGHBOUR = "PRIVATE-1"', 'OPTIONS = dict(password="PRIVATE-2")'], 1))
    place = Place("<module>", "settings", "settings.py", 1, 0, 2, 10, 2, 36, 8, "CALL")
    row = Row(place, "dict", count=1, bytes=64)
    Profile((row,), command=command, sources={"settings.py": Source(1, lines)}).save(
        project.path / "out.aprof"
    )
    assert (project.load().command, project.load().sources["settings.py"].lines) == (command, lines)
    project.aprof("merge", "out.aprof", "-o", "sum.aprof")
    merged = project.load("sum.aprof")
    assert (merged.command, merged.expression(place)) == (program, 'dict(password="*********")')
    page = contents(project.report("--format", "html").encode())
    assert b"dict(password=" in page and b"PRIVATE" not in page + contents(merged.to_bytes())


def test_a_sum_of_earlier_profiles_passes_on_the_arguments_of_none(project):
    for pid in (1, 2):
        Profile(command=f"app.py --token PRIVATE-{pid}", pid=pid, started_ns=1).save(
            project.path / f"{pid}.aprof"
        )
    project.aprof("merge", "1.aprof", "2.aprof", "-o", "out.aprof")
    assert [part.command for part in project.load().parts] == ["app.py", "app.py"]
    assert "PRIVATE" not in project.aprof("report", "1.aprof", "2.aprof", "--format", "json").stdout


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("python3 - PRIVATE", "python3 -"),
        ("python3 -uc PRIVATE", "python3 -c"),
        ("python3 -BW ignore -Xdev -Im shop PRIVATE", "python3 -m shop"),
        ("/bin/python3 -u jobs/app.py PRIVATE", "python3 app.py"),
        ("bin/celery PRIVATE", "celery"),
    ],
)
def test_another_process_is_named_without_its_arguments(words, shown):
    assert str(Command(tuple(words.split()))) == shown
