"""Who the review's server answers, and when it ends."""

import http.client
import json
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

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

    def keep(self, item, **change):
        return self.call("keep", {"changes": [{"key": item["key"], **change}], "page": str(uuid4()), "earlier": 0})

    def approve_all(self):
        """Returns the plan as the signing dialog would then have it."""
        for item in self.call("plan")["items"]:
            self.keep(item, answer="approve", stamp=item["stamp"], about=item["text"])
        return self.call("plan")

    def sign(self, plan):
        return self.call("sign", {"seal": plan["seal"], "branch": plan["branch"]})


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
    for name in ("plan", "contents", "evidence", "form", "replay", "keep", "ask", "sign", "dismiss", "finish"):
        client.call(name, status=403)
        client.call(name, status=403, Authorization=f"Bearer {client.token}")
    client.call("enter", {"token": "guess"}, status=403)

    assert "zebra" in client.enter().call("plan")["items"][0]["text"]
    client.call("enter", {"token": client.token}, status=403)


def test_another_host_or_origin_is_refused_even_with_the_pass(waiting, serve):
    client = Client(serve()[1]).enter()
    for host in ("review.example.com", "localhost.example.com", "127.0.0.1.example.com:80", "[", ""):
        assert client.send("GET", "/", Host=host).status == 403
        client.call("plan", status=403, Host=host, Origin=f"http://{host}")
    for origin in ("http://review.example.com", "http://127.0.0.1:1", "null", None):
        client.call("plan", status=403, Origin=origin)
    client.call("plan", {"edits": "everything"}, status=400)
    client.call("nonsense", status=409)


def test_it_listens_on_one_loopback_address(project, serve):
    address, port = Client(serve()[1]).host.split(":")
    assert address == "127.0.0.1"
    with pytest.raises(OSError):
        socket.create_connection(("127.0.0.2", int(port)), timeout=5)


def test_the_port_can_be_chosen_and_forwarded(project, serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "another --port" in project.run("review", "--web", "--no-open", "--port", port, status=2).stderr
    client = Client(serve("--port", str(port))[1]).enter()
    assert client.host == f"127.0.0.1:{port}"
    for host in (f"localhost:{port}", "localhost:9", "[::1]:9", "engram.localhost:9"):
        assert client.send("GET", "/", Host=host).status == 200
        client.call("plan", Host=host, Origin=f"http://{host}")


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
def test_it_signs_once_as_web_and_says_so_even_after_ctrl_c(waiting, serve):
    process, link = serve()
    client = Client(link).enter()
    plan = client.approve_all()
    first = client.sign(plan)
    assert first["outcome"] == "written" and client.sign(plan) == first
    process.send_signal(signal.SIGINT)
    process.wait(60)
    assert process.stdout.read().count(f"signed commit {waiting.git('rev-parse', 'HEAD')[:10]}") == 1
    assert waiting.api.log()[0].via == "web" and waiting.api.verify()
    waiting.git("verify-commit", "HEAD")


def test_with_no_terminal_it_obeys_the_policys_force(waiting, serve):
    policy = waiting.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("force: allow", "force: forbid"))
    waiting.run("policy", "apply", stdin="A\n")
    head = waiting.git("rev-parse", "HEAD")
    client = Client(serve()[1]).enter()
    assert "forbids" in client.sign(client.approve_all())["message"]
    assert waiting.git("rev-parse", "HEAD") == head and waiting.api.status().waiting == 1


@pytest.mark.parametrize("meanwhile", ["a rival is saved", "it is rejected elsewhere"])
def test_a_changed_store_gives_the_new_plan_and_signs_nothing(waiting, serve, meanwhile):
    client = Client(serve()[1]).enter()
    plan = client.approve_all()
    if meanwhile == "a rival is saved":
        waiting.api.save("knowledge", "The zebra cluster runs in Lima.", force=True)
    else:
        waiting.api.reject(plan["items"][0]["key"].partition(":")[2], "Wrong")
    head = waiting.git("rev-parse", "HEAD")

    assert client.sign(plan)["outcome"] == "changed"
    assert not any(item["decision"] for item in client.call("plan")["items"])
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
        assert client.sign(client.approve_all())["outcome"] == "written" and asked
        client.call("finish")
        assert process.wait(60) == 0 and waiting.api.log()[0].via == "web"
    finally:
        process.kill()
        os.close(ours)


