import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from headrace import Column, Headrace, HeadraceError, Tablet, WriteResult

TABLET = Tablet(device="root.a.b", timestamps=[1], columns=[Column("v", "INT32", [5])])
WRITTEN = (200, {"points": 1, "receipt": "r"}, {})
RESET = None


def refused(status, code, headers=None):
    return status, {"error": {"code": code, "message": "why"}}, headers or {}


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        names = ("Producer-Id", "Producer-Sequence", "Idempotency-Key")
        self.server.calls.append((time.monotonic(), tuple(self.headers[name] for name in names)))
        reply = self.server.replies.pop(0)
        if reply is RESET:
            self.close_connection = True
            return
        status, content, headers = reply
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as http:
        http.calls = []
        Thread(target=http.serve_forever, args=(0.01,)).start()
        with Headrace(f"http://127.0.0.1:{http.server_port}") as http.client:
            yield http
        http.shutdown()


def test_a_write_is_tried_again_under_one_sequence_no_sooner_than_it_is_told(server):
    busy = refused(429, "OVERLOADED", {"Retry-After": "1"})
    server.replies = [busy, RESET, (502, "a proxy", {}), WRITTEN]
    assert server.client.write([TABLET]) == WriteResult(1, "r")
    times, ids = zip(*server.calls, strict=True)
    assert times[1] - times[0] >= 1
    assert len(ids[0][0]) == 32
    assert ids == ((ids[0][0], "1", None),) * 4


def test_writes_are_numbered_unless_they_have_a_key_and_anew_after_a_fork(server, monkeypatch):
    server.replies = [WRITTEN] * 4
    for key in (None, "mine", None):
        server.client.write([TABLET], idempotency_key=key)
    monkeypatch.setattr("os.getpid", lambda: -1)
    server.client.write([TABLET])
    first, keyed, second, forked = (ids for _, ids in server.calls)
    assert (keyed, second) == ((None, None, "mine"), (first[0], "2", None))
    assert forked[0] not in (None, first[0])


@pytest.mark.parametrize(("status", "code"), [(400, "INVALID_VALUE"), (503, "NOT_CONFIGURED")])
def test_a_lasting_refusal_is_raised_at_once(server, status, code):
    server.replies = [refused(status, code), WRITTEN]
    with pytest.raises(HeadraceError) as raised:
        server.client.write([TABLET])
    assert (raised.value.status, raised.value.code) == (status, code)


def test_a_statement_that_may_change_something_is_not_repeated(server):
    server.replies = [RESET, WRITTEN]
    with pytest.raises(HeadraceError, match="NETWORK"):
        server.client.sql("DELETE FROM root.**")
    assert len(server.calls) == 1
