"""`engram review --web`, in a real browser."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.review_page import card, edit, memory_texts, propose, rewrite_candidate, sign, waiting_texts
from support.shared import shared_data
from support.teams import acting, admit, approve, ask_for_two_people, found, reword, tamper

from engram.recall import usage

ZEBRA, INVOICES = "The zebra cluster runs in Oslo.", "Invoices are stored as PDF."
MARKUP = "Never trust <b>bold</b> [words](https://example.com 'hidden title') in the banner."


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
    expect(page.locator("#notice li")).to_have_count(4)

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
    page.keyboard.press("g")
    expect(page.locator("#signing")).to_contain_text("Left out, since it changed")
    expect(card(page, "zebra")).to_contain_text("You approved this, but it has changed since")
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
    page.get_by_label("Text", exact=True).fill("Prices are whole cents.")
    expect(page.locator("#preview del")).to_have_text("integer")
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#bar")).to_contain_text("1 approved")

    page.get_by_label("path").select_option("")
    page.get_by_label("topic").select_option("orders")
    page.locator(".card").click()
    page.get_by_role("button", name="Archive").click()
    page.get_by_label("Why it no longer holds").fill("The fax is gone.")
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#bar")).to_contain_text("2 approved")

    page.get_by_role("link", name="Stale or contested").click()
    card(page, "Logs").press("1")
    expect(page.locator("#bar")).to_contain_text("3 approved")
    card(page, "lib/tax.py").press("1")
    expect(page.locator("#bar")).to_contain_text("4 approved")
    sign(page)

    page.get_by_role("button", name="Finish").click()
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


def test_an_edited_candidate_that_is_rejected_is_handed_back_and_the_commit_is_told(project, serve, visit):
    propose(project, ZEBRA)
    propose(project, INVOICES)
    process, link = serve()
    page = visit(link)
    edit(page, card(page, "zebra"), "The zebra cluster runs in Lima.")
    card(page, "zebra").press("r")
    card(page, "Invoices").press("a")

    told = sign(page)

    commit = project.git("rev-parse", "HEAD")[:10]
    assert f"Approved 1 memory in the signed commit {commit}. Rejected 1 candidate." in told
    assert (memory_texts(project), waiting_texts(project)) == ({INVOICES}, set())
    expect(page.locator(".gone")).to_contain_text("runs in Lima")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".gone")).to_have_count(0)
    page.get_by_role("button", name="Finish").click()
    assert commit in process.communicate(timeout=60)[0]


def test_a_rejection_plans_the_rest_again_and_the_dialog_says_it_all_in_words(project, remember, serve, visit):
    remember({"id": "pool", "text": "The pool holds 10 connections."})
    said_in_a_chat(project, ("user", "After the outage the pool holds 50 connections."))
    propose(project, "The pool holds 25 connections.")
    propose(project, "The pool holds 50 connections.", quotes=["the pool holds 50"])
    project.api.propose("seat", "Prefers an aisle seat.", apply=True)
    page = visit(serve()[1])
    expect(card(page, "50")).to_contain_text("For the team, with 1 sentence of evidence")
    card(page, "50").press("a")
    expect(card(page, "50")).to_contain_text("Your approval waits for number 1")
    expect(page.locator("#sign")).to_be_disabled()

    card(page, "25").press("r")
    expect(card(page, "50").locator("del")).to_have_text("10")
    card(page, "25").press("w")
    page.get_by_label("Why you reject it").fill("That was the staging pool.")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Approve the rest").click()
    page.keyboard.press("g")

    expect(page.locator(".signed")).to_contain_text(["For the team", "For only you"])
    expect(page.locator(".replaced")).to_have_text("The pool holds 10 connections.")
    expect(page.locator(".signed").first).to_contain_text("as evidenceAfter the outage the pool holds 50 connections.")
    expect(page.locator(".rejections")).to_have_text(re.compile("25 connections.*staging pool"))
    sign(page)
    assert memory_texts(project) == {"The pool holds 50 connections.", "Prefers an aisle seat."}
    assert "That was the staging pool." in [each.reason for each in project.api.pending("agent")]


@pytest.mark.parametrize("first", ["edit", "confirm"])
def test_a_stale_memory_is_corrected_and_confirmed_in_one_signature(project, remember, serve, visit, first):
    remember({"id": "tries", "text": "A job is tried 3 times.", "review_after": "2020-01-01"})
    page = visit(serve()[1])
    if first == "confirm":
        card(page, "A job").press("1")
        expect(page.locator("#tally")).to_contain_text("1 approved")
    edit(page, card(page, "A job"), "A job is tried 5 times.")
    if first == "edit":
        card(page, "5 times").press("1")
        expect(card(page, "5 times").locator(".badge").first).to_have_text("CONFIRM")
    expect(page.locator("#tally")).to_contain_text("1 approved")
    sign(page)
    assert memory_texts(project) == {"A job is tried 5 times."} and project.api.stale() == []
    assert len(project.api.log("tries")) == 2


@pytest.mark.parametrize("field", ["Tags", "Text"])
def test_an_open_form_undoes_nothing_that_was_changed_elsewhere(project, remember, serve, visit, field):
    remember({"id": "tries", "text": "A job is tried 3 times."})
    page = visit(serve()[1])
    page.locator(".card").click()
    page.get_by_role("button", name="Edit").click()
    control = page.get_by_label(field, exact=True)
    control.wait_for()
    reword(project, "tries", "3 times", "4 times")
    control.fill("Jobs never give up")
    expect(page.locator("#preview section", has_text="Changed elsewhere").locator("ins").first).to_have_text("4")
    page.get_by_role("button", name="Done").click()
    if field == "Text":
        expect(page.locator("#preview")).to_contain_text("Yours: TextJobs never give up")
        page.locator("#preview").get_by_role("button", name="Keep mine").click()
        page.keyboard.press("Escape")
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#tally")).to_contain_text("0 approved")
    page.get_by_role("link", name="Waiting").click()
    page.get_by_role("button", name="Approve", exact=True).click()
    sign(page)
    [saved] = project.api.list().memories
    wanted = {"Tags": ("A job is tried 4 times.", ["Jobs never give up"]), "Text": ("Jobs never give up", [])}
    assert (saved.text, list(saved.tags)) == wanted[field]


def test_a_rejection_does_not_carry_over_to_another_text(project, serve, visit):
    name = propose(project, ZEBRA)
    page = visit(serve()[1])
    card(page, "zebra").press("r")
    page.keyboard.press("g")
    reject = page.get_by_role("button", name="Reject them")
    reject.wait_for()
    rewrite_candidate(project, name, "The zebra cluster runs in Lima.")
    reject.click()
    expect(page.locator("#signing")).to_contain_text("nothing was signed")
    expect(card(page, "Lima")).to_contain_text("You rejected this, but it has changed since. It is undecided again.")
    assert waiting_texts(project) == {"The zebra cluster runs in Lima."}


@pytest.mark.parametrize("ending", ["close the tab", "finish", "settle it elsewhere"])
def test_edits_decisions_and_the_theme_outlast_the_review(project, serve, visit, ending):
    name = propose(project, ZEBRA)
    propose(project, INVOICES)
    process, link = serve()
    page = visit(link)
    page.locator("#theme").click()
    card(page, "Invoices").press("a")
    card(page, "zebra").press("e")
    page.get_by_label("Text", exact=True).fill("The zebra cluster runs in Lima.")
    if ending == "finish":
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Finish").click()
        expect(page.locator("body")).to_contain_text("Your unsigned work on 2 items is kept")
        assert process.wait(60) == 0
    page.close()
    if ending == "settle it elsewhere":
        project.api.reject(name, "Wrong")

    page = visit(serve()[1])
    expect(page.locator(".gone" if ending == "settle it elsewhere" else ".item").first).to_contain_text("runs in Lima")
    expect(page.locator("#tally")).to_contain_text("1 approved")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    in_terminal = project.api.review()
    assert "in the browser is not signed" in in_terminal.notices[0]
    assert [item.text for item in in_terminal.candidates if item.warnings] == [ZEBRA] * (
        ending != "settle it elsewhere"
    )


def test_words_that_cannot_be_kept_are_shown(project, serve, visit):
    propose(project, ZEBRA)
    process, link = serve()
    page = visit(link)
    card(page, "zebra").press("e")
    expect(page.locator("#about")).not_to_be_empty()
    process.kill()
    page.get_by_label("Text", exact=True).fill("The zebra cluster runs in Lima.")
    page.keyboard.press("Escape")
    expect(page.locator("#notice")).to_contain_text("not kept. Copy themThe zebra cluster runs in Lima.")


def test_a_double_click_or_a_second_enter_is_one_act_and_the_focus_stays(project, serve, visit):
    for text in (ZEBRA, INVOICES, "Lunch orders close at noon.", "Screenshots live in the wiki."):
        propose(project, text)
    page = visit(serve()[1], viewport={"width": 1000, "height": 500})
    card(page, "zebra").get_by_role("button", name="Approve").dblclick()
    card(page, "Lunch").focus()
    page.reload()
    expect(card(page, "Lunch")).to_be_focused()
    expect(page.locator("#tally")).to_have_text("1 approved · 0 rejected · 3 undecided")
    page.keyboard.press("g")
    expect(page.get_by_role("button", name="as one commit")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#notice li")).to_have_count(1)
    expect(page.locator("#notice")).to_contain_text("signed commit")
    expect(page.locator("#tally")).to_have_text("0 approved · 0 rejected · 3 undecided")
    expect(card(page, "Lunch")).to_be_focused()


def test_it_names_the_branch_and_asks_again_after_a_switch(project, serve, visit):
    propose(project, ZEBRA)
    before = project.git("rev-parse", "HEAD")
    page = visit(serve()[1])
    card(page, "zebra").press("a")
    page.keyboard.press("g")
    expect(page.locator("#signing")).to_contain_text("on the branch main")
    project.git("switch", "-q", "-c", "spike")
    page.keyboard.press("Enter")
    expect(page.locator("#signing")).to_contain_text(re.compile("you were on main.*on the branch spike", re.DOTALL))
    assert project.git("rev-parse", "HEAD") == before
    sign(page)
    assert project.git("rev-parse", "spike~", "main").split() == [before, before]


def test_a_locked_key_leaves_the_approvals_and_tells_of_the_rejections(project, approver, serve, visit):
    propose(project, ZEBRA)
    propose(project, INVOICES)
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", approver.key], check=True)
    process, link = serve()
    page = visit(link)
    card(page, "zebra").press("a")
    card(page, "Invoices").press("r")
    told = sign(page)
    assert "Nothing was signed" in told and "Rejected 1 candidate" in told and "Nothing was written" not in told
    assert waiting_texts(project) == {ZEBRA}
    expect(page.locator("#tally")).to_have_text("1 approved · 0 rejected · 0 undecided")
    page.get_by_role("button", name="Finish").click()
    assert "Rejected 1 candidate" in process.communicate(timeout=60)[0]


def test_a_rule_that_was_left_out_is_named_fixed_and_checked_again(project, remember, serve, visit):
    project.write("billing/tax.py", "RATE = 20\n")
    project.commit()
    remember({"id": "cents", "type": "rule", "text": "Keep prices in cents.", "applies_to": ["billing/**"]})
    page = visit(serve()[1])
    page.get_by_role("link", name="Told to an agent").click()
    page.get_by_label("A file that the agent opens").fill("shop/cart.py")
    page.keyboard.press("Enter")
    expect(page.locator(".card", has_text="Left out")).to_contain_text("cents.it applies only to billing/**")
    page.get_by_role("button", name="Apply it to this file too").click()
    expect(page.locator("#preview ins")).to_contain_text(["shop/cart.py"])
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#tally")).to_contain_text("1 approved")
    sign(page)
    expect(page.locator(".card", has_text="On opening that file").locator(".told")).to_contain_text("in cents")
    expect(page.locator(".card", has_text="Left out")).to_have_count(0)


def test_an_approval_is_endorsed_or_declined_as_one_card(project, colleague, serve, visit):
    admit(project, colleague)
    ask_for_two_people(project)
    rules = ["Never deploy on Fridays.", "Always squash before merging.", "Never install packages with npm."]
    batch = "\n".join(f"TYPE: rule | TEXT: {rule}" for rule in rules) + " | GUARD_COMMAND: npm install"
    approve(project, "save_session", batch, source="governance", actor="dispatcher")
    clone = colleague.clone(project, project.path.parent / "clone")
    with acting(clone):
        clone.api.verify()
    page = visit(serve(checkout=clone)[1])
    expect(page.locator(".item")).to_have_count(1)
    assert sorted(page.locator(".lead").all_inner_texts()) == sorted(rules)
    assert "npm install" in page.locator(".item").inner_text() and "schema_version" not in page.inner_text(".item")
    page.get_by_role("button", name="Decline").click()
    expect(page.locator(".item")).to_contain_text("engram endorse --withdraw")
    expect(page.locator("#tally")).to_have_text("0 approved · 0 rejected · 0 undecided")
    page.get_by_role("button", name="Endorse").click()
    assert "Endorsed 3 memories" in sign(page) and found(clone, "Fridays")


def test_a_whole_note_is_listed_and_can_be_cut_down_in_the_dialog(project, serve, visit):
    note = project.write("../standup.md", "Good morning.\nNever deploy on Fridays.\n")
    project.run("save-session", "--file", note, "--force", status=3, environment={"CLAUDECODE": "1"})
    page = visit(serve("--evidence", "note")[1])
    card(page, "Fridays").press("a")
    page.keyboard.press("g")
    expect(page.locator(".signed")).to_contain_text("Good morning.")
    page.get_by_role("button", name="Publish only the supporting lines").click()
    expect(page.get_by_role("button", name="Publish whole notes")).to_be_visible()
    expect(page.locator(".signed")).not_to_contain_text("Good morning.")
    assert "signed commit" in sign(page) and "Good morning" not in project.git("show")


def test_a_file_changed_by_hand_shows_its_diff_and_a_later_change_is_not_signed(project, remember, serve, visit):
    remember({"id": "tries", "text": "A job is tried 3 times."})
    tamper(project, "tries", "3 times", "4 times")
    page = visit(serve()[1])
    card(page, "4 times").press("a")
    tamper(project, "tries", "confidence: high", "confidence: high\nload: always")
    page.reload()
    expect(card(page, "4 times")).to_contain_text("undecided again")
    expect(card(page, "4 times").locator("ins", has_text="load: always")).to_be_visible()


def test_a_guard_is_replayed_and_a_page_to_share_has_only_the_counts(project, serve, visit, tmp_path):
    call = {"type": "tool_use", "id": "one", "name": "Bash", "input": {"command": "npm install walrus"}}
    said_in_a_chat(project, ("user", "Add the form."), ("assistant", [call]))
    name = propose(project, "Never install with npm.", type="rule", guard_commands=["npm install"])
    [path] = project.path.rglob(f"inbox/candidates/{name}.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"said_in": 7}))
    for report in (project.api.report(), project.api.report(tmp_path / "shared.html", actor="team_member")):
        text = Path(report.path).read_text()
        assert "Would have stopped 1 of your last 1 chat" in text and "walrus" not in text

    page = visit(serve()[1])
    expect(card(page, "npm")).to_contain_text("said in 7 chats")
    expect(card(page, "npm").locator(".hits")).to_contain_text("npm install walrus")
    card(page, "npm").press("e")
    page.get_by_label("Guarded commands").fill("")
    page.get_by_label("Guarded patterns").fill("(")
    expect(page.locator("#preview .contested")).to_contain_text("PATTERN")
    page.get_by_label("Guarded patterns").fill(r"npm (i|install), ")
    page.get_by_label("Must run first").fill("make lint")
    page.get_by_label("Must run before").fill("end-of-turn")
    expect(page.locator("#preview")).to_contain_text("untested")
    page.get_by_label("Guarded commands").fill("npm install")
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#editor")).to_be_hidden()
    card(page, "npm").press("a")
    sign(page)
    fields = project.api.show(project.api.list().memories[0].id).fields
    keys = ("guard_patterns", "guard_run", "guard_before")
    assert [fields[key] for key in keys] == [["npm (i|install),"], ["make lint"], ["end-of-turn"]]
    page.get_by_role("link", name="Remembered").click()
    page.locator(".card").click()
    expect(page.locator("#detail .hits")).to_contain_text("walrus")


def test_the_counts_are_shown_and_a_rule_that_is_mostly_overridden_leads_to_its_fix(project, remember, serve, visit):
    remember(
        {"id": "pnpm", "type": "rule", "text": "Never install with npm.", "guard_commands": ["npm install"]},
        {"id": "force", "type": "rule", "text": "Never push with force.", "guard_commands": ["git push --force"]},
    )
    for chat in ("one", "two"):
        usage.note(str(project.path), chat, told=["pnpm", "force"], stopped=["pnpm", "force"], overridden=["pnpm"])
    page = visit(serve()[1])
    expect(page.locator(".card", has_text="with force")).to_contain_text("2 stops, 0 overridden, told in 2 chats")
    page.get_by_role("link", name="Told to an agent").click()
    expect(page.get_by_role("img").last).to_have_accessible_name(re.compile("4 stops, 2 overridden"))
    expect(page.locator(".usage .signal")).to_have_text("Agents overrode 2 of its 2 stops.")
    page.get_by_role("button", name="Narrow its guard").click()
    expect(page.get_by_label("Guarded commands")).to_be_focused()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Make it block").click()
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#tally")).to_contain_text("1 approved")
    sign(page)
    assert project.api.show("pnpm").fields["guard_action"] == "block"
    expect(page.locator(".usage .signal")).to_have_count(0)


def test_nothing_runs_off_a_narrow_screen(project, remember, serve, visit):
    table = "Ports:\n\n" + "".join(f"| {' | '.join([cell] * 12)} |\n" for cell in ("service", "---", "8080"))
    remember({"id": "ports", "text": table, "review_after": "2020-01-01", "applies_to": [f"{'very-long/' * 9}**"]})
    page = visit(serve()[1], viewport={"width": 375, "height": 700})
    fits = "all => all.every((each) => each.scrollWidth <= each.clientWidth + 1)"
    expect(page.locator(".item")).to_have_count(1)
    assert page.locator("html, .card, .row").evaluate_all(fits)
    page.get_by_role("link", name="Remembered").click()
    page.locator(".card").click(position={"x": 5, "y": 5})
    assert page.locator("dialog[open], .text").evaluate_all(fits)
    page.get_by_role("button", name="Edit").click()
    expect(page.locator("#editor")).to_be_visible()
    assert page.locator("dialog[open], form").evaluate_all(fits)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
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
