"""`engram review --web`, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.shared import shared_data

expect.set_options(timeout=30_000)
MARKUP = "Never trust <b>bold</b> [words](https://example.com 'hidden title') in the banner."


def propose(project, text, **fields):
    project.api.propose(content=text, scope="team", actor="agent", apply=True, **fields)


def card(page, words):
    return page.locator(".item", has=page.locator(".lead", has_text=words))


def sign(page):
    page.keyboard.press("g")
    page.get_by_role("button", name=re.compile("as one commit|Reject them")).click()


def said_in_a_chat(project, *turns):
    folder = project.person.home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project.path))
    folder.mkdir(parents=True)
    common = {"cwd": str(project.path), "sessionId": "chat", "timestamp": "2026-01-01T10:00:00Z"}
    records = [{"type": role, "message": {"role": role, "content": text}, **common} for role, text in turns]
    (folder / "chat.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_approve_edit_reject_and_rescope_by_keyboard_as_one_commit(project, remember, serve, visit):
    remember({"id": "pool", "text": "The database pool holds 10 connections."})
    said_in_a_chat(project, ("assistant", "The pool is at ten."), ("user", "No. We raised the pool to 20 connections."))
    propose(project, "The database pool holds 20 connections.", quotes=["raised the pool to 20"])
    propose(project, MARKUP)
    propose(project, "Lunch orders close at noon.")
    propose(project, "Invoices are stored as PDF.")
    propose(project, "Screenshots live in the wiki.")
    before = project.git("rev-parse", "HEAD")
    page = visit(serve()[1])

    pool = card(page, "20 connections")
    expect(pool).to_contain_text("SUPERSEDE")
    expect(pool.locator("del")).to_have_text("10")
    expect(pool.locator("figure")).to_contain_text("The person said")
    expect(pool.locator("blockquote strong")).to_have_text("We raised the pool to 20 connections.")
    expect(card(page, "banner").locator(".lead")).to_have_text(MARKUP)
    expect(card(page, "Lunch")).to_contain_text("proposer's own word")
    assert "token" not in page.url

    for words, key in (("20 connections", "a"), ("banner", "a"), ("Lunch", "r")):
        card(page, words).press(key)
    card(page, "Invoices").press("e")
    page.get_by_label("Text", exact=True).fill("Invoices are stored as PDF/A.")
    page.keyboard.press("Control+Enter")
    expect(card(page, "PDF/A")).to_be_focused()
    page.keyboard.press("s")
    page.keyboard.type("billing/**\n")
    expect(card(page, "PDF/A")).to_contain_text("billing/**")
    page.keyboard.press("a")
    page.reload()
    expect(page.locator("#bar")).to_contain_text("3 approved · 1 rejected · 1 undecided")

    page.keyboard.press("g")
    expect(page.locator("#signing")).to_contain_text(MARKUP)
    expect(page.locator("b, a[title]")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("signed commit")

    assert project.git("rev-parse", "HEAD~") == before and project.api.verify()
    saved = {hit.text: hit.applies_to for hit in project.api.list().memories}
    assert saved == {
        "The database pool holds 20 connections.": [],
        MARKUP: [],
        "Invoices are stored as PDF/A.": ["billing/**"],
    }
    assert project.api.audit().counts["rejected"] == 1
    expect(page.locator(".item .lead")).to_have_text(["Screenshots live in the wiki."])


def test_a_yes_does_not_carry_over_to_a_changed_item(project, serve, visit):
    propose(project, "The zebra cluster runs in Oslo.")
    propose(project, "Invoices are stored as PDF.")
    page = visit(serve()[1])
    for words in ("zebra", "Invoices"):
        card(page, words).get_by_role("button", name="Approve").click()
    project.api.save("knowledge", "The zebra cluster runs in Lima.", force=True)
    sign(page)
    expect(page.locator("#notice")).to_contain_text("nothing was signed")
    expect(page.locator("#bar")).to_contain_text("1 approved · 0 rejected · 1 undecided")
    assert len(project.api.list().memories) == 1


def test_memory_is_browsed_and_changed_in_place(project, remember, serve, visit):
    remember(
        {"id": "cents", "text": "Prices are integer cents.", "tags": ["money"], "applies_to": ["billing/**"]},
        {"id": "fax", "text": "Orders come by fax.", "tags": ["orders"]},
        {"id": "logs", "text": "Logs are kept for a month.", "review_after": "2020-01-01"},
    )
    project.write("src/tax.py", "RATE = 20\n")
    project.commit()
    project.api.save("knowledge", "Tax is worked out in src/tax.py.", force=True)
    project.git("mv", "src", "lib")
    project.commit()
    process, link = serve()
    page = visit(link)
    page.get_by_role("link", name="Remembered").click()
    page.get_by_label("path").select_option("billing/**")
    page.locator(".card").click()
    page.get_by_role("button", name="Edit").click()
    file = page.get_by_label("Its whole file")
    file.fill(file.input_value().replace("integer cents", "whole cents"))
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#bar")).to_contain_text("1 approved")

    page.get_by_label("path").select_option("")
    page.get_by_label("topic").select_option("orders")
    page.locator(".card").click()
    page.get_by_role("button", name="Archive").click()
    page.get_by_label("Why it no longer holds").fill("The fax is gone.")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#bar")).to_contain_text("2 approved")

    page.get_by_role("link", name="Stale or contested").click()
    card(page, "Logs").press("1")
    expect(page.locator("#bar")).to_contain_text("3 approved")
    card(page, "lib/tax.py").press("1")
    expect(page.locator("#bar")).to_contain_text("4 approved")
    sign(page)

    expect(page.locator("body")).to_contain_text("The review has ended")
    assert process.wait(60) == 0 and len(project.api.log()[0].changes) == 4
    assert project.api.show("fax").fields["archive_reason"] == "The fax is gone."
    assert project.api.show("cents").text == "Prices are whole cents." and project.api.stale() == []


def test_what_an_agent_would_be_told(project, remember, serve, visit):
    rules = [{"type": "rule", "text": f"Always water plant {n} with {'great ' * 60}care."} for n in range(30)]
    remember(*rules, {"id": "cents", "text": "Prices are integer cents.", "applies_to": ["billing/**"]})
    process, link = serve()
    page = visit(link)
    page.get_by_role("link", name="Told to an agent").click()
    expect(page.locator("#items")).to_contain_text("standing rules do not fit")
    page.get_by_label("A prompt").fill("yes go ahead")
    page.get_by_label("A file that the agent opens").fill("billing/tax.py")
    page.keyboard.press("Enter")
    expect(page.locator(".card", has_text="With that prompt")).to_contain_text("Nothing is said")
    told = page.locator(".card", has_text="On opening that file")
    expect(told.locator(".told")).to_contain_text(re.compile(r"Prices are integer cents.*billing/.* \d+ tokens"))
    page.get_by_role("button", name="Finish").click()
    assert process.wait(60) == 0


def test_a_used_link_shows_nothing(project, serve, visit):
    propose(project, "The zebra cluster runs in Oslo.")
    link = serve()[1]
    expect(visit(link).locator(".item")).to_have_count(1)
    second = visit(link)
    expect(second.locator("#notice")).to_contain_text("has been used")
    expect(second.locator("body")).not_to_contain_text("zebra")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (380, "dark")])
def test_real_guidance_fits_the_window(project, serve, visit, width, scheme):
    files = sorted(shared_data("guidance").glob("*AGENTS.md.txt"))
    project.write("AGENTS.md", files[0].read_bytes())
    project.run("take-control", stdin="A\n")
    project.write("other/AGENTS.md", files[1].read_bytes())
    for item in project.api.take_control([project.path / "other" / "AGENTS.md"]).candidates[:8]:
        if item.writes:
            propose(project, item.text, type=item.type)
    page = visit(serve()[1], viewport={"width": width, "height": 800}, color_scheme=scheme)
    for section in ("Waiting", "Remembered", "Told to an agent", "Approvals"):
        page.get_by_role("link", name=section).click()
        expect(page.locator("#items article").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), section
