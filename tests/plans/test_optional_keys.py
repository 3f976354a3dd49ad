"""The optional keys of a memory, from a candidate's text to its frontmatter and back."""

from dataclasses import replace

import pytest

from engram.formats import schema
from engram.formats.candidate import Candidate, edit_candidate, format_candidate, parse_candidates
from engram.formats.memory import parse_memory
from engram.formats.memory_keys import Anchor, read_anchors, read_follows, read_load
from engram.guards.guard import Guard

LINE = (
    "TYPE: rule | TEXT: Never install with npm. | LOAD: Always | TRIGGERS: yarn, lockfile | ANCHOR: a.json::x, y"
    " | GUARD_COMMAND: npm install | GUARD_COMMAND: npm ci | GUARD_PATH: *.{lock,sum}, dist/**"
    " | GUARD_TEXT: no | GUARD_ACTION: block | QUOTE: stop, use pnpm | QUOTE: not npm"
)


def test_every_field_survives_text_and_json():
    [candidate] = parse_candidates(LINE, "text")
    assert candidate.guard_commands == ("npm install", "npm ci")
    assert candidate.guard_paths == ("*.{lock,sum}", "dist/**")
    assert candidate.quotes == ("stop, use pnpm", "not npm")
    assert parse_candidates(format_candidate(candidate), "text") == [candidate]
    assert Candidate.from_json(candidate.to_json()) == candidate
    # The schema is the first release's, which refuses a field that it does not know.
    schema.validate({"format": 1, "proposer": "agent", "candidate": candidate.to_json()}, "proposal", "shared")


def test_a_label_in_another_case_is_text():
    [candidate] = parse_candidates("TYPE: fact | TEXT: Peak | Load: 3.2 | quote: none", "text")
    assert (candidate.text, candidate.load, candidate.quotes) == ("Peak | Load: 3.2 | quote: none", "", ())


def test_an_edit_keeps_what_the_text_does_not_show_and_drops_the_last_scopes_source():
    old = Candidate("rule", "Old.", scope="workspace", source="governance", origin="a.md", load="always")
    assert edit_candidate(old, "TYPE: rule | TEXT: New. | SCOPE: workspace") == replace(old, text="New.", load="")
    assert edit_candidate(old, "TYPE: rule | TEXT: Old. | SCOPE: private").source == ""


def test_the_keys_are_written_shown_and_read_back(project):
    project.write("a.json", "x,\n  y")
    project.commit()
    plan = project.api.save_session(LINE, force=True)
    [item] = plan.candidates
    fields = parse_memory(project.memory_file(item.id).read_text(), "memory").fields
    guard = Guard(fields)
    assert (guard.commands, guard.paths) == (["npm install", "npm ci"], ["*.{lock,sum}", "dist/**"])
    assert guard.texts == ["no"] and guard.blocks
    assert read_anchors(fields) == [Anchor("a.json", "x, y")]
    assert read_load(fields) == item.details["load"] == "always"
    assert "quotes" not in fields


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("TYPE: fact | GUARD_COMMAND: npm", "only a rule"),
        ("TYPE: rule | LOAD: often", "LOAD must"),
        ("TYPE: rule | GUARD_ACTION: block", "needs a GUARD_COMMAND"),
        ("TYPE: rule | GUARD_COMMAND: engram archive", "no guard can stop"),
        ("TYPE: rule | GUARD_COMMAND: cd web && npm install", "names one command"),
        ("TYPE: rule | GUARD_PATH: ../x", "leaves the project"),
        ("TYPE: rule | ANCHOR: /etc/hosts", "leaves the project"),
    ],
)
def test_a_value_that_would_be_ignored_is_refused_when_proposed(project, fields, cause):
    [item] = project.api.save_session(f"{fields} | TEXT: Never install with npm.", dry_run=True).candidates
    assert cause in item.blocked


@pytest.mark.parametrize("value", ["3.2", "", None, 7, {"a": "b"}, [["x"]], [""], ["../up"], "../a.md#zz"])
def test_a_value_that_does_not_fit_is_ignored_when_read(value):
    fields = dict.fromkeys(("load", "follows"), value) | {"anchors": [[value]]}
    assert (read_load(fields), read_follows(fields), read_anchors(fields)) == (None, None, [])


def test_a_value_that_does_not_fit_leaves_a_memory_valid(project):
    odd = {"load": "3.2", "anchors": {"a": "b"}, "Guard-Commands": ["ls"]}
    plan = project.api.save("rule", "Never install with npm.", fields=odd, force=True)
    assert odd.items() <= plan.candidates[0].details.items()
    assert project.api.search("npm").hits


def test_a_known_rule_can_gain_a_guard(project):
    project.api.save("rule", "Never install with npm.", force=True)
    [item] = project.api.save("rule", "Never install with npm. | GUARD_COMMAND: npm i", dry_run=True).candidates
    assert (item.verdict, item.details["guard_commands"]) == ("UPDATE", ["npm i"])
