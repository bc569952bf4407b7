"""What a service pays: for labels while the profiler is off, and for being recorded now and then.

    python benchmarks/services.py

The second is ten seconds in every ten minutes. The windows are whole, since each has a fixed cost. The time
between them is scaled down: it is measured for a few seconds, and weighted as the whole of it. A plain service
gets the same requests, in turn.
"""

import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from pathlib import Path

from aprof.integrations.celery import label_tasks
from aprof.integrations.web import label_requests

WINDOW, PERIOD, ROUNDS = 10.0, 600.0, 5
SERVICE = """
import django
from django.conf import settings
settings.configure(
    ROOT_URLCONF="shop", ALLOWED_HOSTS=["*"], SECRET_KEY="benchmark",
    REST_FRAMEWORK={"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": [],
                    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"]},
)
django.setup()
import os
from django.core.wsgi import get_wsgi_application
from django.urls import path
from rest_framework import generics, serializers
class Item(serializers.Serializer):
    name = serializers.CharField()
    price = serializers.DecimalField(8, 2)
class Items(generics.ListAPIView):
    serializer_class = Item
    def get_queryset(self):
        return [{"name": str(number), "price": number} for number in range(200)]
urlpatterns = [path("items/", Items.as_view())]
application = get_wsgi_application()
if os.environ.get("APROF_CONTROL"):
    from aprof.integrations.web import label_requests
    application = label_requests(application)
"""


def added_microseconds(plain, labelled):
    best = [min(timeit.repeat(call, number=100_000, repeat=7)) * 10 for call in (plain, labelled)]
    return best[1] - best[0]


def label_costs():
    from celery import Celery

    def wsgi(environ, start_response):
        return []

    async def asgi(scope, receive, send):
        pass

    def calling(app):
        return lambda: app({}, None)

    def awaiting(app):
        scope = {"type": "http"}
        return lambda: next(app(scope, None, None).__await__(), None)

    def task_of(app):
        @app.task(name="task", shared=False)
        def task():
            pass

        app.finalize()
        return task.run

    print("| While off | Added to a request |\n|---|---|")
    for name, plain, labelled in (
        ("WSGI", calling(wsgi), calling(label_requests(wsgi))),
        ("ASGI", awaiting(asgi), awaiting(label_requests(asgi))),
        ("Celery", task_of(Celery()), task_of(label_tasks(Celery()))),
    ):
        print(f"| {name} | {added_microseconds(plain, labelled):.2f} µs |")


class Service:
    def __init__(self, directory, env):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._url = f"http://127.0.0.1:{listener.getsockname()[1]}/items/"
            words = "-m", "gunicorn", "--log-level=error", "-w2", f"-bfd://{listener.fileno()}", "shop"
            self.master = subprocess.Popen(
                [sys.executable, *words], cwd=directory, env=os.environ | env, pass_fds=[listener.fileno()]
            )
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(self):
        self._opener.open(self._url).read()

    def cpu_seconds(self):
        pid = self.master.pid
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(time.clock_gettime(~int(one) << 3 | 2) for one in (pid, *workers))  # clock_getcpuclockid()


def serve_both(services, goes_on):
    """Each gets the same requests, in turn. Returns each one's CPU time."""
    before = [service.cpu_seconds() for service in services]
    while goes_on():
        for service in services:
            service.request()
    return [service.cpu_seconds() - start for service, start in zip(services, before, strict=True)]


def for_seconds(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def recording_cost(directory):
    Path(directory, "shop.py").write_text(SERVICE)
    services = Service(directory, {}), Service(directory, {"APROF_CONTROL": "1"})
    record = sys.executable, "-m", "aprof", "record", str(services[1].master.pid), "--stack", "16"
    try:
        serve_both(services, for_seconds(5))
        never_on = [serve_both(services, for_seconds(2)) for _ in range(5)]
        rounds = []
        for _ in range(ROUNDS):
            words = *record, "--seconds", str(WINDOW), "-o", os.devnull
            began, client = time.monotonic(), subprocess.Popen(words, stderr=subprocess.DEVNULL)
            plain, recorded = serve_both(services, lambda client=client: client.poll() is None)
            seconds = time.monotonic() - began
            assert client.returncode == 0
            plain_off, off = serve_both(services, for_seconds(5))
            rounds.append((recorded / plain, seconds, off / plain_off))
    finally:
        for service in services:
            service.master.send_signal(signal.SIGTERM)
            service.master.wait()
    during, seconds, between = map(statistics.median, zip(*rounds, strict=True))
    overall = (during * seconds + between * (PERIOD - seconds)) / PERIOD
    print("\n| Django REST framework under gunicorn | CPU against plain |\n|---|---|")
    print(f"| Before any window | {statistics.median(off / plain for plain, off in never_on):.3f} |")
    print(f"| The {seconds:.1f} s that a window of {WINDOW:g} s takes in all | {during:.2f} |")
    print(f"| Between windows | {between:.3f} |")
    print(f"| Overall, with a window in every {PERIOD:g} s | {overall:.3f} |")


if __name__ == "__main__":
    label_costs()
    with tempfile.TemporaryDirectory() as directory:
        recording_cost(directory)
