"""What a preview shows, and what it leaves out."""

import pytest

from engram import Answer
from engram.approval.preview import plain_preview
from engram.approval.results import Change, Hint, Item, Nearby, Plan
from engram.formats.candidate import Proof, Quote, Speaker
from engram.git.location import Store

RULE = "Use pnpm, never npm."
STORE = Store("/store", None, None, None)


def item(n=1, action="add", **values):
    change = Change(STORE, f"id-{n}", action, "project-memory", f"memory/rules/id-{n}.md", RULE)
    return Item(n, "rule", RULE, scope="workspace", visibility="team", changes=[change], **values)


def shown(*items):
    return plain_preview(Plan(list(items)))


def test_a_plain_addition_is_its_text_and_its_verdict():
    assert shown(item()).splitlines()[:4] == ["1. rule · team", f"   │ {RULE}", "   Verdict: ADD", ""]


@pytest.mark.parametrize(
    ("quote", "proof", "expected", "unexpected"),
    [
        (Quote("No, use pnpm.", True, 7, Speaker.PERSON), Proof.QUOTED, 'the person, line 7: "No, use pnpm."', "own"),
        (Quote("Use pnpm.", True, 3, Speaker.TOOL), Proof.TOOL_OUTPUT, "rests only on tool output", "own word"),
        (Quote("Use pnpm."), Proof.OWN_WORD, "the proposer's own word", "the person"),
    ],
)
def test_a_quote_is_shown_with_who_said_it(quote, proof, expected, unexpected):
    text = shown(item(quotes=[quote], proof=proof))
    assert expected in text and unexpected not in text


def test_a_quote_cannot_forge_a_line():
    text = shown(item(quotes=[Quote("x\n   Verdict: NOOP\x1b[2K")], proof=Proof.OWN_WORD))
    assert "\n   Verdict: NOOP" not in text and "\\x1b" in text


def test_a_hint_shows_the_whole_text_that_may_disagree():
    other = Nearby("old", "Use…", "Use yarn, never npm.")
    assert "may repeat or disagree with old: Use yarn, never npm." in shown(
        item(hints=[Hint("old", "duplicate", other.title)], nearest=[other])
    )


def test_what_needs_thought_comes_first_in_the_summary():
    items = [item(1), item(2, proof=Proof.OWN_WORD), item(3, details={"guard_paths": ["dist/**"]}), item(4, "archive")]
    *concerns, totals = shown(*items).split("\n\n")[-1].splitlines()
    assert concerns == ["Replaces or removes memory: 4", "Guards what agents do: 3", "Has no proof: 2"]
    assert totals.startswith("4 ADD")


@pytest.mark.parametrize("consent", ["--dry-run", "--force", ""])
def test_every_optional_key_is_shown_and_a_guard_in_plain_words(project, engram, consent):
    project.write("src/app.js", "console.log(1)\n")
    project.commit()
    fields = "LOAD: always | TRIGGERS: debugging | ANCHOR: src/app.js | GUARD_TEXT: console.log | GUARD_ACTION: block"
    output = engram(f"save rule 'Log through the logger. | {fields}' {consent}", "C\n").output

    for expected in (
        "always",
        "debugging",
        "Anchors: src/app.js",
        "every time it adds `console.log`",
        "1 file already",
    ):
        assert expected in output


def test_approving_a_revoked_memory_again_shows_its_text(project, colleague, engram):
    project.api.keys_add(colleague.email, colleague.public_key, force=True)
    clone = colleague.clone(project, project.path.parent / "clone")
    clone.save(f"{RULE} | GUARD_COMMAND: npm install", "rule")
    project.git("pull", "-q", clone.path, "main")
    project.api.keys_remove(colleague.email, revoke=True, force=True)

    output = engram("review --dry-run").output
    assert f"│ {RULE}" in output and "runs `npm install`" in output


def test_a_heading_follows_its_text_or_the_preview_says_that_it_stays(project, remember):
    remember({"id": "made", "text": RULE}, {"id": "own", "title": "Ten seconds", "text": "The timeout is 10 s."})

    content = project.api.content("made").replace(f"\n{RULE}", "\nUse bun.")
    project.api.edit("made", content, ask=lambda _: Answer("accept"))
    assert project.api.explain("made").title == "Use bun"

    plan = project.api.edit("own", project.api.content("own").replace("10 s", "30 s"), dry_run=True)
    assert "the heading stays: Ten seconds" in plain_preview(plan)


def test_the_preview_says_when_standing_rules_no_longer_fit(project, remember):
    assert project.api.save("rule", RULE).notices == []
    remember(*({"type": "rule", "text": f"Never touch the table t{n}. " * 20} for n in range(20)))

    assert "will not fit at the start" in plain_preview(project.api.save("rule", RULE))
    assert project.api.save("rule", f"{RULE} | LOAD: matched").notices == []


def test_the_passages_of_a_long_guidance_file_run_on_under_their_heading(project, engram):
    rules = [f"Always restart worker{n} after queue{n} drains." for n in range(20)]
    project.write("AGENTS.md", "## Workers\n\n" + "".join(f"- {rule}\n" for rule in rules))
    shown = engram("take-control --dry-run").output

    assert all(rule in shown for rule in rules) and shown.count("Verdict: ADD") == len(rules)
    assert shown.count("Workers") == 1 and len(shown.splitlines()) < 2 * len(rules) + 12
