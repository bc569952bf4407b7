"""Requests get their route's label behind middleware, routers and mounts, and are counted once."""

import ast
import textwrap

import pytest
from support import need_module, slow

#: `check` makes requests, and compares each `Visit`'s label and the count of requests with those expected.
PRELUDE = """
import asyncio, collections, functools, io, sys, warnings, aprof
from aprof.integrations.web import label_requests
warnings.simplefilter("ignore")
class Visit: pass
def work(*arguments, **keywords):
    Visit()
    return "ok"
def environ(path, **more):
    return {"REQUEST_METHOD": "GET", "PATH_INFO": path, "SCRIPT_NAME": "", "QUERY_STRING": "", "SERVER_NAME": "x",
            "SERVER_PORT": "80", "wsgi.url_scheme": "http", "wsgi.input": io.BytesIO(), "wsgi.errors": sys.stderr,
            "SERVER_PROTOCOL": "HTTP/1.1", **more}
def wsgi(app, path, **more):
    statuses = []
    body = app(environ(path, **more), lambda status, *rest: statuses.append(int(status[:3])))
    try: b"".join(body)
    finally: getattr(body, "close", int)()
    return statuses[-1]
async def call(app, path, host=b"x", on_send=id, **more):
    scope = {"type": "http", "method": "GET", "path": path, "root_path": "", "headers": [(b"host", host)],
             "query_string": b"", "scheme": "http", "server": ("x", 80), "http_version": "1.1", **more}
    waiting, sent = [{"type": "websocket.connect" if "type" in more else "http.request"}], []
    async def receive(): return waiting.pop() if waiting else await asyncio.Future()
    async def send(message):
        sent.append(message)
        on_send(message)
    await app(scope, receive, send)
    return sent[0].get("status", 200 if sent[0]["type"] == "websocket.accept" else 403)
def asgi(app, path, **more): return asyncio.run(call(app, path, **more))
def measure(action):
    with aprof.profiling() as run:
        result = action()
    visits = collections.Counter()
    for row in run.profile.rows:
        if row.type == "__main__.Visit": visits[dict(row.labels).get("route")] += row.count
    return result, dict(visits), run.profile.entries("route")
def check(route, get, app, path, status=200, visits=1, **more):
    def twice():
        statuses = [get(app, path, **more), get(app, path, **more)]
        Visit()
        return statuses
    expected = [status] * 2, {None: 1} | ({route: 2 * visits} if visits else {}), {route: 2}
    assert (found := measure(twice)) == expected, (path, found, expected)
"""
FLASK = """
import flask
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.middleware.proxy_fix import ProxyFix
ITEM = "/items/<int:n>"
def site():
    app = flask.Flask("site")
    app.add_url_rule(ITEM, view_func=work)
    return app
def plain(environ, start_response):
    start_response("200 OK", [])
    return [work().encode()]
"""
FASTAPI = """
from fastapi import APIRouter, BackgroundTasks, FastAPI, WebSocket
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response, StreamingResponse
from starlette.routing import Host, Mount, Route, Router
def item(n: int): return work()
def api(**options):
    app = FastAPI(**options)
    app.get("/items/{n}")(item)
    return app
"""
DJANGO = """
import django
from django.conf import settings
settings.configure(
    ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"], SECRET_KEY="x", STATIC_URL="/static/", LANGUAGE_CODE="en",
    MIDDLEWARE=["__main__.rewrite", "django.middleware.locale.LocaleMiddleware"],
)
django.setup()
from django.conf.urls.i18n import i18n_patterns
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path, re_path
def view(request, **keywords): return HttpResponse(work())
class Other: urlpatterns = [path("other/<slug:name>", view)]
def rewrite(get_response):
    def middleware(request):
        if "early" in request.GET: work()
        request.path_info = request.path_info.removeprefix("/old")
        if request.path_info.startswith("/other"): request.urlconf = Other
        return get_response(request)
    return middleware
urlpatterns = [
    path("api/", include([path("items/<int:n>", view)])), path("old/<path:rest>", view),
    *i18n_patterns(path("pages/<int:n>", view)),
]
ROUTE = "/api/items/<int:n>"
"""


