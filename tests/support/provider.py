"""A stand-in for the providers' APIs, which rejects a conversation that was edited."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    """Asks for a tool `calls` times, and then answers "Done". `requests` are those it accepted."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = calls
        self.error = None  # a status and a message, with which it then answers
        self.answer = None  # or a status, a whole body and headers
        self.chunks = None  # or the texts of a stream, which then stays open until `released`
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def client(self, sdk_class):
        return sdk_class(base_url=self.url, api_key="none", max_retries=0)

    def accepts(self, request):
        if not self.requests:
            return True
        last = self.requests[-1]
        binding = request.get("thinking", {}).get("block_binding", {})
        drops = binding.get("prefix_mismatch_behavior") == "drop_block"
        extends = request["messages"][: len(last["messages"])] == last["messages"]
        return extends and (drops or request.get("system") == last.get("system"))

    def __exit__(self, *details):
        self.released.set()
        self.shutdown()
        super().__exit__(*details)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(*self.server.answer)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.answer:
            return self._answer(*self.server.answer)
        if self.server.chunks is not None:
            return self._stream(request)
        if self.server.error:
            status, message = self.server.error
            return self._answer(status, {"error": {"message": message}})
        if not self.server.accepts(request):
            return self._answer(400, {"error": {"message": "The history was edited."}})
        self.server.requests.append(request)
        count = len(self.server.requests)
        call = f"call{count}" if count <= self.server.calls else None
        return self._answer(200, _openai(call) if "chat" in self.path else _anthropic(call))

    def _stream(self, request):
        self.server.requests.append(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for text in self.server.chunks:
            chunk = {"choices": [{"index": 0, "delta": {"content": text}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.server.released.wait()

    def _answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


def _openai(call):
    function = {"id": call, "type": "function", "function": {"name": "act", "arguments": "{}"}}
    reply = {"tool_calls": [function]} if call else {"content": "Done"}
    return {"choices": [{"index": 0, "message": {"role": "assistant", **reply}}]}


def _anthropic(call):
    thought = {"type": "thinking", "thinking": "Let me see.", "signature": "signed"}
    use = {"type": "tool_use", "id": call, "name": "act", "input": {}}
    last = use if call else {"type": "text", "text": "Done"}
    return {"type": "message", "role": "assistant", "content": [thought, last]}
