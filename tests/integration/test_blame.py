"""Which code is charged when frameworks, starters and greenlets stand between the user and the work."""

import sys
import textwrap

import pytest
from support import count, need_module, slow

LIBRARIES = {
    "outer.py": """
        import inner
        def work(): return deeper()
        def deeper(): return inner.make()
        class Handler:
            def __call__(self, environ, start_response): return work()
        """,
    "inner.py": "def make(): return bytearray(100_000)",
}


@pytest.fixture
def installed(project):
    for name, source in LIBRARIES.items():
        project.write(f"lib/site-packages/{name}", source)
    project.env["PYTHONPATH"] = f"{project.path / 'lib/site-packages'}:{project.path}"


def the_row(profile):
    (row,) = (row for row in profile.rows if row.type == "bytearray" and not row.importing)
    return row


def test_the_allocating_package_is_named_and_its_frames_are_kept(project, installed):
    row = the_row(project.profile("import outer\ndef mine(): outer.work()\nmine()", "--stack", "8"))
    assert (row.function, row.via, row.package) == ("mine", "outer", "inner")
    assert [place.name for place in row.callees] == ["inner.make", "outer.deeper", "outer.work"]
    assert [place.function for place in row.stack] == ["<module>"]
    report = " ".join(project.report().split())
    assert "in inner (via outer)" in report
    assert project.report("--by", "package").splitlines()[3].endswith("inner")
    lines = project.report("--format", "collapsed").splitlines()
    (line,) = (line for line in lines if ";bytearray in inner" in line)
    frames = [frame.split()[0] for frame in line.split(";")]
    assert frames[:-1] == ["__main__.<module>", "__main__.mine", "outer.work", "outer.deeper", "inner.make"]


def test_library_frames_are_not_kept_during_an_import(project, installed):
    project.write("mine.py", "import outer\nouter.work()")
    rows = [row for row in project.profile("import mine", "--stack", "8").rows if row.type == "bytearray"]
    assert {(row.importing, row.callees) for row in rows if row.via == "outer"} == {(True, ())}


def test_a_middleware_is_charged_for_its_own_calls_and_not_for_passing_a_request_on(project, installed):
    profile = project.profile(
        """
        import outer
        def middleware(environ, start_response):
            outer.work()
            return outer.Handler()(environ, start_response)
        for _ in range(50): middleware({}, None)
        """
    )
    assert count(profile, "bytearray", function="middleware", line=3) == 50
    assert (
        count(profile, "bytearray", function="make", via=None)
        == count(profile, "bytearray", importing=False) - 50
        == 50
    )


@pytest.mark.parametrize("is_launched", [True, False])
def test_a_console_script_is_found_on_the_path_and_is_not_the_users(project, installed, is_launched):
    starter = project.write(
        "bin/serve-it",
        f"""
        #!{sys.executable}
        import sys
        from gunicorn_like import main
        if __name__ == '__main__':
            sys.argv[0] = sys.argv[0].removesuffix('.exe')
            sys.exit(main())
        """,
    )
    starter.chmod(0o755)
    project.write("lib/site-packages/gunicorn_like.py", "import inner\ndef main(): inner.make()")
    if is_launched:
        project.aprof("--enable", "-o", "out.aprof", "serve-it", env={"PATH": str(starter.parent)})
    else:
        project.command(starter, env={"APROF_CONTROL": "1", "APROF_ENABLE": "1", "APROF_OUTPUT": "out.aprof"})
    # The package that was named is in scope, as with -m.
    assert the_row(project.load()).place.name == "gunicorn_like.main"


def test_a_program_on_the_path_that_is_not_python_is_refused(project):
    project.refuses("--enable", "true", saying="is not a Python script")


def test_multiprocessings_bootstrap_is_not_the_users(project, installed):
    profile = project.profile(
        """
        import multiprocessing, inner
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=inner.make)
            worker.start(); worker.join()
        """
    )
    assert count(profile, "bytearray", function="make", via=None) == 1
    assert not [row for row in profile.rows if row.file == "<string>" and row.via]


