"""A small Python app for the scenario `standby`. It answers as sleeper.rs does to `?resumes=1`, but counts none."""

import os
import signal
import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.send_response_only(200)
        self.send_header("content-length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY)


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
SERVER = ThreadingHTTPServer(("", 8080), Handler)
BODY = f"{socket.gethostname()} {time.time() * 1000:.0f} 0\n".encode()
SERVER.serve_forever()
