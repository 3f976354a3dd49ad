"""Memory that follows its guidance file, and guidance that moves into memory."""

import json
import re
from dataclasses import replace

import pytest
from support.shared import shared_data

from engram import Answer, Engram, Refused
from engram.approval.consent import read_consent
from engram.approval.plan import Batch
from engram.approval.results import Proposal
from engram.capture.guidance import read_guidance
from engram.formats.trace import Basis
from engram.home import claude_project_name
from engram.memory.save import save_batches

PNPM = "Always install packages with pnpm, never with npm."
SKIPS = "Never commit a skipped test to the main branch."
CLOCK = "Always allow 60 seconds of clock skew in token checks."
GUIDE = f"# Guide\n\n## Tools\n\n- {PNPM}\n- {SKIPS}\n\n---\n\n## Tokens\n\n{CLOCK}\n"


def answering(*answers):
    waiting = list(answers)
    return lambda plan: waiting.pop(0)


def accept(*numbers):
    return answering(Answer("accept", numbers))


def told(project, task="install packages, commit a test, check tokens"):
    return project.api.load(task).text


@pytest.fixture
def guide(project):
    path = project.write("CLAUDE.md", GUIDE)
    project.commit()
    return path


def test_a_rule_that_is_deleted_from_its_file_is_not_injected_and_review_asks(project, guide):
    first = project.api.take_control(force=True).written[0]
    guide.write_text(GUIDE.replace(f"- {PNPM}\n", ""))

    assert PNPM not in told(project) and SKIPS in told(project)
    [item] = project.api.review(dry_run=True).candidates
    assert item.id == first and {"keep", "archive"} <= {choice.word for choice in item.choices}
    exported = project.api.export("agents-md", output="-")
    assert PNPM not in exported.content and first in exported.warnings[0]


def test_a_formatter_breaks_no_link(project, guide):
    project.api.take_control(force=True)
    guide.write_bytes(GUIDE.replace("- ", "* ").replace("of clock", "of\nclock").replace("\n", "\r\n").encode())
    assert not project.api.review(dry_run=True).candidates and not project.api.take_control(dry_run=True).writes


def test_a_reworded_passage_updates_its_memory_but_not_unseen(project, guide):
    clock = project.api.take_control(force=True).written[2]
    guide.write_text(GUIDE.replace("60", "30"))

    assert project.api.take_control(force=True).written == []
    assert project.api.take_control(ask=accept()).written == [clock]
    assert "30 seconds" in told(project) and "60 seconds" not in told(project)
    assert not project.api.review(dry_run=True).candidates


@pytest.mark.parametrize("correction", ["supersede", "edit", "archive"])
def test_a_second_run_does_not_undo_a_correction(project, guide, correction):
    clock = project.api.take_control(force=True).written[2]
    corrected = CLOCK.replace("60", "30")
    if correction == "supersede":
        plan = project.api.save("rule", f"{corrected} | SUPERSEDES: {clock}", ask=accept())
        assert any("CLAUDE.md, line 12" in warning for warning in plan.candidates[0].warnings)
    elif correction == "edit":
        path = project.memory_file(clock)
        path.write_text(path.read_text().replace(CLOCK, corrected))
        project.api.review(ask=accept())
    else:
        project.api.archive(clock, force=True)

    again = project.api.take_control(force=True)

    assert (again.written, again.deferred) == ([], []) and CLOCK not in told(project)
    assert correction == "edit" or "CLAUDE.md, line 12" in again.candidates[2].warnings[0]


def test_what_was_left_out_is_remembered_and_can_still_be_taken(project, guide):
    project.api.take_control(ask=accept(1))

    again = project.api.take_control([guide], force=True)

    assert again.written == [] and "declined" in again.candidates[1].reason
    assert "Memory already says" not in again.message and "2-3" in again.notices[-1]
    taken = project.api.take_control(ask=answering(Answer("add", (3,)), Answer("accept")))
    assert len(taken.written) == 1 and CLOCK in told(project) and SKIPS not in told(project)


def test_a_cancelled_run_declines_nothing(project, guide):
    project.api.take_control(ask=answering(Answer("cancel")))
    assert len(project.api.take_control(force=True).written) == 3


@pytest.mark.parametrize("name", ["AGENTS.override.md", "CLAUDE.md", ".claude/rules/own.md"])
def test_a_file_that_git_ignores_is_private(project, name):
    project.write(".git/info/exclude", f"{name.partition('/')[0]}\n")
    project.write(name, f"- {PNPM}\n")
    [item] = project.api.take_control(force=True).candidates
    assert item.visibility == "private" and PNPM in told(project) and "pnpm" not in project.git("log", "-p")


def test_a_tracked_file_is_the_teams_though_a_pattern_covers_it(project, guide):
    project.write(".gitignore", "CLAUDE.md\n")
    assert {item.visibility for item in project.api.take_control(dry_run=True).candidates} == {"team"}