@slow
@pytest.mark.parametrize("options", [[], ["--stack", "12"]])
def test_async_sqlalchemy_is_charged_to_the_await(project, options):
    need_module("aiosqlite")
    profile = project.profile(
        """
        import asyncio, decimal
        from sqlalchemy import Numeric, literal, select
        from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
        async def few(session):
            await session.execute(select(literal(1.5, Numeric(5, 2))))
        async def many(session):
            await session.execute(select(*(literal(1.5, Numeric(5, 2)) for _ in range(3))))
        async def repeat(engine, query):
            async with AsyncSession(engine) as session:
                for _ in range(20): await query(session)
        async def main():
            engine = create_async_engine("sqlite+aiosqlite:///db")
            await asyncio.gather(repeat(engine, few), repeat(engine, many))
            await engine.dispose()
        asyncio.run(main())
        """,
        "--no-native",
        *options,
    )
    contexts = [row for row in profile.rows if row.type.endswith(".CursorResult")]
    assert (count(contexts, function="few"), count(contexts, function="many")) == (20, 20)
    if options:
        assert {row.stack[0].function for row in contexts if row.function == "few"} == {"repeat"}


FRAMEWORKS = {
    "flask": """
        import flask
        app = flask.Flask("app")
        label_requests(label_requests(app))
        @app.get("/items/<int:item>")
        def item(item): return flask.Response(str(Visit()) for _ in range(2))
        client, TEMPLATE = app.test_client(), "/items/<int:item>"
        def get(path): return client.get(path, buffered=True).status_code
        """,
    "starlette": """
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Mount, Route
        async def item(request): return Response(str([Visit(), Visit()]))
        app = label_requests(Starlette(routes=[Mount("/items", routes=[Route("/{item:int}", item)])]))
        TEMPLATE, get = "/items/{item:int}", asgi_get
        """,
    "django": """
        from django.conf import settings
        settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"])
        from django.core.asgi import get_asgi_application
        from django.http import HttpResponse
        from django.urls import re_path
        urlpatterns = [re_path(r"^items/(\\d+)$", lambda request, item: HttpResponse(str([Visit(), Visit()])))]
        app = label_requests(get_asgi_application())
        TEMPLATE, get = r"/items/(\\d+)", asgi_get
        """,
    "wsgiref": """
        def plain(environ, start):
            start("200 OK" if "items" in environ["PATH_INFO"] else "404 Not Found", [])
            if "items" in environ["PATH_INFO"]: yield str([Visit(), Visit()]).encode()
        app = label_requests(plain, route=lambda environ: "/items/*" if "items" in environ["PATH_INFO"] else None)
        TEMPLATE = "/items/*"
        def get(path):
            list(app({"PATH_INFO": path}, lambda status, headers: statuses.append(int(status[:3]))))
            return statuses.pop()
        """,
}
AROUND = """
import asyncio, sys, aprof
from aprof.integrations.web import label_requests
class Visit: pass
statuses = []
def asgi_get(path):
    waiting = [{"type": "http.request"}]
    async def receive(): return waiting.pop() if waiting else await asyncio.Future()
    async def send(message): statuses.extend([message["status"]] if "status" in message else [])
    asyncio.run(app({"type": "http", "method": "GET", "path": path, "headers": [], "query_string": b""}, receive, send))
    return statuses.pop()
%s
assert get("/items/0") == 200
with aprof.profiling() as run:
    assert [get(path) for path in ("/items/1", "/items/2", "/other", "/items/3")] == [200, 200, 404, 200]
    Visit()
visits = {}
for row in run.profile.rows:
    if row.type == "__main__.Visit": visits[row.labels] = visits.get(row.labels, 0) + row.count
assert visits == {(("route", TEMPLATE),): 6, (): 1}, visits
assert run.profile.entries("route") == {TEMPLATE: 3, "(unmatched)": 1}, run.profile.entries("route")
if "django" in sys.modules:
    assert any(row.labels == (("route", "(unmatched)"),) for row in run.profile.rows)
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_requests_are_labelled_by_template(project, framework):
    need_module(framework)
    project.python(project.write("app.py", AROUND % textwrap.dedent(FRAMEWORKS[framework])))