@pytest.fixture
def run(project):
    def run(*parts, needs=()):
        for name in needs:
            need_module(name)
        source = PRELUDE + "".join(map(textwrap.dedent, parts))
        result = project.python(project.write("app.py", source))
        assert "aprof" not in result.stderr
        return result

    return run


def test_an_application_is_found_however_middleware_keeps_it(run):
    run(
        FLASK,
        """
        def closure(app): return lambda environ, start_response: app(environ, start_response)
        def default(app): return lambda environ, start_response, inner=app: inner(environ, start_response)
        def partial(app): return functools.partial(lambda inner, *arguments: inner(*arguments), app)
        class Table:
            __slots__ = "cache", "table"
            def __init__(self, app):
                self.cache, self.table = [[[n]] for n in range(6000)], {"x": [("x", app)]}
            def __call__(self, *arguments): return self.table["x"][0][1](*arguments)
        def lazy(app):
            def generator(environ, start_response):
                yield b""
                yield from app(environ, start_response)
            return generator
        def by_class(app):
            class Outer:
                inner = app
                def handle(self, *arguments): return self.inner(*arguments)
            return Outer().handle
        for wrap in closure, default, partial, Table, lazy, by_class:
            check(ITEM, wsgi, label_requests(wrap(wrap(site()))), "/items/1")
        check(ITEM, wsgi, label_requests(functools.reduce(lambda app, _: closure(app), range(200), site())), "/items/1")

        SITE = site()
        def by_global(environ, start_response):
            return (SITE if "items" in environ["PATH_INFO"] else plain)(environ, start_response)
        app = label_requests(by_global)
        check(ITEM, wsgi, app, "/items/1")
        check("(any)", wsgi, app, "/other")
        assert measure(lambda: wsgi(SITE, "/items/1")) == (200, {None: 1}, {})

        made = []
        def late(environ, start_response):
            if not made: made.append(site())
            return made[0](environ, start_response)
        app = label_requests(late)
        assert measure(lambda: [wsgi(app, "/items/1") for _ in range(3)])[2] == {"(any)": 1, ITEM: 2}
        """,
    )


def test_the_search_wakes_no_lazy_object(run):
    run(
        FLASK,
        """
        asked = []
        class Lazy:
            def __getattribute__(self, name):
                asked.append(name)
                raise RuntimeError(name)
        def outer(inner, lazy):
            return lambda environ, start_response: lazy is None or inner(environ, start_response)
        app = label_requests(outer(site(), Lazy()))
        check(ITEM, wsgi, app, "/items/1")
        assert asked == []
        """,
    )


def test_while_off_a_request_makes_one_call_and_then_one_for_its_hook(run):
    run(
        FLASK,
        """
        def own_calls():
            files = []
            sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename))
            wsgi(app, "/items/1")
            sys.setprofile(None)
            return sum("/integrations/" in file for file in files)
        app = label_requests(ProxyFix(site()))
        assert own_calls() == 1
        for _ in range(3):
            check(ITEM, wsgi, label_requests(app.__wrapped__), "/items/1")
        assert own_calls() == 2
        """,
    )


@slow
def test_wsgi_mounts_are_in_the_label_and_a_deployments_prefix_is_not(run):
    run(
        FLASK,
        """
        from wsgiref.util import shift_path_info
        shop, blueprint = site(), flask.Blueprint("cart", "cart", url_prefix="/cart")
        blueprint.add_url_rule("/<name>", view_func=work)
        shop.register_blueprint(blueprint)
        inner = DispatcherMiddleware(site(), {"/b": label_requests(site())})
        own = label_requests(lambda *arguments: plain(*arguments), route=lambda environ: "/own")
        mounts = {"/a": inner, "/plain": plain, "/given": own}
        app = label_requests(ProxyFix(DispatcherMiddleware(shop, mounts), x_prefix=1))
        for more in {}, {"SCRIPT_NAME": "/a"}, {"HTTP_X_FORWARDED_PREFIX": "/items"}:
            check(ITEM, wsgi, app, "/items/1", **more)
            check("/a/b" + ITEM, wsgi, app, "/a/b/items/1", **more)
        check("/cart/<name>", wsgi, app, "/cart/x")
        check("/plain/{path}", wsgi, app, "/plain/x/y")
        check("/given/own", wsgi, app, "/given/x")
        check("(unmatched)", wsgi, app, "/a/none", status=404, visits=0)
        check("(unmatched)", wsgi, app, "/items/1", status=405, visits=0, REQUEST_METHOD="POST")
        mounts["/late"] = site()
        check("/late" + ITEM, wsgi, app, "/late/items/1")

        def dispatch(environ, start_response, apps={"x": site(), "y": site()}):
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix("/en")
            return apps[shift_path_info(environ)](environ, start_response)
        check("/y" + ITEM, wsgi, label_requests(dispatch), "/en/y/items/1")

        def cascade(environ, start_response, first=flask.Flask("empty"), second=site()):
            first(dict(environ), lambda *arguments: None)
            return second(environ, start_response)
        check(ITEM, wsgi, label_requests(cascade), "/items/1")

        app = site()
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/v1": app})
        check("/v1" + ITEM, wsgi, label_requests(app), "/v1/items/1")
        """,
    )


