import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "hook-secret-123"


class Webhook(ThreadingHTTPServer):
    """Takes Apprise's json:// messages on loopback. `mood` is "takes", "refuses" or "hangs"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mood = "takes"
        self.messages = []
        self.closing = threading.Event()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        super().__exit__(*details)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.mood == "hangs":
            self.server.closing.wait(60)
            return
        if self.server.mood == "takes":
            self.server.messages.append(message)
        self.send_response(200 if self.server.mood == "takes" else 500)
        self.end_headers()

    def log_message(self, *arguments):
        pass
