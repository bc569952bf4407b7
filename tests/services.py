"""Running real servers on loopback."""

import os
import socket
import sys
import urllib.error
import urllib.request

from support import wait_for

from _aprof.runtime.control import channel
from _aprof.runtime.platform.processes import generations

CONTROL = {"APROF_CONTROL": "1"}
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def with_descendants(pid):
    return [one for generation in generations(pid) for one in generation]


def script(name):
    return os.path.join(os.path.dirname(sys.executable), name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(url, **headers):
    """The status and the body."""
    try:
        with _opener.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def wait_for_port(port):
    def is_open():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    wait_for(is_open)


def start_program(project, *words, env=None):
    """Its output goes to log.txt, since a pipe that no one reads would stop it."""
    launch = (
        "import os, sys; log = os.open('log.txt', os.O_WRONLY | os.O_CREAT | os.O_APPEND); "
        f"os.dup2(log, 1); os.dup2(log, 2); os.execve(sys.argv[1], sys.argv[1:], os.environ | {env or {}})"
    )
    return project.start("-c", launch, *words)


def is_on(pid):
    return channel.ask(pid, "status")[0]["on"]


class Recording:
    """`with Recording(project, pid, how):` leaves what the block did in out.aprof."""

    def __init__(self, project, pid, how, *options):
        self.project, self.pid, self.how, self.options = project, pid, how, options

    def __enter__(self):
        if self.how == "start":
            self.project.aprof("start", self.pid, *self.options)
        else:
            words = "record", self.pid, "--seconds", "300", "-o", "out.aprof", *self.options
            self.client = self.project.start("-m", "aprof", *words)
            said = self.client.stderr.readline()
            said = self.client.stderr.readline() if said.startswith("aprof: attached") else said
            assert said.startswith("Recording"), said
        return self

    def __exit__(self, error, *_):
        if self.how == "start" and not error:
            self.said = self.project.aprof("dump", self.pid, "-o", "out.aprof").stderr
        elif not error:
            self.client.terminate()
            self.said = self.client.communicate(timeout=90)[1]
            assert self.client.returncode == 0, self.said
