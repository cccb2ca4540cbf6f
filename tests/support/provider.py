"""A stand-in for OpenAI's and Anthropic's APIs, which rejects a conversation that was edited."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    """Asks for a tool `calls` times, and then answers "Done". `requests` are those it accepted."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = calls
        self.error = None  # a status and a message, with which it then answers
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def client(self, sdk_class):
        url = f"http://127.0.0.1:{self.server_port}"
        return sdk_class(base_url=url, api_key="none", max_retries=0)

    def accepts(self, request):
        if not self.requests:
            return True
        last = self.requests[-1]
        binding = request.get("thinking", {}).get("block_binding", {})
        drops = binding.get("prefix_mismatch_behavior") == "drop_block"
        extends = request["messages"][: len(last["messages"])] == last["messages"]
        return extends and (drops or request.get("system") == last.get("system"))

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.error:
            status, message = self.server.error
            return self._answer(status, {"error": {"message": message}})
        if not self.server.accepts(request):
            return self._answer(400, {"error": {"message": "The history was edited."}})
        self.server.requests.append(request)
        count = len(self.server.requests)
        call = f"call{count}" if count <= self.server.calls else None
        return self._answer(200, _openai(call) if "chat" in self.path else _anthropic(call))

    def _answer(self, status, body):
        self.send_response(status)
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
