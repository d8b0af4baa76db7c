"""A small web server for inputs that are URLs: `python web.py ADDRESS FOLDER` prints its port.

It wants the login and the token below. What it says of a file depends on how the file's name starts.
It notes who has asked in the file `agents`.
"""

import base64
import hashlib
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOGIN, TOKEN = "ann:pa55word", "t0ken-value"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path[1:].partition("?")
        file = Path(sys.argv[2], name)
        has_login = self.headers.get("Authorization") == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        if not (has_login or query.startswith(f"token={TOKEN}")):
            return self.send_error(403)
        if not file.is_file():
            return self.send_error(404)
        data = file.read_bytes()
        with open("agents", "a") as log:
            print(self.headers.get("User-Agent"), file=log)
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        if name.startswith("tagged"):
            self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        elif name.startswith("dated"):
            self.send_header("Last-Modified", self.date_time_string(file.stat().st_mtime))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer((sys.argv[1], 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