def test_a_file_outside_the_project_gives_memory_that_is_not_stale(project, tmp_path):
    (tmp_path / "rules.md").write_text(GUIDE)
    assert len(project.api.take_control([tmp_path / "rules.md"], force=True).written) == 3
    assert not project.api.review(dry_run=True).candidates


def test_memory_without_follows_stays_served_and_can_be_moved(project, guide):
    """The first release wrote such memory: it has no `follows`, and evidence of the kind `guidance`."""
    found = read_guidance(guide, project.path).candidates
    batch = Batch([Proposal(replace(candidate, follows=""), trust=Basis.GUIDANCE) for candidate in found])
    written = save_batches(project.api._stores, lambda _: [batch], consent=read_consent({"force": True})).written
    assert not project.api.take_control(dry_run=True).writes

    guide.write_text(GUIDE.replace(f"- {PNPM}\n", ""))
    project.api.take_control(move=True, force=True)

    assert guide.read_text() == "# Guide\n" and all(text in told(project) for text in (PNPM, SKIPS, CLOCK))
    assert [item.id for item in project.api.review(dry_run=True).candidates] == written[:1]


def test_a_move_shows_its_diff_and_obeys_a_dry_run_a_no_and_the_digest(project, guide):
    head = project.git("rev-parse", "HEAD")
    shown = project.run("take-control", "--move", stdin="C\n").stdout
    assert f"-- {PNPM}" in shown and "-## Tokens" in shown
    plan = project.api.take_control(move=True, dry_run=True, force=True)
    project.api.take_control(move=True, reply="no", expect=plan.digest)
    with pytest.raises(Refused, match="no longer the plan"):
        project.api.take_control(move=True, force=True, expect=project.api.take_control(dry_run=True).digest)
    project.write("GEMINI.md", GUIDE)
    with pytest.raises(Refused, match="no longer the plan"):
        project.api.take_control(move=True, force=True, expect=plan.digest)
    assert (guide.read_text(), project.git("rev-parse", "HEAD")) == (GUIDE, head)


@pytest.mark.parametrize(
    ("numbers", "left"),
    [
        ((), "# Guide\n"),
        ((1,), GUIDE.replace(f"- {PNPM}\n", "")),
        ((3,), f"# Guide\n\n## Tools\n\n- {PNPM}\n- {SKIPS}\n"),
        ((1, 2), f"# Guide\n\n## Tokens\n\n{CLOCK}\n"),
    ],
)
def test_a_move_takes_out_only_what_was_approved(project, guide, numbers, left):
    plan = project.api.take_control(move=True, ask=accept(*numbers))
    assert guide.read_text() == left
    assert all(item.text in told(project) for item in plan.candidates if item.id in plan.written)
    assert not project.api.review(dry_run=True).candidates and project.api.verify().ok


def test_a_move_keeps_the_files_form_and_all_that_no_memory_holds(project):
    secret = "- The deploy token is ghp_" + "a1B2" * 9 + " for the bot.\n"
    stays = f"<!-- ask first -->\n\nSee @docs/style.md for how we write.\n\n## Keys\n\n{secret}"
    block = "\n<!-- engram:begin -->\nOne.\n\n\nTwo.\n<!-- engram:end -->\n"
    text = f"\ufeff{stays}- {PNPM}\n\n## Tests\n\n- {SKIPS}\n{block}"
    real = project.write("AGENTS.md", text.replace("\n", "\r\n"))
    real.chmod(0o640)
    (project.path / "CLAUDE.md").symlink_to("AGENTS.md")
    style = project.write("docs/style.md", f"{CLOCK}\n")

    plan = project.api.take_control([project.path / "CLAUDE.md"], move=True, force=True)

    assert real.read_bytes() == f"\ufeff{stays}{block}".replace("\n", "\r\n").encode()
    assert (project.path / "CLAUDE.md").is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert style.read_text() == f"{CLOCK}\n" and len(plan.written) == 4
    assert not project.api.review(dry_run=True).candidates


def test_memory_that_follows_is_untied_before_its_passage_goes(project, guide):
    twin = project.write("GEMINI.md", GUIDE)
    written = project.api.take_control(force=True).written
    assert project.api.take_control(move=True, force=True).written == written
    assert guide.read_text() == twin.read_text() == "# Guide\n"
    assert all(text in told(project) for text in (PNPM, SKIPS, CLOCK))
    assert not project.api.review(dry_run=True).candidates


def test_a_list_that_has_grown_moves_without_switching_its_memory_off(project):
    steps = f"Before you commit:\n\n- {SKIPS}\n- {PNPM}\n"
    path = project.write("CLAUDE.md", steps)
    project.api.take_control(force=True)
    path.write_text(f"{steps}- {CLOCK}\n")
    project.api.take_control(move=True, ask=accept())
    assert CLOCK in told(project) and told(project).count(SKIPS) == 1
    assert not project.api.review(dry_run=True).candidates