def test_every_sort_of_body_is_closed_under_the_label_and_passes_the_servers_tests(run):
    run(
        """
        from wsgiref.util import FileWrapper
        class File(io.BytesIO):
            def close(self):
                if not self.closed: work()
                super().close()
        class Listed(list): close = work
        class SlottedList(list):
            __slots__ = ()
            close = work
        class Sized:
            __slots__ = ()
            def __len__(self): return 1
            def __iter__(self): return iter([b"x"])
            close = work
        class Iterable:
            def __iter__(self): yield b"x"
            close = work
        def generator():
            try: yield b"x"
            finally: work()
        def serve(app, path):
            body = app(environ(path, **{"wsgi.file_wrapper": FileWrapper}), None)
            assert hasattr(body, "__len__") == hasattr(made[-1], "__len__")
            if isinstance(made[-1], (FileWrapper, File, Listed)): assert body is made[-1]
            if hasattr(body, "__len__"): assert [len(body), list(body), list(body)] == [1, [b"x"], [b"x"]]
            assert next(iter(body)) == b"x"
            body.close()
            return 200
        made = []
        for make in (lambda: FileWrapper(File(b"x")), lambda: File(b"x"), lambda: Listed([b"x"]),
                     lambda: SlottedList([b"x"]), Sized, Iterable, generator):
            check("(any)", serve, label_requests(lambda *arguments: made.append(make()) or made[-1]), "/")

        def failing(environ, start_response):
            yield b""
            raise KeyError(work())
        def fail(app, path):
            try: wsgi(app, path)
            except KeyError: return 500
        check("(any)", fail, label_requests(failing), "/", status=500)
        check("(any)", fail, label_requests(lambda *arguments: {}[work()]), "/", status=500)
        """
    )


