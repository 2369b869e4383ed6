"""Greets $TARGET. `ebb new NAME --lang python` copies this example, and adds the WIT files that it needs.

componentize-py generates the modules `wit_world` and `componentize_py_types` from those files.
"""

import os

from componentize_py_types import Ok
from wit_world import exports
from wit_world.imports.types import Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam

MAX_WRITE_BYTES = 4096


# The top level runs once, during the build. So the environment is read in the handler.
class IncomingHandler(exports.IncomingHandler):
    def handle(self, request: IncomingRequest, response_out: ResponseOutparam) -> None:
        print(f"asked for {request.path_with_query()}", flush=True)
        respond(response_out, f"Hello {os.environ.get('TARGET', 'World')}!\n".encode())


def respond(response_out: ResponseOutparam, content: bytes) -> None:
    headers = [("content-type", b"text/plain; charset=utf-8"), ("content-length", str(len(content)).encode())]
    response = OutgoingResponse(Fields.from_list(headers))
    body = response.body()
    ResponseOutparam.set(response_out, Ok(response))
    with body.write() as stream:
        for start in range(0, len(content), MAX_WRITE_BYTES):
            stream.blocking_write_and_flush(content[start : start + MAX_WRITE_BYTES])
    OutgoingBody.finish(body, None)
