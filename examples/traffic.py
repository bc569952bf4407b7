"""Stands for a service's users: it requests each path in turn, over a Unix socket, until the server has gone.

python traffic.py SOCKET PATH...
"""

import contextlib
import itertools
import socket
import sys

with contextlib.suppress(OSError):
    for path in itertools.cycle(sys.argv[2:]):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(sys.argv[1])
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            while connection.recv(65536):
                pass
