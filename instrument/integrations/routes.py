"""Has Django, Channels, Flask, Starlette and FastAPI report the route that they match, and imports none.

Only objects that a labelled application leads to are hooked, once the profiler is on. A hook does nothing
outside a labelled request.
"""

import sys
from collections.abc import Callable, Iterator, Sized
from enum import Enum
from functools import partial, wraps
from typing import Any

from ..runtime.system import debug
from ..runtime.system.optional_core import is_on, unprofiled
from .app_search import Behind, apps_behind
from .web_requests import Request, running_request

#: Stands for every path of an application that is mounted, and whose routes are not known.
ANY_PATH = "/{path}"


class Kind(Enum):
    """The classes that choose where a request goes, by module and name."""

    DJANGO = "django.core.handlers.base", "BaseHandler"
    CHANNELS = "channels.routing", "URLRouter"
    FLASK = "flask", "Flask"
    DISPATCHER = "werkzeug.middleware.dispatcher", "DispatcherMiddleware"
    STARLETTE = "starlette.applications", "Starlette"
    STARLETTE_ROUTER = "starlette.routing", "Router"


def loaded_class(module: str, name: str) -> Any:
    """Returns the class, or what `isinstance` takes for no class if its module has not been imported."""
    return getattr(sys.modules.get(module), name, ())


def is_mount(route: object) -> bool:
    return isinstance(route, tuple(loaded_class("starlette.routing", name) for name in ("Mount", "Host")))


def django_template(route: str) -> str:
    return "/" + route.removeprefix("^").removesuffix("$").removesuffix("\\Z")


# ---- Hooks. Each has the parameters of what it wraps, since `*arguments` would allocate a tuple. ----

_Note = Callable[[Request, Any], None]
_Hook = Callable[[Any, _Note], Callable[..., Any]]


@unprofiled
def _report(note: _Note, subject: object) -> None:
    with debug.swallow(Exception):  # no request may fail for the sake of its label
        if (request := running_request()) and not request.is_counted:
            note(request, subject)


def _before_asgi_call(inner: Any, note: _Note) -> Callable[..., Any]:
    def hook(scope: Any, receive: Any, send: Any) -> Any:
        if is_on():
            _report(note, scope)
        return inner(scope, receive, send)

    return hook


def _before_call(inner: Any, note: _Note) -> Callable[..., Any]:
    def hook(*arguments: Any) -> Any:  # they differ between versions of Flask
        if is_on():
            _report(note, None)
        return inner(*arguments)

    return hook


def _after_resolving(inner: Any, note: _Note) -> Callable[..., Any]:
    def hook(request: Any) -> Any:
        try:
            return inner(request)
        finally:
            if is_on():
                _report(note, request)

    return hook


def _hook(owner: object, name: str, make: _Hook, note: _Note) -> None:
    """Wraps one object's method or attribute, in place of any earlier hook on it."""
    with debug.swallow(AttributeError):  # a class of the program's may forbid it
        inner = _unhooked(getattr(owner, name))
        if not hasattr(inner, "_aprof_hook"):  # it is still there if another tool has wrapped the hook
            hook: Any = wraps(inner)(make(inner, note))
            hook._aprof_hook = id(hook)
            setattr(owner, name, hook)


def _unhooked(app: Any) -> Any:
    return app.__wrapped__ if getattr(app, "_aprof_hook", None) == id(app) else app


# ---- What each framework has matched ----


def _note_django(request: Request, django_request: Any) -> None:
    match = django_request.resolver_match
    if match:
        request.prefix += request.move_to(getattr(django_request, "scope", None) or django_request.META)
    request.matched(match and django_template(match.route or ""))


def _note_flask(request: Request, _: None) -> None:
    flask_request = sys.modules["flask"].request
    rule = flask_request.url_rule
    if rule:
        request.prefix += request.move_to(flask_request.environ)
    request.matched(rule and rule.rule)


def _note_channels(router: object, entry: Any, inner: list[Any], request: Request, scope: Any) -> None:
    route = request.patterns.get(id(router), "") + str(entry.pattern).removeprefix("^")
    request.patterns |= dict.fromkeys(map(id, inner), route)
    if not inner:
        request.prefix += request.move_to(scope)
        request.matched(django_template(route))


