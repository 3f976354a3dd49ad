"""A seeded walk through the review page in a real browser, while the store is changed from outside.

Two things must hold. A commit holds exactly what the signing dialog listed, and no typed text vanishes without a word.
For a longer search, set WALK_SEEDS to the number of walks.
"""

import itertools
import os
import random

import pytest
from playwright.sync_api import expect
from support.review_page import SIGN, memory_texts, propose, rewrite_candidate, waiting_texts

from engram import Answer

SUBJECTS = ("The pool holds {} connections.", "Logs are kept for {} days.", "A job is tried {} times.")
STEPS = 30


class Walk:
    def __init__(self, seed, project, open_page):
        self.random, self.project, self.open_page = random.Random(seed), project, open_page
        self.figures = itertools.count(100)
        # What was last typed for each card, until it is signed.
        self.typed = {}
        self.commits = 0
        for _ in range(4):
            self.propose()
        self.page = open_page()

    def sentence(self):
        """No two are the same, and many contradict each other."""
        return self.random.choice(SUBJECTS).format(next(self.figures))

    def some_card(self):
        self.page.get_by_role("link", name=self.random.choice(["Waiting"] * 4 + ["Stale"])).click()
        keys = self.page.locator(".item").evaluate_all("cards => cards.map((card) => card.id)")
        return self.page.locator(f'[id="{self.random.choice(keys)}"]') if keys else None

    def settle(self):
        """Waits for the page to have the newest plan. Steps with no call of this race against the server."""
        self.page.reload()
        expect(self.page.locator("#about")).not_to_be_empty()

    # What the person does.

    def decide(self):
        if card := self.some_card():
            card.press(self.random.choice("aaar1"))

    def double_click(self):
        self.settle()
        card = self.some_card()
        if card and card.locator(".add[aria-pressed=false]:enabled").count():
            before = self.page.locator(".add[aria-pressed=true]").count()
            card.locator("button.add").dblclick()
            expect(self.page.locator(".add[aria-pressed=true]")).to_have_count(before + 1)

    def edit(self):
        page = self.page
        if self.random.random() < 0.3:
            page.get_by_role("link", name="Remembered").click()
            card = page.locator(".card.opens").first
            key = card.get_attribute("id").replace("remembered", "memory")
            card.click()
            page.get_by_role("button", name="Edit").click()
        elif card := self.some_card():
            key = card.get_attribute("id")
            card.press("e")
        else:
            return
        self.typed[key] = self.sentence()
        page.get_by_label("Text", exact=True).fill(self.typed[key])
        if self.random.random() < 0.3:
            self.meddle()
        ending = self.random.choice(["done", "escape", "reload"])
        if ending == "done":
            page.keyboard.press("Control+Enter")
            expect(page.locator("#editor .notice")).to_be_empty()
        if ending == "reload":
            self.settle()
        while page.locator("dialog[open]").count():
            page.keyboard.press("Escape")

    def restart(self):
        self.page.close()
        self.page = self.open_page()

    def sign(self):
        page, project = self.page, self.project
        if page.locator("#sign").is_disabled():
            return
        page.locator("#sign").click()
        page.locator("#signing .files").wait_for(state="attached")
        if self.random.random() < 0.4:
            self.meddle()
        while page.get_by_role("button", name=SIGN).count():
            listed = page.evaluate(LISTED)
            before = memory_texts(project), waiting_texts(project), project.git("rev-parse", "HEAD")
            old_list = page.locator("#signing .files").element_handle()
            page.get_by_role("button", name=SIGN).dblclick()
            page.wait_for_function(ANSWERED, arg=old_list)
            if not page.locator("#signing").is_visible():
                self.check_commit(listed, *before)
                return
            expect(page.locator("#signing")).to_contain_text("othing was signed")
            assert before == (memory_texts(project), waiting_texts(project), project.git("rev-parse", "HEAD"))
        page.keyboard.press("Escape")

    def check_commit(self, listed, memories, waiting, head):
        project, told = self.project, self.page.locator("#notice").inner_text()
        for each in listed["approved"]:
            memories = (memories - set(each["replaced"])) | {each["text"]}
        assert memory_texts(project) == memories
        left = waiting_texts(project)
        assert left.isdisjoint(listed["rejected"])
        assert len(waiting - left) == len(listed["rejected"]) + sum(each["isCandidate"] for each in listed["approved"])
        if listed["approved"]:
            assert project.git("rev-parse", "HEAD~") == head and project.git("rev-parse", "HEAD")[:10] in told
            self.commits += 1
        else:
            assert project.git("rev-parse", "HEAD") == head and "Nothing was signed" in told
        signed = [each["text"] for each in listed["approved"]]
        self.typed = {key: text for key, text in self.typed.items() if text not in signed}

    def check_typed_text(self):
        self.settle()
        shown = ""
        for section in ("Stale", "Waiting"):
            self.page.get_by_role("link", name=section).click()
            expect(self.page.locator("nav [aria-current]")).to_contain_text(section)
            shown += self.page.evaluate(WITHOUT_DELETIONS)
        assert [text for text in self.typed.values() if text not in shown] == []

    # What others do.

    def propose(self):
        propose(self.project, self.sentence())

    def meddle(self):
        api = self.project.api
        waiting = sorted(path.stem for path in self.project.path.rglob("inbox/candidates/*.json"))
        act = self.random.choice(["propose", "save", "reword", *(["rewrite", "reject"] if waiting else [])])
        if act == "propose":
            self.propose()
        elif act == "save":
            api.save("knowledge", self.sentence(), ask=lambda _: Answer("accept"))
        elif act == "reword":
            hit = self.random.choice(sorted(api.list().memories, key=lambda hit: hit.id))
            api.edit(hit.id, api.content(hit.id).replace(hit.text[:-1], self.sentence()[:-1]), force=True)
        elif act == "rewrite":
            rewrite_candidate(self.project, self.random.choice(waiting), self.sentence())
        else:
            api.reject(self.random.choice(waiting), "Settled in a terminal")