@slow
def test_starlette_and_fastapi(run):
    run(
        FASTAPI,
        """
        app, outer, inner = label_requests(api()), APIRouter(prefix="/a"), APIRouter()
        @app.middleware("http")
        async def rewrite(request, call_next):
            if "early" in request.query_params: work()
            request.scope["path"] = request.scope["path"].removeprefix("/en")
            response = await call_next(request)
            if "late" in request.query_params: work()
            return response
        inner.get("/{n}")(item)
        @inner.websocket("/socket/{name}")
        async def socket(websocket: WebSocket):
            await websocket.accept()
            work()
        outer.include_router(inner, prefix="/b")
        app.include_router(outer)
        app.include_router(inner, prefix="/c/{shop}")
        @app.get("/stream")
        async def stream(tasks: BackgroundTasks):
            tasks.add_task(work)
            return StreamingResponse(work() for _ in range(2))
        async def raw(scope, receive, send): await Response(work(app))(scope, receive, send)
        async def endpoint(request): return Response(work())
        app.mount("/raw", raw)
        app.mount("/v1", CORSMiddleware(label_requests(api())))
        app.mount("/t/{tenant}", Router([Mount("/u/{user:int}", routes=[Route("/x", endpoint)])]))
        app.host("{name}.shop", Router([Route("/hosted", endpoint)]))
        app.get("/en/{rest:path}")(endpoint)
        app.mount("/self", app)

        for route, path in {
            "/items/{n}": "/items/1", "/a/b/{n}": "/a/b/1", "/c/{shop}/{n}": "/c/x/1", "/raw/{path}": "/raw/x",
            "/v1/items/{n}": "/v1/items/1", "/t/{tenant}/u/{user:int}/x": "/t/é/u/1/x",
        }.items():
            check(route, asgi, app, path, visits=3, query_string=b"early&late")
            check(route, asgi, app, "/en" + path, visits=2, query_string=b"late")
        check("/self/items/{n}", asgi, app, "/self/items/1")
        check("/hosted", asgi, app, "/hosted", host=b"a.shop:80", visits=2, query_string=b"early")
        check("/stream", asgi, app, "/stream", visits=3)
        check("/a/b/socket/{name}", asgi, app, "/a/b/socket/x", type="websocket")
        check("(unmatched)", asgi, app, "/none", type="websocket", status=403, visits=0)
        check("(unmatched)", asgi, app, "/en/v1/none", status=404, query_string=b"late")
        check("/a/b/{n}", asgi, app, "/a/b/1", method="POST", status=405, query_string=b"early")
        app.get("/added/{n}")(item)
        check("/added/{n}", asgi, app, "/en/added/1")

        import starlette
        root = "/api" * (tuple(map(int, starlette.__version__.split(".")[:2])) >= (0, 35))  # older paths lack it
        check("/v1/items/{n}", asgi, app, root + "/v1/items/1", root_path="/api")
        deployed = api(root_path="/api")
        deployed.mount("/v1", api())
        app = label_requests(CORSMiddleware(deployed))
        check("/items/{n}", asgi, app, root + "/items/1")
        check("/v1/items/{n}", asgi, app, root + "/v1/items/1")
        async def dispatch(scope, receive, send, apps={"/x": api(), "/y": deployed.routes[-1].app}):
            prefix = scope["path"][:2]
            path = scope["path"] if root else scope["path"][2:]
            await apps[prefix](scope | {"root_path": prefix, "path": path}, receive, send)
        check("/y/items/{n}", asgi, label_requests(dispatch), "/y/items/1")
        assert measure(lambda: asgi(deployed, root + "/items/1")) == (200, {None: 1}, {})
        """,
        needs=["fastapi"],
    )


@slow
def test_a_request_that_inherits_the_context_of_one_still_running_is_its_own(run):
    """A server can start a connection's next request from within `send`."""
    run(
        FASTAPI,
        """
        app, following = label_requests(api()), []
        @app.get("/first")
        async def first(tasks: BackgroundTasks):
            async def wait(): await following[0]
            tasks.add_task(wait)
        def on_send(message):
            if not following: following.append(asyncio.create_task(call(app, "/items/1")))
        found = measure(lambda: asgi(app, "/first", on_send=on_send))
        assert found == (200, {"/items/{n}": 1}, {"/first": 1, "/items/{n}": 1}), found
        """,
        needs=["fastapi"],
    )


@slow
def test_wsgi_and_asgi_applications_mounted_in_each_other(run):
    run(
        FLASK,
        FASTAPI,
        """
        import a2wsgi
        from asgiref.wsgi import WsgiToAsgi
        for adapt in a2wsgi.WSGIMiddleware, WsgiToAsgi:
            for label in label_requests, lambda app: app:
                app = label_requests(api())
                app.mount("/old/{shop}", adapt(DispatcherMiddleware(site(), {"/admin": label(site())})))
                check("/old/{shop}" + ITEM, asgi, app, "/old/x/items/1")
                check("/old/{shop}/admin" + ITEM, asgi, app, "/old/x/admin/items/1")
        import starlette
        if tuple(map(int, starlette.__version__.split(".")[:2])) >= (0, 35):  # the adapter's path has its root
            app = label_requests(DispatcherMiddleware(site(), {"/new": a2wsgi.ASGIMiddleware(label_requests(api()))}))
            check("/new/items/{n}", wsgi, app, "/new/items/1")
            check("(unmatched)", wsgi, app, "/new/none", status=404, visits=0)
        """,
        needs=["fastapi", "a2wsgi", "asgiref"],
    )