def _note_starlette(route: Any, inner: Behind | None, request: Request, scope: Any) -> None:
    """Notes a route, or a mount and what is behind it."""
    included = scope.get("fastapi", {}).get("effective_route_context")
    if included and included.original_route is route:  # this has the prefixes of `include_router`
        route = included.starlette_route or included
    template = getattr(route, "path", "")
    moved = request.move_to(scope)
    if inner is None:
        request.prefix += moved
        request.matched(template)
        return
    # What was moved ends with this mount's own segments, for which its template stands.
    earlier = "" if ":path}" in template else moved.rsplit("/", template.count("/"))[0]
    request.prefix += earlier + template
    if not inner.held:
        (request.expect if inner.named else request.settle)(request.prefix + ANY_PATH)


def _note_no_route(request: Request, scope: Any) -> None:
    request.matched(None)


class AppMap:
    """The applications and routes that `root` leads to. Making it hooks them."""

    def __init__(self, root: object) -> None:
        self._classes = [(kind, loaded_class(*kind.value)) for kind in Kind]
        self._behind: dict[int, tuple[object, Behind]] = {}
        self._hooked: dict[int, object] = {}
        self._sizes: list[tuple[Sized, int]] = []
        #: By the id of a router of Starlette's, its routes with their whole paths.
        self.routes: dict[int, list[Any]] = {}
        self.behind(root)

    def __len__(self) -> int:
        return len(self._hooked)

    def is_outdated(self) -> bool:
        """Whether the program has since added a route or a mount."""
        return any(len(table) != size for table, size in self._sizes)

    def kind_of(self, app: object) -> Kind | None:
        kind = next((kind for kind, base in self._classes if issubclass(type(app), base)), None)
        # Django's handlers of static files are middleware.
        return None if kind is Kind.DJANGO and "application" in vars(app) else kind

    def behind(self, middleware: object) -> Behind:
        if id(middleware) not in self._behind:
            found = apps_behind(middleware, lambda value: self.kind_of(value) is not None)
            self._behind[id(middleware)] = middleware, found
            for app in found.held + found.named:
                if id(app) not in self._hooked:
                    self._hooked[id(app)] = app
                    with debug.swallow(Exception):  # the other applications can still be labelled
                        self._hook_app(app)
        return self._behind[id(middleware)][1]

    def _watched(self, table: Any) -> list[Any]:
        self._sizes.append((table, len(table)))
        return list(table)

    def _hook_app(self, app: Any) -> None:
        match self.kind_of(app):
            case Kind.DJANGO:
                _hook(app, "resolve_request", _after_resolving, _note_django)
            case Kind.CHANNELS:
                for entry in self._watched(app.routes):
                    inner = self.behind(_unhooked(entry.callback)).held
                    _hook(entry, "callback", _before_asgi_call, partial(_note_channels, app, entry, inner))
            case Kind.FLASK:
                _hook(app, "preprocess_request", _before_call, _note_flask)
                self.behind(vars(app).get("wsgi_app"))
            case Kind.DISPATCHER:
                for mounted in app.app, *map(app.mounts.get, self._watched(app.mounts)):
                    self.behind(mounted)
            case Kind.STARLETTE:
                self.behind(app.router)
                self.behind(app.user_middleware)
            case Kind.STARLETTE_ROUTER:
                self.routes[id(app)] = list(self._hook_starlette_routes(app))
                self.behind(_unhooked(app.default))
                _hook(app, "default", _before_asgi_call, _note_no_route)

    def _watch_included(self, router: Any) -> None:
        for route in self._watched(router.routes):
            if hasattr(route, "original_router"):
                self._watch_included(route.original_router)

    def _hook_starlette_routes(self, router: Any) -> Iterator[Any]:
        self._watch_included(router)
        for entry in list(router.routes):
            if hasattr(entry, "effective_route_contexts"):  # a router that FastAPI includes without copying
                for included in entry.effective_route_contexts():
                    self._hook_starlette_route(included.starlette_route or included.original_route)
                    yield included.starlette_route or included
            else:
                self._hook_starlette_route(entry)
                yield entry

    def _hook_starlette_route(self, route: Any) -> None:
        inner = self.behind(route.app) if is_mount(route) else None
        if inner is not None or hasattr(route, "path"):
            _hook(route, "handle", _before_asgi_call, partial(_note_starlette, route, inner))
