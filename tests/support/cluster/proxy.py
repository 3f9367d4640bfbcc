"""As a script, a reverse proxy on loopback that limits the size and the speed of uploads.

Usage: proxy.py PORT UPSTREAM MAX_BODY_BYTES BYTES_PER_SECOND
"""

import http.client
import http.server
import sys
import time
from http import HTTPStatus

port, upstream = int(sys.argv[1]), sys.argv[2]
max_body_bytes, bytes_per_second = map(float, sys.argv[3:])


class ProxyHandler(http.server.BaseHTTPRequestHandler):
    def forward_request(self):
        size = int(self.headers.get("Content-Length", 0))
        if size > max_body_bytes:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            return
        body = bytearray()
        while block := self.rfile.read(min(size - len(body), 2**16)):
            body += block
            if self.command == "PUT":
                time.sleep(len(block) / bytes_per_second)
        connection = http.client.HTTPConnection(upstream)
        connection.request(self.command, self.path, body or None, dict(self.headers))
        response = connection.getresponse()
        self.send_response(response.status)
        self.end_headers()
        self.wfile.write(response.read())

    do_GET = do_POST = do_PUT = forward_request

    def log_message(self, *_):
        pass


with http.server.ThreadingHTTPServer(("127.0.0.1", port), ProxyHandler) as server:
    print("ready", flush=True)
    server.serve_forever()