@slow
def test_django(run):
    run(
        DJANGO,
        FLASK,
        """
        from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler, StaticFilesHandler
        from django.core.signals import request_finished
        request_finished.connect(work)  # which the response's close() sends
        for get, app, early in (
            (wsgi, label_requests(StaticFilesHandler(get_wsgi_application())), {"QUERY_STRING": "early"}),
            (asgi, label_requests(ASGIStaticFilesHandler(get_asgi_application())), {"query_string": b"early"}),
        ):
            check(ROUTE, get, app, "/api/items/1", visits=3, **early)
            check(ROUTE, get, app, "/old/api/items/1", visits=2)
            check("/other/<slug:name>", get, app, "/other/x", visits=2)
            check("/fr/pages/<int:n>", get, app, "/fr/pages/1", visits=3, **early)
            check("/en/pages/<int:n>", get, app, "/en/pages/1", visits=3, **early)
            check("(unmatched)", get, app, "/old/none", status=404)
        check(ROUTE, asgi, app, "/root/api/items/1", visits=2, root_path="/root")
        app = label_requests(DispatcherMiddleware(site(), {"/dj": get_wsgi_application()}))
        check("/dj" + ROUTE, wsgi, app, "/dj/api/items/1", visits=3, QUERY_STRING="early", SCRIPT_NAME="/root")
        """,
        needs=["django"],
    )


@slow
def test_channels(run):
    run(
        DJANGO,
        """
        from channels.generic.websocket import AsyncWebsocketConsumer
        from channels.exceptions import StopConsumer
        from channels.routing import ProtocolTypeRouter, URLRouter
        from channels.sessions import CookieMiddleware
        class Chat(AsyncWebsocketConsumer):
            async def connect(self):
                await self.accept()
                raise StopConsumer(work())
        rooms = URLRouter([path("<room>/", Chat.as_asgi())])
        sockets = URLRouter([path("chat/", rooms), re_path(r"^help/", rooms), re_path(r"^(\\d+)$", Chat.as_asgi())])
        app = label_requests(ProtocolTypeRouter({"http": get_asgi_application(), "websocket": CookieMiddleware(sockets)}))
        check(ROUTE, asgi, app, "/api/items/1", visits=2, query_string=b"early")
        check("/chat/<room>/", asgi, app, "/chat/x/", type="websocket")
        check("/help/<room>/", asgi, app, "/help/x/", type="websocket")
        check(r"/(\\d+)", asgi, app, "/7", type="websocket")
        app = label_requests(URLRouter([path("api/poll", Chat.as_asgi()), re_path("", get_asgi_application())]))
        check(ROUTE, asgi, app, "/api/items/1")
        """,
        needs=["channels"],
    )


@slow
@pytest.mark.parametrize(
    ("framework", "source", "make", "get", "path"),
    [
        ("flask", FLASK, "site", "wsgi", "/items/1"),
        ("django", DJANGO, "get_wsgi_application", "wsgi", "/api/items/1"),
        ("django", DJANGO, "get_wsgi_application", "wsgi", "/none"),
        (
            "fastapi",
            FASTAPI,
            "lambda: Router([Mount('/a', routes=[Route('/b', Response())])])",
            "asgi",
            "/a/b",
        ),
    ],
    ids=["flask", "django", "django-404", "starlette"],
)
def test_labelling_adds_nothing_to_a_requests_figures(run, framework, source, make, get, path):
    """A request has no more objects of any type than it has under a `label()` around all of it."""
    result = run(
        source,
        f"""
        import gc
        gc.disable()
        def around(app):
            def whole(path):
                with aprof.label(route="whole"): return {get}(app, path)
            return whole
        def blocks(request):
            for _ in range(2):  # the first fills caches
                with aprof.profiling() as run:
                    for _ in range(20): request({path!r})
            found = collections.Counter()
            for row in run.profile.rows:
                if row.labels and not row.estimated: found[row.type] += row.count
            return found
        make = {make}
        labelled = label_requests(make())
        added = blocks(lambda path: {get}(labelled, path)) - blocks(around(make()))
        print({{type: count for type, count in added.items() if count >= 20}})
        """,
        needs=[framework],
    )
    assert ast.literal_eval(result.stdout) == {}