# What the signing dialog says, read from its words alone.
LISTED = """() => {
  const texts = (root, selector) => [...root.querySelectorAll(selector)].map((each) => each.textContent);
  const without = (diff, tag) => [...diff.children].filter((run) => run.tagName !== tag).map((run) => run.textContent);
  const approved = [...document.querySelectorAll("#signing .signed")].map((item) => {
    const isCandidate = ["ADD", "SUPERSEDE"].includes(item.querySelector(".badge").textContent);
    const [text] = texts(item, ".lead");
    const diff = item.querySelector(".source:has(ins, del)");
    const replaced = isCandidate ? texts(item, ".replaced") : [diff ? without(diff, "INS").join("") : text];
    return { text, replaced, isCandidate };
  });
  return { approved, rejected: texts(document, "#signing .rejections .source") };
}"""
ANSWERED = """(old) => !document.querySelector("#signing").open
  || (!old.isConnected && document.querySelector("#signing .files"))"""
WITHOUT_DELETIONS = """() => {
  const copy = document.querySelector("#items").cloneNode(true);
  for (const deleted of copy.querySelectorAll("del")) deleted.remove();
  return copy.textContent;
}"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALK_SEEDS", 2))))
def test_the_commit_is_what_the_dialog_listed_and_no_typed_text_vanishes(project, remember, serve, visit, seed):
    remember({"id": "tries", "text": SUBJECTS[2].format(3), "review_after": "2020-01-01"})
    servers = []

    def open_page():
        process, link = serve()
        page = visit(link)
        expect(page.locator("#about")).not_to_be_empty()
        for earlier in servers:
            earlier.kill()
        servers.append(process)
        return page

    walk = Walk(seed, project, open_page)
    weights = {
        walk.decide: 10,
        walk.edit: 5,
        walk.sign: 4,
        walk.double_click: 2,
        walk.check_typed_text: 1,
        walk.meddle: 2,
        walk.propose: 2,
        walk.restart: 0.5,
    }
    for step in walk.random.choices(list(weights), list(weights.values()), k=STEPS):
        print(step.__name__)
        step()
    walk.check_typed_text()
    if (rest := walk.page.get_by_role("button", name="Approve the rest")).count():
        rest.click()
    walk.sign()
    walk.check_typed_text()
    assert walk.commits and project.api.verify().ok
