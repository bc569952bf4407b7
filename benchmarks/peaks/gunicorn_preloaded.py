"""Three workers share a table that the master loaded. Each keeps a cache, and copies the rows that it reads."""

import os
import signal
import socket
import threading
import urllib.request

import flask
from gunicorn.app.base import BaseApplication

WORKERS = 3
TABLE = [f"{n:0200}" for n in range(200_000)]
MODEL = b"w" * 120_000_000  # lean: pass
CACHE = []
app = flask.Flask(__name__)
listener = socket.create_server(("127.0.0.1", 0))
URL = f"http://127.0.0.1:{listener.getsockname()[1]}/"


@app.get("/")
def search():
    return str(sum(len(row) for row in TABLE))


def warm_up(worker):
    CACHE.append(b"c" * 30_000_000)  # lean: pass
    search()


def send_requests():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(150):
        direct.open(URL).read()
    os.kill(os.getpid(), signal.SIGTERM)


class Server(BaseApplication):
    def load_config(self):
        self.cfg.set("bind", f"fd://{listener.detach()}")
        self.cfg.set("workers", WORKERS)
        self.cfg.set("preload_app", True)
        self.cfg.set("post_worker_init", warm_up)
        # Python's shutdown copies more pages, and comes after aprof's profile is complete.
        self.cfg.set("worker_exit", lambda server, worker: worker.pid == os.getpid() and os._exit(0))
        self.cfg.set("when_ready", lambda server: threading.Timer(1, send_requests).start())

    def load(self):
        return app


Server().run()