@pytest.mark.parametrize("what", ["candidate", "memory"])
def test_an_edit_passes_the_gates_and_no_secret_is_kept(waiting, remember, serve, what):
    remember({"id": "fax", "text": "Orders come by fax."})
    client = Client(serve()[1]).enter()
    item = client.call("plan")["items"][0] if what == "candidate" else client.call("form", {"id": "fax"})
    token = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"
    fields = {}
    for typed, cause in (({"guard_text": "fax"}, "only a rule"), ({"text": ""}, "empty"), ({"text": token}, "secret")):
        client.keep(item, base=item["form"]["base"], fields=typed, replaces=fields)
        fields = typed
        [edited] = [each for each in client.approve_all()["items"] if each["key"] == item["key"]]
        assert cause in edited["blocked"] and not edited["decision"]
    [draft] = waiting.person.home.rglob("reviews/*.json")
    assert token not in draft.read_text() and (os.name != "posix" or draft.stat().st_mode & 0o777 == 0o600)


def test_words_from_another_tab_are_handed_back_and_a_repeated_change_is_not(waiting, serve):
    client = Client(serve()[1]).enter()
    [item] = client.call("plan")["items"]
    one, two = ({"key": item["key"], "base": item["form"]["base"], "fields": {"text": text}} for text in "ab")
    for changes in ([one, two | {"replaces": one["fields"]}], [one]):
        client.call("keep", {"changes": changes, "page": "first", "earlier": 0})
    assert client.call("plan")["gone"] == []

    client.keep(item, base=item["form"]["base"], fields={"text": "c"})
    plan = client.call("plan")
    assert plan["items"][0]["text"] == "c" and [work["fields"] for work in plan["gone"]] == [{"text": "b"}]


def test_forgetting_a_memory_takes_it_out_of_the_draft(project, remember, serve):
    remember({"id": "fax", "text": "Orders come by fax."})
    client = Client(serve()[1]).enter()
    item = client.call("form", {"id": "fax"})
    client.keep(item, base=item["form"]["base"], fields={"tags": "orders"})
    assert "review page is gone too" in project.api.forget("fax", force=True).message
    assert "fax" not in next(project.person.home.rglob("reviews/*.json")).read_text()


def test_a_damaged_draft_is_put_aside_with_a_word(waiting, serve):
    client = Client(serve()[1]).enter()
    client.approve_all()
    [draft] = waiting.person.home.rglob("reviews/*.json")
    draft.write_text(draft.read_text()[:-5])
    assert "cannot be read" in client.call("plan")["notices"][0]
    assert "zebra" in next(draft.parent.glob("*.damaged")).read_text()


def test_a_long_queue_is_planned_a_window_at_a_time(waiting, serve):
    waiting.api.propose(content="Invoices are stored as PDF.", scope="team", actor="agent", apply=True)
    client = Client(serve()[1]).enter()
    first = client.call("plan", {"window": 1})
    assert (len(first["items"]), first["beyond"]) == (1, 1)

    assert client.sign(client.approve_all())["outcome"] == "written"

    second = client.call("plan")
    assert [hit.text for hit in waiting.api.list().memories] == [first["items"][0]["text"]]
    assert second["beyond"] == 0 and second["items"][0]["text"] != first["items"][0]["text"]


def test_it_ends_when_idle(project):
    links = queue.Queue()
    thread = threading.Thread(
        target=server.serve, args=[ReviewSession(Stores(project.path)), links.put, 0, 0], daemon=True
    )
    thread.start()
    host, port = Client(links.get(timeout=60)).host.split(":")
    thread.join(60)
    assert not thread.is_alive()
    with pytest.raises(OSError):
        socket.create_connection((host, int(port)), timeout=5)


def test_the_page_asks_so_other_consent_is_refused(project):
    assert "leave out" in project.run("review", "--web", "--dry-run", status=2).stderr
