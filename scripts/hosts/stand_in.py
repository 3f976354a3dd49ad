"""A stand-in for a model, on loopback, that speaks the four APIs which the agent hosts use.

It keeps every request, and answers each with whatever a function of yours returns: some text, or one tool call.
It is also the hosts' proxy, and refuses every tunnel, so that nothing they send leaves this machine.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

Event = dict[str, Any]
_numbers = count(1)


@dataclass
class Call:
    """A tool call. Its arguments are plain text for a tool that takes no JSON, such as Codex's `apply_patch`."""

    name: str
    arguments: dict[str, Any] | str
    namespace: str = ""
    # What the answer claims that its request held. A host that sees its context full compacts it.
    input_tokens: int = 1


@dataclass
class Request:
    path: str
    body: dict[str, Any]

    @property
    def text(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)


Answer = str | Call


class StandIn(ThreadingHTTPServer):
    def __init__(self, respond: Callable[[Request], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"


@contextmanager
def stand_in(respond: Callable[[Request], Answer]) -> Iterator[StandIn]:
    with StandIn(respond) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def log_message(self, format: str, *arguments: Any) -> None:
        """Keeps the server quiet."""

    def do_CONNECT(self) -> None:
        self._send(403, "application/json", "{}")

    def do_GET(self) -> None:
        self._send(404, "application/json", "{}")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        for ending, speak in _APIS.items():
            if path.endswith(ending):
                request = Request(path, json.loads(data))
                self.server.requests.append(request)
                events = speak(self.server.respond(request))
                if ending == ":generateContent":
                    return self._send(200, "application/json", json.dumps(events[0]))
                return self._send(200, "text/event-stream", _stream(events))
        return self._send(404, "application/json", "{}")

    def _send(self, status: int, kind: str, text: str) -> None:
        data = text.encode()
        # A host that has finished does not wait for its last answers.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)


def _stream(events: list[Event]) -> str:
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    if "choices" in events[0]:
        lines.append("data: [DONE]\n\n")
    return "".join(lines)


def _input_tokens(answer: Answer) -> int:
    return answer.input_tokens if isinstance(answer, Call) else 1


def _anthropic_messages(answer: Answer) -> list[Event]:
    number = next(_numbers)
    usage = {"input_tokens": _input_tokens(answer), "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "stand-in", "usage": usage}
    if isinstance(answer, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": answer.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        stop = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": answer}
        stop = "end_turn"
    return [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai_responses(answer: Answer) -> list[Event]:
    number = next(_numbers)
    item: Event = {"id": f"item_{number}"}
    if isinstance(answer, str):
        item |= {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
    else:
        item |= {"call_id": f"call_{number}", "name": answer.name}
        if answer.namespace:
            item["namespace"] = answer.namespace
        if isinstance(answer.arguments, str):
            item |= {"type": "custom_tool_call", "input": answer.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(answer.arguments)}
    usage = {"input_tokens": _input_tokens(answer), "output_tokens": 1, "total_tokens": _input_tokens(answer) + 1}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _openai_chat(answer: Answer) -> list[Event]:
    number = next(_numbers)
    delta: Event = {"role": "assistant"}
    if isinstance(answer, Call):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]
        stop = "tool_calls"
    else:
        delta["content"] = answer
        stop = "stop"
    chunk = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 0, "model": "stand-in"}
    usage = {"prompt_tokens": _input_tokens(answer), "completion_tokens": 1, "total_tokens": _input_tokens(answer) + 1}
    return [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
    ]


def _gemini(answer: Answer) -> list[Event]:
    part: Event = {"text": answer}
    if isinstance(answer, Call):
        part = {"functionCall": {"name": answer.name, "args": answer.arguments}}
    tokens = _input_tokens(answer)
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 1, "totalTokenCount": tokens + 1}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_APIS = {
    "/messages": _anthropic_messages,
    "/responses": _openai_responses,
    "/chat/completions": _openai_chat,
    ":streamGenerateContent": _gemini,
    ":generateContent": _gemini,
}
