"""Who the review's server answers, and when it ends."""

import http.client
import json
import os
import queue
import re
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import pytest

from engram.recall.view import Stores
from engram.web import server
from engram.web.review import ReviewSession


class Client:
    """Speaks to the server as its page does, unless told otherwise."""

    def __init__(self, link):
        self.host = urlsplit(link).netloc
        self.token = parse_qs(urlsplit(link).query)["token"][0]
        self.headers = {"Origin": f"http://{self.host}"}

    def send(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.host, timeout=60)
        given = {name: value for name, value in (self.headers | headers).items() if value is not None}
        connection.request(method, path, body, given)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def call(self, name, body=None, status=200, **headers):
        response = self.send("POST", f"/api/{name}", json.dumps(body or {}), **headers)
        assert response.status == status, response.text
        return json.loads(response.text)

    def enter(self):
        self.headers["Authorization"] = f"Bearer {self.call('enter', {'token': self.token})['pass']}"
        return self

    def sign(self, plan, status=200, **draft):
        keys = [item["key"] for item in plan["items"]]
        return self.call("sign", {"digest": plan["digest"], "approve": keys, "reject": [], **draft}, status)


@pytest.fixture
def waiting(project):
    project.api.propose(content="The zebra cluster runs in Oslo.", scope="team", actor="agent", apply=True)
    return project


def test_nothing_is_sent_without_the_pass_and_the_link_works_once(waiting, serve):
    client = Client(serve()[1])
    page = client.send("GET", f"/?token={client.token}")
    assert page.status == 200 and "zebra" not in page.text
    assert page.getheader("X-Frame-Options") == "DENY"
    assert "frame-ancestors 'none'" in page.getheader("Content-Security-Policy")
    for name in ("plan", "contents", "evidence", "file", "ask", "sign", "dismiss", "finish"):
        client.call(name, status=403)
        client.call(name, status=403, Authorization=f"Bearer {client.token}")
    client.call("enter", {"token": "guess"}, status=403)

    assert "zebra" in client.enter().call("plan")["items"][0]["text"]
    client.call("enter", {"token": client.token}, status=403)


def test_another_host_or_origin_is_refused_even_with_the_pass(waiting, serve):
    client = Client(serve()[1]).enter()
    assert client.send("GET", "/", Host="review.example.com").status == 403
    client.call("plan", status=403, Host="review.example.com")
    for origin in ("http://review.example.com", "http://127.0.0.1:1", "null", None):
        client.call("plan", status=403, Origin=origin)
    client.call("plan", {"edits": "everything"}, status=400)
    client.call("nonsense", status=409)


def test_it_listens_on_one_loopback_address(project, serve):
    address, port = Client(serve()[1]).host.split(":")
    assert address == "127.0.0.1"
    with pytest.raises(OSError):
        socket.create_connection(("127.0.0.2", int(port)), timeout=5)


def test_it_signs_as_web_and_ends_when_nothing_is_left(waiting, serve):
    process, link = serve()
    client = Client(link).enter()
    assert client.sign(client.call("plan"))["ended"]
    assert process.wait(60) == 0 and "signed commit" in process.stdout.read()
    assert waiting.api.log()[0].via == "web" and waiting.api.verify()
    waiting.git("verify-commit", "HEAD")


def test_with_no_terminal_it_obeys_the_policys_force(waiting, serve):
    policy = waiting.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("force: allow", "force: forbid"))
    waiting.run("policy", "apply", stdin="A\n")
    head = waiting.git("rev-parse", "HEAD")
    client = Client(serve()[1]).enter()
    assert "forbids" in client.sign(client.call("plan"), status=409)["error"]
    assert waiting.git("rev-parse", "HEAD") == head and waiting.api.status().waiting == 1


@pytest.mark.parametrize("meanwhile", ["a rival is saved", "it is rejected elsewhere"])
def test_a_changed_store_gives_the_new_plan_and_signs_nothing(waiting, serve, meanwhile):
    client = Client(serve()[1]).enter()
    plan = client.call("plan")
    if meanwhile == "a rival is saved":
        waiting.api.save("knowledge", "The zebra cluster runs in Lima.", force=True)
    else:
        waiting.api.reject(plan["items"][0]["key"].partition(":")[2], "Wrong")
    head = waiting.git("rev-parse", "HEAD")

    answer = client.sign(plan)

    assert not answer["done"] and answer["plan"]["digest"] != plan["digest"]
    assert [item["stamp"] for item in answer["plan"]["items"]] != [plan["items"][0]["stamp"]]
    assert waiting.git("rev-parse", "HEAD") == head


def test_a_passphrase_is_asked_in_the_terminal(waiting, approver):
    pty = pytest.importorskip("pty")
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", approver.key], check=True)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "engram", "review", "--web", "--no-open"]
    process = subprocess.Popen(command, cwd=waiting.path, preexec_fn=lambda: os.login_tty(theirs))
    os.close(theirs)
    links, asked = queue.Queue(), []

    def sit_at_the_terminal():
        with suppress(OSError):
            while shown := os.read(ours, 4096).decode():
                for link in re.findall(r"http://[\w.:/?=-]+", shown):
                    links.put(link)
                if "Enter passphrase" in shown:
                    asked.append(shown)
                    os.write(ours, b"open sesame\n")

    threading.Thread(target=sit_at_the_terminal, daemon=True).start()
    try:
        client = Client(links.get(timeout=60)).enter()
        assert client.sign(client.call("plan"))["done"] and asked
        assert process.wait(60) == 0 and waiting.api.log()[0].via == "web"
    finally:
        process.kill()
        os.close(ours)


def test_an_edit_passes_the_gates(waiting, serve):
    client = Client(serve()[1]).enter()
    key = client.call("plan")["items"][0]["key"]
    token = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"
    draft = {"edits": {key: {"text": f"The token is {token}."}}}
    plan = client.call("plan", draft)
    assert "secret" in plan["items"][0]["blocked"]
    client.sign(plan, **draft)
    assert waiting.api.list().memories == []


def test_a_long_queue_is_planned_a_window_at_a_time(waiting, serve):
    waiting.api.propose(content="Invoices are stored as PDF.", scope="team", actor="agent", apply=True)
    client = Client(serve()[1]).enter()
    first = client.call("plan", {"window": 1})
    assert (len(first["items"]), first["beyond"]) == (1, 1)

    answer = client.sign(first, window=1)

    assert answer["done"] and not answer["ended"] and answer["plan"]["beyond"] == 0
    assert [hit.text for hit in waiting.api.list().memories] == [first["items"][0]["text"]]
    assert answer["plan"]["items"][0]["text"] != first["items"][0]["text"]


def test_it_ends_when_idle(project):
    links = queue.Queue()
    thread = threading.Thread(
        target=server.serve, args=[ReviewSession(Stores(project.path)), links.put, 0], daemon=True
    )
    thread.start()
    host, port = Client(links.get(timeout=60)).host.split(":")
    thread.join(60)
    assert not thread.is_alive()
    with pytest.raises(OSError):
        socket.create_connection((host, int(port)), timeout=5)


def test_the_page_asks_so_other_consent_is_refused(project):
    assert "leave out" in project.run("review", "--web", "--dry-run", status=2).stderr
