# Needs: ujson==5.12.0
# Report: https://github.com/ultrajson/ultrajson/pull/727
# Right: ujson.dump loses its reference to the encoded str when the file's write() raises
# Function: objToJSONFile objToJSON
# Fixed: ujson==5.12.1
import contextlib

import ujson


class Client:
    def __init__(self, connected):
        self.connected = connected

    def write(self, text):
        if not self.connected:
            raise BrokenPipeError


def reply(n, client):
    rows = [{"id": n + k, "name": "tea"} for k in range(40)]
    with contextlib.suppress(BrokenPipeError):
        ujson.dump(rows, client)


for n in range(80_000):
    reply(n, Client(n % 5 != 0))
