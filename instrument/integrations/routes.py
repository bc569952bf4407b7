"""Finds a request's route template in Django, Flask, Starlette and FastAPI, without importing any of them."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..runtime.system.optional_core import is_on, unprofiled
from .request_labels import current_request

UNMATCHED = "(unmatched)"
#: Where middleware usually keeps the application that it wraps.
_INNER = ("app", "application", "wsgi_app", "_app", "__wrapped__")
#: Ends the search where middleware refers back to itself.
_MOST_LAYERS = 16


class Router(NamedTuple):
    #: Returns the route for a WSGI environ or an ASGI scope, before the application sees it.
    find: Callable[[Any], object]
    #: False if `find` only guesses, and the framework gives the route once it has chosen one.
    is_final: bool = True


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _layers(app: object) -> Iterator[Any]:
    for _ in range(_MOST_LAYERS):
        app = getattr(app, "__self__", app)
        yield app
        names = getattr(app, "__dict__", {})
        if (app := next((names[name] for name in _INNER if callable(names.get(name))), None)) is None:
            return


def _set_route(route: str) -> None:
    if request := current_request():
        request.set(route)


# ---- Django ----


def _django_template(route: str) -> str:
    return "/" + route.removeprefix("^").removesuffix("$").removesuffix("\\Z")


def _django_search(resolver: Any, path: str) -> str | None:
    """Finds the route by its patterns alone. Django's `resolve` would run converters, and import modules."""
    is_loaded = not isinstance(resolver.urlconf_name, str) or resolver.urlconf_name in sys.modules
    for entry in resolver.url_patterns if is_loaded else ():
        if found := entry.pattern.regex.search(path):
            is_resolver = hasattr(entry, "urlconf_name")
            rest = _django_search(entry, path[found.end() :]) if is_resolver else ""
            if rest is not None:
                return str(entry.pattern) + rest.removeprefix("^")
    return None


def _django_guess(request: Any) -> str | None:
    """Guesses the route, so that middleware, which runs before Django chooses one, has the label too."""
    path = request.get("PATH_INFO") or request.get("path", "").removeprefix(request.get("root_path", ""))
    route = _django_search(sys.modules["django.urls"].get_resolver(), path.removeprefix("/"))
    return None if route is None else _django_template(route)


@unprofiled
def _note_django_match(match: Any) -> None:
    _set_route(UNMATCHED if match is None else _django_template(match.route or ""))


def _django(handler: Any) -> Router:
    resolve = handler.resolve_request

    def resolve_request(request: Any) -> Any:
        match = None
        try:
            match = resolve(request)
            return match
        finally:
            if is_on():
                _note_django_match(match)

    handler.resolve_request = resolve_request
    return Router(_django_guess, is_final=False)


# ---- Flask ----


@unprofiled
def _note_flask_rule() -> None:
    rule = sys.modules["flask"].request.url_rule
    _set_route(rule.rule if rule else UNMATCHED)


def _flask(app: Any) -> Router:
    def preprocess(endpoint: object, values: object) -> None:
        if is_on():
            _note_flask_rule()

    app.url_value_preprocessors[None].insert(0, preprocess)  # the first of the program's code to run
    return Router(lambda environ: None, is_final=False)


# ---- Starlette and FastAPI ----


def _starlette_search(router: Any, scope: dict[str, Any]) -> str | None:
    """Finds the route as `Router.app` does: the first full match, or else one with another method."""
    fallback = None
    for route in router.routes:
        has_contexts = hasattr(route, "effective_route_contexts")
        for candidate in route.effective_route_contexts() if has_contexts else [route]:
            candidate = getattr(candidate, "starlette_route", None) or candidate
            match, child_scope = candidate.matches(scope)
            template = getattr(candidate, "path", "")
            if match.name == "FULL" and getattr(candidate, "routes", None):
                rest = _starlette_search(candidate, {**scope, **child_scope})
                return None if rest is None else template + rest
            if match.name == "FULL":
                return template + ("/{path}" if is_a(candidate, "starlette.routing", "Mount") else "")
            fallback = fallback or (template if match.name == "PARTIAL" else None)
    return fallback


def router_of(app: object) -> Router | None:
    """Finds the framework in `app`, or inside its middleware, and has it report each route."""
    for layer in _layers(app):
        if is_a(layer, "django.core.handlers.base", "BaseHandler"):
            return _django(layer)
        if is_a(layer, "flask", "Flask"):
            return _flask(layer)
        if is_a(layer, "starlette.applications", "Starlette") or is_a(layer, "starlette.routing", "Router"):
            return Router(lambda scope: _starlette_search(layer, dict(scope)))  # noqa: B023
    return None
