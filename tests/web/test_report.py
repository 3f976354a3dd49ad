import os
import re
from dataclasses import astuple
from pathlib import Path

import pytest
from playwright.sync_api import expect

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


@pytest.fixture
def report_of(visit):
    return lambda project, **settings: visit(Path(project.api.report().path).resolve().as_uri(), **settings)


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
    assert astuple(lively.api.report(actor="nobody"))[2:7] == (0, 0, 0, 0, 0)


def test_text_that_no_gate_has_seen_is_not_repeated(lively):
    for path in lively.path.rglob("inbox/c*/*.json"):
        path.write_text(path.read_text().replace("weekday", f"{TOKEN} \\u202e"))
    text = Path(lively.api.report().path).read_text()
    assert "REDACTED" in text and not any(words in text for words in (TOKEN, "\u202e", "Unapproved words"))


def test_in_a_browser(lively, report_of):
    page = report_of(lively)
    expect(page.locator("nav strong")).to_have_text(["2", "5", "3", re.compile("[1-5]"), "2", "5"])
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
    expect(page.get_by_role("button", name=re.compile("Approve|Edit|Sign"))).to_have_count(0)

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
    page.reload()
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
    data = contents._replace(memories=many, edges=edges)._asdict() | {"plan": {"items": [], "notices": []}}
    (tmp_path / "many.html").write_text(render(data), encoding="utf-8")
    page = visit((tmp_path / "many.html").as_uri())
    expect(page.locator(".card")).to_have_count(60)
    page.get_by_role("button", name="Show more (4,940 left)").click()
    expect(page.locator(".card")).to_have_count(120)
    expect(page.locator(".card").nth(60)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".card").nth(61)).to_be_focused()
    page.get_by_role("searchbox").fill("number 899")
    expect(page.locator(".card")).to_have_count(5)
    page.get_by_role("link", name="Links").click()
    expect(page.locator(".node")).to_have_count(3)
    expect(page.locator(".node.found")).to_have_count(1)
    page.get_by_role("searchbox").fill("number 1799.")
    expect(page.locator(".card")).to_contain_text("40 of 800 linked memories")
    expect(page.locator(".node.found")).to_contain_text("A fact")


def test_markdown_is_rendered_and_fetches_nothing(project, remember, report_of):
    text = (
        "Keep __init__.py and src/**/*.ts as `a\\_b` &amp; ~~c~~. See [the guide](https://example.com/guide 'and me'), "
        "![a chart](https://example.com/c.png) <i>too</i>."
        "\n\n| Port | Use |\n|---|---|\n| 80 | web | one more |\n\n7. Run:\n\n   ```sh\n   make all\n   ```"
    )
    remember({"id": "rich", "text": text})
    shown = report_of(project).locator(".text")
    assert shown.text_content() == text
    expect(shown.locator("pre")).to_contain_text(["| 80 | web |", "make all"])
    expect(shown.locator("a")).to_have_text(["https://example.com/guide", "https://example.com/c.png"])


def test_an_unknown_actor_is_named(project):
    assert "`nobody` is not an actor" in project.run("report", "--actor", "nobody").stderr


def test_search_covers_every_section_and_word_forms(project, remember, report_of):
    remember({"id": "retry", "text": "Each retry policy is stopped at noon."}, {"id": "top", "text": "A stopwatch."})
    project.api.propose(content="Write down all policies.", scope="team", actor="agent", apply=True)
    page = report_of(project)
    for words, found in (("policies", 2), ("policy", 2), ("stopping retries", 1), ("writing", 1), ("police", 0)):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".card")).to_have_count(found)


def test_a_path_keeps_its_letter_case(project, report_of):
    project.write("billing/tax.py", "RATE = 20\n")
    project.commit()
    project.api.save("knowledge", "Tax is worked out in billing/tax.py.", force=True)
    project.git("rm", "-q", "billing/tax.py")
    expect(report_of(project).locator(".signal")).to_have_text(re.compile("^billing/tax.py"))


def test_a_memory_shows_its_supporting_lines_and_back_closes_it(project, report_of):
    note = project.write("standup.md", "Good morning.\nNever deploy on Fridays.\n")
    project.api.save_session(file=note, force=True)
    page = report_of(project)
    page.get_by_role("searchbox").fill("Fridays?")
    page.locator(".card").click()
    expect(page.locator("dialog figure")).to_have_text("The note says, line 2: Never deploy on Fridays.a note")
    page.go_back()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator(".card")).to_have_count(1)


def test_a_waiting_reversal_shows_its_verdict_diff_scope_and_dependents(project, remember, report_of):
    remember(
        {"id": "fridays", "type": "rule", "text": "Never deploy on Fridays."},
        {"id": "rota", "text": "The weekend has no rota.", "depends_on": ["fridays"]},
    )
    fields = {"applies_to": ["deploy/**"], "context": "Releases", "supersedes": "fridays"}
    project.api.propose(content="Always deploy on Fridays.", scope="team", actor="agent", apply=True, **fields)
    page = report_of(project)
    page.get_by_role("link", name="Waiting").click()
    expect(page.locator("del")).to_have_text("Never")
    for words in ("SUPERSEDE", "deploy/**", "Releases", "It would make staleThe weekend has no rota"):
        expect(page.locator(".item")).to_contain_text(words)


def test_retired_and_expired_memory_has_its_true_state_and_history(project, remember, report_of):
    remember(
        {"id": "fax", "text": "Orders come by fax."},
        {"id": "sale", "text": "A sale is on.", "valid_until": "2020-01-01"},
    )
    project.api.archive("fax", "The fax is gone.", force=True)
    assert project.api.report().memories == 0
    page = report_of(project)
    page.get_by_label("state").select_option("")
    expect(page.locator(".card", has_text="sale")).to_contain_text("expired")
    page.locator(".card", has_text="fax").click()
    expect(page.locator("dialog dl")).to_contain_text("The fax is gone.")
    expect(page.locator(".history .badge")).to_have_text(["archived", "added"])


def test_newest_first_within_a_day_and_one_date_for_an_approval(project, monkeypatch, report_of):
    for time, text in (("22:00", "Apples are red."), ("23:00", "Zebras are striped."), ("23:30", "Mice are small.")):
        monkeypatch.setattr("engram.git.events.now", lambda time=time: f"2031-03-01T{time}:00Z")
        project.api.save("knowledge", text, force=True)
    page = report_of(project, timezone_id="Asia/Tokyo", locale="en-GB")
    expect(page.locator(".card .text")).to_have_text(["Mice are small.", "Zebras are striped.", "Apples are red."])
    expect(page.locator(".card").first).to_contain_text("2 Mar 2031")
    page.get_by_role("link", name="Approvals").click()
    expect(page.locator("time").first).to_contain_text("2 Mar 2031")
