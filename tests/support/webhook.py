import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "hook-secret-123"


class Webhook(ThreadingHTTPServer):
    """Takes pushes and heartbeats on loopback. `mood` is "takes", "refuses" or "hangs"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mood = "takes"
        self.refused_words = set()  # it refuses any message that has one of these
        self.reply = b""
        self.messages = []
        self.fetches = []
        self.closing = threading.Event()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    @property
    def types(self):
        return [message["type"] for message in self.messages]

    @property
    def lines(self):
        return [line for message in self.messages for line in message["message"].splitlines()]

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        super().__exit__(*details)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", self.path.partition("?")[2])
            self.end_headers()
        else:
            self._answer(self.server.fetches, (self.path, self.headers["Authorization"]))
            if self.path == "/unknown":
                self.wfile.write(b"OK (not found)")

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_refused = any(word in message["message"] for word in self.server.refused_words)
        self._answer(self.server.messages, message, is_refused)
        if self.server.reply:
            self.wfile.write(self.server.reply)

    def _answer(self, taken, entry, forbidden=False):
        if self.server.mood == "hangs":
            self.server.closing.wait(60)
            return
        status = 403 if forbidden else 200 if self.server.mood == "takes" else 500
        if status == 200:
            taken.append(entry)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass
