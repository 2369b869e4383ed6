"""What an idle client connection costs a proxy."""

import http.client
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

from processes import each_private_kib
from traffic import RequestError, Site

# With a limit of 20,000 open files, ebb's proxy begins to close idle connections at 8,666.
CONNECTIONS_OF_A_KIND = 4000
SETTLE_SECONDS = 1


def silent(site: Site) -> socket.socket:
    """A connection that has sent nothing."""
    host, port = site.address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=120)


def kept_alive(site: Site) -> socket.socket:
    """A connection that has carried one request."""
    connection = silent(site)
    connection.sendall(f"GET / HTTP/1.1\r\nhost: {site.host}\r\n\r\n".encode())
    response = http.client.HTTPResponse(connection)
    response.begin()
    body = response.read()
    if response.status != 200:
        raise RequestError(f"{site.host} answered {response.status}: {body!r}")
    return connection


def kib_for_each(connect: Callable[[Site], socket.socket], site: Site, command: str, stack: ExitStack) -> float:
    """The memory that one such connection adds to the processes of `command`. They stay open until `stack` closes."""
    before = sum(each_private_kib(command))
    connections = [stack.enter_context(connect(site)) for _ in range(CONNECTIONS_OF_A_KIND)]
    time.sleep(SETTLE_SECONDS)
    added = sum(each_private_kib(command)) - before
    if not all(map(_is_open, connections)):
        raise RuntimeError(f"{command} has closed idle connections; raise its limit on open files")
    return added / CONNECTIONS_OF_A_KIND


def _is_open(connection: socket.socket) -> bool:
    connection.setblocking(False)
    try:
        connection.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
