"""Guesses a request's route as it arrives, to label the middleware that runs before a framework chooses one.

It reads patterns alone. A framework's own matching would run the program's converters, and import modules.
"""

import sys
from typing import Any

from .routes import ANY_PATH, AppMap, Kind, django_template, is_mount, loaded_class
from .web_requests import below, position_of

#: The route of every request to an application of an unknown framework.
ANY = "(any)"


def _django_search(resolver: Any, path: str) -> str | None:
    is_loaded = not isinstance(resolver.urlconf_name, str) or resolver.urlconf_name in sys.modules
    for entry in resolver.url_patterns if is_loaded else ():
        if hasattr(entry.pattern, "language_prefix"):  # its own regex is for the last request's language
            language = path.partition("/")[0]
            is_language = language in dict(sys.modules["django.conf"].settings.LANGUAGES)
            if not is_language and entry.pattern.prefix_default_language:
                continue
            route = f"{language}/" if is_language else ""
            end = len(route)
        elif found := entry.pattern.regex.search(path):
            route, end = str(entry.pattern), found.end()
        else:
            continue
        rest = _django_search(entry, path[end:]) if hasattr(entry, "urlconf_name") else ""
        if rest is not None:
            return route + rest.removeprefix("^")
    return None


class _Guesser:
    def __init__(self, apps: AppMap, given: dict[str, Any]) -> None:
        self._apps, self._given = apps, given
        self._is_websocket = given.get("type") == "websocket"
        self._method = given.get("method") or given.get("REQUEST_METHOD")

    def _host(self) -> str:
        hosts = (value.decode("latin-1") for name, value in self._given.get("headers", ()) if name == b"host")
        return str(next(hosts, self._given.get("HTTP_HOST", ""))).partition(":")[0]

    def behind(self, middleware: object, prefix: str, path: str) -> str | None:
        held, named = self._apps.behind(middleware)
        if not held:
            guess = self._in_app(named[0], prefix, path) if len(named) == 1 and not prefix else None
            return guess or (prefix + ANY_PATH if prefix else ANY)
        # Channels usually stands beside Django, and takes only the websockets.
        beside = Kind.DJANGO if self._is_websocket else Kind.CHANNELS
        held = [app for app in held if self._apps.kind_of(app) is not beside]
        return self._in_app(held[0], prefix, path) if len(held) == 1 else None

    def _in_app(self, app: Any, prefix: str, path: str) -> str | None:
        match self._apps.kind_of(app):
            case Kind.DJANGO:
                route = _django_search(sys.modules["django.urls"].get_resolver(), path.removeprefix("/"))
                return None if route is None else prefix + django_template(route)
            case Kind.DISPATCHER:
                mounts = [mount for mount in app.mounts if f"{path}/".startswith(f"{mount}/")]
                mount = max(mounts, key=len, default="")
                return self.behind(app.mounts.get(mount, app.app), prefix + mount, path[len(mount) :])
            case Kind.STARLETTE:
                own_root = (getattr(app, "root_path", None) or "").rstrip("/")
                return self._in_app(app.router, prefix, below(own_root, path))
            case Kind.STARLETTE_ROUTER:
                return self._in_starlette(self._apps.routes[id(app)], prefix, path)
        return None

    def _in_starlette(self, routes: list[Any], prefix: str, path: str) -> str | None:
        """Returns the first route for the path and the method, or else the first for the path."""
        fallback = None
        for route in routes:
            if hasattr(route, "host_regex") and route.host_regex.match(self._host()):
                return self._in_mount(route.app, prefix, path)
            if not (found := hasattr(route, "path_regex") and route.path_regex.match(path)):
                continue
            if is_mount(route):
                return self._in_mount(route.app, prefix + route.path, "/" + found["path"])
            if isinstance(route, loaded_class("starlette.routing", "WebSocketRoute")) == self._is_websocket:
                if not getattr(route, "methods", None) or self._method in route.methods:
                    return prefix + str(route.path)
                fallback = fallback or prefix + route.path
        return fallback

    def _in_mount(self, app: object, prefix: str, path: str) -> str | None:
        return self.behind(app, prefix, path) if self._apps.behind(app).held else prefix + ANY_PATH


def guess_route(apps: AppMap, root: object, prefix: str, given: dict[str, Any]) -> str | None:
    """Returns the route that an environ or a scope matches as it stands, or None if that is not clear."""
    return _Guesser(apps, given).behind(root, prefix, position_of(given).rest)
