import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from engram import Refused
from engram.web.contents import gather
from engram.web.page import render

MARKUP = '<b id="made">Bold</b> </script><img src="x.png" onerror="document.title=1"> &amp; $script stays as typed.'
TOKEN = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"


@pytest.fixture
def lively(project, remember, promote):
    remember(
        {"id": "markup", "text": MARKUP, "title": "<i>Title</i>", "tags": ["<u>tag</u>"], "depends_on": ["base"]},
        {"id": "base", "text": "The café zebra cluster runs `c++`.", "review_after": "2020-01-01"},
        {"id": "guide", "text": "The guide is in docs.", "visibility": "public", "depends_on": ["base"]},
        {"id": "own-walrus", "text": "Prefers walrus tea.", "visibility": "private"},
    )
    promote("day", "Deploy on Tuesdays only.", source="governance", actor="dispatcher")
    promote("day", "Deploy on any <em>weekday</em>.", scope="public", actor="researcher")
    project.api.propose("seat", "Prefers an aisle seat.", apply=True)
    project.write(".agents/.engram/memory/rules/dropped.md", "Unapproved words")
    return project


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs an error or asks for anything more."""
    page = browser.new_page()
    errors, requests, visited = [], [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        visited.append(Path(path).resolve().as_uri())
        page.goto(visited[-1])
        return page

    yield visit
    page.close()
    assert not errors and requests == visited


def test_private_memory_is_never_written_where_git_could_commit_it(lively, approver):
    path = Path(lively.path, lively.json("report")["path"]).resolve()
    assert path.is_relative_to(approver.home.resolve()) and "walrus" in path.read_text()
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(Refused, match="--actor"):
        lively.api.report("report.html")
    assert not (lively.path / "report.html").exists()
    assert not lively.api.report("report.html", actor="team_member").private
    text = (lively.path / "report.html").read_text()
    assert "zebra" in text and not any(word in text for word in ("walrus", "aisle", str(lively.path.parent)))


def test_the_page_holds_only_what_its_actor_may_read(lively):
    report = lively.api.report(actor="public_reader")
    text = Path(report.path).read_text()
    assert (report.memories, report.stale, report.conflicts) == (1, 0, 0) and "The guide is in docs." in text
    assert not any(word in text.lower() for word in ("walrus", "aisle", "zebra", '"base"', "tuesdays", "dropped"))
    assert lively.api.report(actor="nobody")[2:] == (0, 0, 0, 0, 0)


def test_text_that_no_gate_has_seen_is_not_repeated(lively):
    for path in lively.store.glob("inbox/c*/*.json"):
        path.write_text(path.read_text().replace("weekday", f"{TOKEN} \\u202e"))
    text = Path(lively.api.report().path).read_text()
    assert "REDACTED" in text and not any(words in text for words in (TOKEN, "\u202e", "Unapproved words"))


def test_in_a_browser(lively, visit):
    page = visit(lively.api.report().path)
    expect(page.locator("nav strong")).to_have_text(["5", "2", "3", "2", "5"])
    for section, shown in {
        "Waiting": "any <em>weekday</em>",
        "Stale or contested": "Its review was due on 2020-01-01",
        "Links": "<i>Title</i>",
        "Approvals": "Signed by approver@example.com",
        "Remembered": MARKUP,
    }.items():
        page.get_by_role("link", name=section).click()
        expect(page.locator("#items")).to_contain_text(shown)
        expect(page.locator("b, i, u, em, img")).to_have_count(0)
    assert page.title() == "project · Engram"

    page.keyboard.press("/")
    page.keyboard.type("CAFE c++")
    expect(page.locator(".card")).to_have_count(1)
    expect(page.locator("mark")).to_have_text("c++")
    page.locator(".card").click()
    page.get_by_role("button", name="<i>Title</i>").click()
    expect(page.locator("dialog .text")).to_have_text(MARKUP)
    page.keyboard.press("Escape")
    page.get_by_role("searchbox").fill("")
    page.get_by_label("visibility").select_option("private")
    expect(page.locator(".card .text")).to_have_text(["Prefers walrus tea."])

    light, dark = "rgb(247, 246, 242)", "rgb(20, 22, 27)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(project, browser):
    path = Path(project.api.report().path)
    path.write_text(path.read_text().replace("<header>", "<script>document.title = 'ran'</script><header>"))
    page = browser.new_page()
    page.goto(path.resolve().as_uri())
    expect(page.locator(".empty")).to_contain_text("Nothing is remembered yet")
    assert page.title() == "project · Engram"


def test_thousands_of_memories_and_a_cycle(project, remember, visit, tmp_path):
    remember({"id": "seed", "text": "A fact."})
    contents = gather(project.api._stores.view())
    many = [{**contents.memories[0], "id": f"m{n}", "text": f"Fact number {n}."} for n in range(5000)]
    edges = [{"source": f"m{n}", "target": f"m{(n + 1) % 3 + n // 3 * 3}", "kind": "depends_on"} for n in range(900)]
    edges += [{"source": f"m{n}", "target": "m1000", "kind": "depends_on"} for n in range(1001, 1800)]
    (tmp_path / "many.html").write_text(render(contents._replace(memories=many, edges=edges)), encoding="utf-8")
    page = visit(tmp_path / "many.html")
    expect(page.locator(".card")).to_have_count(60)
    page.get_by_role("button", name="Show more (4,940 left)").click()
    expect(page.locator(".card")).to_have_count(120)
    page.get_by_role("searchbox").fill("number 899.")
    expect(page.locator(".card")).to_have_count(5)
    page.get_by_role("link", name="Links").click()
    expect(page.locator(".node")).to_have_count(3)
    expect(page.locator(".node.found")).to_have_count(1)
    page.get_by_role("searchbox").fill("number 1799.")
    expect(page.locator(".card")).to_contain_text("40 of 800 linked memories")
    expect(page.locator(".node.found")).to_contain_text("A fact")