@pytest.mark.parametrize(("word", "stays"), [("update", False), ("keep", True), ("archive", True)])
def test_a_reworded_passage_moves_only_if_its_memory_takes_the_wording(project, guide, word, stays):
    project.api.take_control(force=True)
    guide.write_text(GUIDE.replace("60", "30"))
    project.api.take_control(move=True, ask=answering(Answer("choose", (3,), text=word), Answer("accept")))
    assert ("30 seconds" in guide.read_text(), "30 seconds" in told(project)) == (stays, not stays)


def test_the_hook_says_a_moved_rule_and_not_a_deleted_one(project, guide):
    project.api.take_control(force=True)
    guide.write_text(GUIDE.replace(f"- {PNPM}\n", ""))
    project.api.take_control(move=True, force=True)
    event = json.dumps({"session_id": "one", "cwd": str(project.path), "source": "startup"})
    said = project.run("hook", "session-start", "--host", "claude", stdin=event).stdout
    assert SKIPS in said and PNPM not in said


def test_a_rule_that_is_kept_private_stays_in_the_teams_file(project, guide):
    project.api.take_control(move=True, ask=answering(Answer("edit", (3,), text="| SCOPE: private"), Answer("accept")))
    assert guide.read_text() == f"# Guide\n\n## Tokens\n\n{CLOCK}\n"


def test_a_move_that_cannot_write_its_file_is_finished_by_the_next(project, guide, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("engram.memory.take_control.write_atomically", full)
        assert "No space left" in project.api.take_control(move=True, force=True).message
    assert guide.read_text() == GUIDE
    project.api.take_control(move=True, force=True)
    assert guide.read_text() == "# Guide\n" and len(project.api.list().memories) == 3


def test_a_rule_saved_singly_is_said_before_imported_ones(project):
    project.api.save("rule", "Never run the billing migration against production.", force=True)
    project.write("CLAUDE.md", f"- {PNPM}\n")
    project.api.take_control(force=True)
    start = project.api.load().text
    assert start.index("billing") < start.index("pnpm")


def test_no_word_of_a_real_file_is_lost_in_a_move(project):
    sources = sorted(shared_data("guidance").glob("*.txt"))[::5]
    paths = [project.write(f"{n}/AGENTS.md", source.read_bytes()) for n, source in enumerate(sources)]
    before = [path.read_text() for path in paths]
    project.api.take_control(move=True, force=True)
    memory = "".join(path.read_text() for path in project.store.glob("memory/**/*.md"))
    for path, text in zip(paths, before, strict=True):
        assert len(path.read_text()) < len(text)
        assert set(re.findall(r"\w+", text)) <= set(re.findall(r"\w+", memory + path.read_text()))
    assert not project.api.review(dry_run=True).candidates


def test_memory_follows_a_passage_that_went_to_another_file(project, guide):
    first = project.api.take_control(force=True).written[0]
    guide.write_text(GUIDE.replace(f"- {PNPM}\n", ""))
    project.write("AGENTS.md", f"# Packages\n\n- {PNPM}\n")

    assert project.api.take_control(force=True).written == [first]

    assert project.api.show(first).fields["follows"].startswith("AGENTS.md#")
    assert not project.api.review(dry_run=True).candidates
    assert not project.api.take_control(dry_run=True).writes


def test_a_passage_in_quite_other_words_is_shown_whole_and_offered_first(project, guide):
    reworded = (
        "Our one package manager is pnpm. " + "Other tools write another lock file. " * 6 + "Ask before changing."
    )
    project.api.take_control(force=True)
    guide.write_text(GUIDE.replace(PNPM, reworded))
    [item] = project.api.review(dry_run=True).candidates
    assert item.choices[0].word == "update"
    assert reworded in " ".join(project.run("review", "--dry-run").stdout.split())


def test_a_linked_worktree_has_the_persons_own_guidance(project, tmp_path):
    project.write(".gitignore", "CLAUDE.local.md\n")
    project.commit()
    local = project.write("CLAUDE.local.md", PNPM)
    project.api.take_control(force=True)
    project.git("worktree", "add", "-b", "other", str(tmp_path / "other"))
    there = Engram(tmp_path / "other")
    assert PNPM in there.load("install packages").text and "STALE" not in there.load("install packages").text

    notes = project.person.home / ".claude/projects" / claude_project_name(project.path) / "memory"
    notes.mkdir(parents=True)
    (notes / "MEMORY.md").write_text(CLOCK)
    assert [item.text for item in there.take_control(dry_run=True).candidates] == [CLOCK]
    local.unlink()
    assert PNPM not in there.load("install packages").text


def test_rules_that_the_host_loads_itself_do_not_crowd_the_start(project):
    rules = [f"- Never let service{n} write to the table{n} of team{n} without the lock{n}.\n" for n in range(90)]
    project.write("CLAUDE.md", "".join(rules))
    plan = project.api.take_control(force=True)
    assert len(plan.written) == 90 and "fit at the start" not in repr(plan.notices)
    assert "fit at the start" not in repr(project.api.status().todo)
    project.run("link", "claude")
    assert "fit at the start" not in repr(project.api.status().todo)
    # Codex does not load CLAUDE.md.
    project.run("link", "codex")
    assert "fit at the start" in repr(project.api.status().todo)
