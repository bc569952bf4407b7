"""One line that labels each request of a WSGI or ASGI application with its route template."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..runtime.system import debug
from ..runtime.system.errors import OptionError, warn
from ..runtime.system.optional_core import is_on, unprofiled
from .app_search import Layer
from .route_guesses import guess_route
from .routes import AppMap, Kind, loaded_class
from .web_requests import UNMATCHED, Request, running_request
from .wsgi_bodies import labelled_body

_App = TypeVar("_App")
#: The most requests that no framework routes, between two searches for applications.
_MOST_MISSES = 1024


class _Middleware(Layer):
    """While the profiler is off, this costs one call and one test."""

    def __init__(self, app: Any, root: object, route: Callable[[Any], object] | None) -> None:
        self.__wrapped__, self.route_function = app, route
        self._root, self._has_warned = root, False
        self._apps: AppMap | None = None
        self._misses, self._misses_allowed = 0, 1

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def _current_apps(self) -> AppMap:
        """Searches again, ever more seldom, while no framework routes: middleware may make one late."""
        old = self._apps
        if old is not None and self._misses < self._misses_allowed and not old.is_outdated():
            return old
        self._apps = new = AppMap(self._root)
        has_grown = old is None or len(new) > len(old)
        self._misses_allowed = 1 if has_grown else min(2 * self._misses_allowed, _MOST_MISSES)
        self._misses = 0
        return new

    def _label(self, request: Request, given: dict[str, Any]) -> None:
        request.prefix += request.move_to(given)
        if self.route_function:
            found = self.route_function(given)
            request.settle(UNMATCHED if found is None else request.prefix + str(found))
            return
        apps = self._current_apps()
        guess = guess_route(apps, self._root, request.prefix, given)
        if guess is not None and len(apps) == 0:  # no framework is there to correct it
            request.settle(guess)
        else:
            request.expect(guess)

    @unprofiled
    def _begin(self, given: dict[str, Any]) -> Request | None:
        """Returns None inside another request, as when one labelled application is mounted in a second."""
        outer = running_request()
        request = outer if outer and outer.includes(self, given) else Request(self, given)
        try:
            if not request.is_counted:
                self._label(request, given)
            if request is not outer and isinstance(self, _Asgi):
                request.remember_task()
        except Exception as error:  # no request may fail for the sake of its label
            debug.log_swallowed(error)
            if self.route_function:
                request.settle(UNMATCHED)
                if not self._has_warned:
                    self._has_warned = True
                    warn(f"requests whose route cannot be found are labelled {UNMATCHED}: {error!r}")
        return None if request is outer else request

    @unprofiled
    def _end(self, request: Request) -> None:
        self._misses += not request.is_routed
        request.count()
        request.suspend()


class _Wsgi(_Middleware):
    def __call__(self, environ: dict[str, Any], start_response: Any) -> Any:
        if not is_on() or not (request := self._begin(environ)):
            return self.__wrapped__(environ, start_response)
        try:
            body = self.__wrapped__(environ, start_response)
        except BaseException:
            self._end(request)
            raise
        return self._hand_over(request, environ, body)

    @unprofiled
    def _hand_over(self, request: Request, environ: dict[str, Any], body: Any) -> Any:
        with debug.swallow(Exception):  # from the body's own `__getattr__`
            body = labelled_body(body, environ, request)
            self._misses += not request.is_routed
            request.suspend()
            return body
        self._end(request)
        return body


class _Asgi(_Middleware):
    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        if not is_on() or scope["type"] == "lifespan" or not (request := self._begin(scope)):
            return await self.__wrapped__(scope, receive, send)
        try:
            return await self.__wrapped__(scope, receive, send)
        finally:
            self._end(request)


def _is_asgi(app: Any) -> bool:
    if inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(app.__call__):
        return True
    try:
        return list(inspect.signature(app).parameters)[:1] == ["scope"]
    except ValueError:
        return False


def label_requests(app: _App, route: Callable[[Any], object] | None = None) -> _App:
    """`application = label_requests(application)` labels each request with `route`.

    The value is the route's template in Django, Channels, Flask, Starlette and FastAPI, after the prefix of
    any mount. For any other framework, give a function `route` that finds it from the WSGI environ or the
    ASGI scope.
    """
    given: Any = app
    if not callable(given) or not (route is None or callable(route)):
        raise OptionError(
            f"label_requests() takes a WSGI or ASGI application, and a function for `route`, not {app!r}."
        )
    if isinstance(given, _Middleware) or getattr(given, "__dict__", {}).get("_aprof_labels_requests"):
        return app
    # These two stay the objects that they are, since programs go on adding routes to them.
    if isinstance(app, loaded_class(*Kind.FLASK.value)):
        given.wsgi_app = _Wsgi(given.wsgi_app, given.wsgi_app, route)
    elif isinstance(app, loaded_class(*Kind.STARLETTE.value)):
        build = given.build_middleware_stack
        given.build_middleware_stack = lambda: _Asgi(build(), app, route)
        given.middleware_stack = given.middleware_stack and _Asgi(given.middleware_stack, app, route)
    else:
        return cast(_App, (_Asgi if _is_asgi(app) else _Wsgi)(app, app, route))
    given._aprof_labels_requests = True
    return app
