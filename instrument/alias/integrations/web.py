"""Labels the requests of a WSGI or ASGI application with their routes."""

from _aprof.integrations.web import label_requests

__all__ = ["label_requests"]
