"""Using the page of `engram review --web` as a person does."""

import json
import re

from playwright.sync_api import expect

SIGN = re.compile("as one commit|Reject them")


def propose(project, text, **fields):
    return project.api.propose(content=text, scope="team", actor="agent", apply=True, **fields).candidate_id


def rewrite_candidate(project, name, text):
    [path] = project.path.rglob(f"inbox/candidates/{name}.json")
    record = json.loads(path.read_text())
    record["candidate"]["text"] = text
    path.write_text(json.dumps(record))


def memory_texts(project):
    return {hit.text for hit in project.api.list().memories}


def waiting_texts(project):
    return {json.loads(path.read_text())["candidate"]["text"] for path in project.path.rglob("inbox/candidates/*.json")}


def card(page, words):
    return page.locator(".item", has=page.locator(".lead", has_text=words))


def edit(page, item, text):
    item.press("e")
    page.get_by_label("Text", exact=True).fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#editor")).to_be_hidden()


def sign(page):
    """Signs what is decided, and returns what the page then says."""
    if not page.locator("#signing").is_visible():
        page.locator("#sign").click()
    page.get_by_role("button", name=SIGN).click()
    expect(page.locator("#signing")).to_be_hidden()
    return page.locator("#notice").inner_text()
