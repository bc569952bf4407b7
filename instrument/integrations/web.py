"""One line that labels each request of a WSGI or ASGI application with its route template."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from ..runtime.system import debug
from ..runtime.system.errors import OptionError, warn
from ..runtime.system.optional_core import is_on, unprofiled
from .request_labels import RequestLabel, begin_request, switch_labels
from .routes import UNMATCHED, Router, is_a, router_of

_App = TypeVar("_App")
_EVERY_ROUTE = Router(lambda request: "(any)")


class _Middleware:
    """While the profiler is off, this costs one call and one test."""

    def __init__(self, app: Any, router: Router) -> None:
        self.__wrapped__, self._router, self._has_warned = app, router, False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    @unprofiled
    def _begin(self, request: Any) -> tuple[RequestLabel | None, str]:
        request_label = begin_request()
        if not request_label:
            return None, ""
        try:
            found = self._router.find(request)
            route = UNMATCHED if found is None else str(found)
        except Exception as error:  # no request may fail for the sake of its label
            debug.log_swallowed(error)
            found, route = None, UNMATCHED
            if not self._has_warned:
                self._has_warned = True
                warn(f"requests whose route cannot be found are labelled {UNMATCHED}: {error!r}")
        if found is not None or self._router.is_final:
            request_label.set(route, self._router.is_final)
        return request_label, route


class _LabelledBody:
    """A streamed response, which has its request's label while each chunk is made."""

    def __init__(self, body: Any, label: int) -> None:
        self._body, self._label = body, label
        self._chunks: Iterator[bytes] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_body"), name)

    def __iter__(self) -> "_LabelledBody":
        return self

    def __next__(self) -> bytes:
        before = switch_labels(self._label)
        try:
            if self._chunks is None:
                self._chunks = iter(self._body)
            return next(self._chunks)
        finally:
            self._label = switch_labels(before)


@unprofiled
def _labelled_body(body: Any, environ: dict[str, Any], label: int) -> Any:
    """Wraps a streamed body. A file or a body with a length stays as it is: servers test for those."""
    file_wrapper = environ.get("wsgi.file_wrapper")
    is_file = hasattr(body, "read") or (isinstance(file_wrapper, type) and isinstance(body, file_wrapper))
    is_ready = hasattr(body, "__len__") or getattr(body, "streaming", None) is False
    return body if is_file or is_ready else _LabelledBody(body, label)


class _Wsgi(_Middleware):
    def __call__(self, environ: dict[str, Any], start_response: Any) -> Any:
        if not is_on():
            return self.__wrapped__(environ, start_response)
        request_label, route = self._begin(environ)
        try:
            body = self.__wrapped__(environ, start_response)
        finally:
            if request_label:
                request_label.end(route)
        return _labelled_body(body, environ, request_label.label) if request_label else body


class _Asgi(_Middleware):
    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        if not is_on() or scope["type"] == "lifespan":
            return await self.__wrapped__(scope, receive, send)
        request_label, route = self._begin(scope)
        try:
            return await self.__wrapped__(scope, receive, send)
        finally:
            if request_label:
                request_label.end(route)


def _is_asgi(app: Any) -> bool:
    if inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(app.__call__):
        return True
    try:
        return list(inspect.signature(app).parameters)[:1] == ["scope"]
    except ValueError:
        return False


def label_requests(app: _App, route: Callable[[Any], object] | None = None) -> _App:
    """`application = label_requests(application)` labels each request with `route`.

    The value is the route's template in Django, Flask, Starlette and FastAPI. For any other framework, give
    a function `route` that finds it from the WSGI environ or the ASGI scope.
    """
    given: Any = app
    if not callable(given) or not (route is None or callable(route)):
        raise OptionError(
            f"label_requests() takes a WSGI or ASGI application, and a function for `route`, not {app!r}."
        )
    if isinstance(given, _Middleware) or getattr(given, "__dict__", {}).get("_aprof_labels_requests"):
        return app
    router = Router(route) if route else router_of(app) or _EVERY_ROUTE
    # These two stay the objects that they are, since programs go on adding routes to them.
    if is_a(app, "flask", "Flask"):
        given.wsgi_app = _Wsgi(given.wsgi_app, router)
    elif is_a(app, "starlette.applications", "Starlette"):
        build = given.build_middleware_stack
        given.build_middleware_stack = lambda: _Asgi(build(), router)
        given.middleware_stack = given.middleware_stack and _Asgi(given.middleware_stack, router)
    else:
        return cast(_App, (_Asgi if _is_asgi(app) else _Wsgi)(app, router))
    given._aprof_labels_requests = True
    return app
