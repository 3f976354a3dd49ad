import pytest

from engram import limits
from engram.capture.notes import extract, extract_message
from engram.capture.quotes import QuoteSource, SourceLine
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate import Speaker
from engram.formats.memory_keys import Anchor


def texts(note):
    return [candidate.text for candidate in extract(note, "note.md").candidates]


def test_a_plain_list_gives_every_item():
    items = [
        "Never force-push to main.",
        "No emoji in commit messages.",
        "Python 3.12 only.",
        "Add a changelog entry for every release.",
        "Backups stored in the `cold` bucket.",
        "The queue holds 500 jobs.",
        "Tests laufen mit pytest.",
        "日志保存在对象存储里。",
    ]
    assert texts("\n".join(f"- {item}" for item in items)) == items


@pytest.mark.parametrize(
    "note",
    [
        "All 43/43 tests passing.",
        "## Next steps\n- Move the worker to its own host.\n- The cache must be warmed.",
        "Next steps:\n- Use a queue for exports.",
        "# Implementation plan\n## Storage\n**Layout:**\n- Files live in `blobs/`.",
        "## Test results\n### Uploads\n- `put()` returns 201 only for new files.",
        "## 下一步\n- 把缓存迁移到新的集群。",
        "## Nächste Schritte\n- Den Cache auf das neue Cluster umziehen.",
        "- [ ] Always sign the tags\n- ✅ Uploads use the new bucket",
        "Der Worker wurde auf dem Server neu gestartet.",
        "I restarted the worker and it came back.",
        "Maybe the cache is too small. Should we double it?",
    ],
)
def test_status_plans_and_results_are_passed_over(note):
    found = extract(note, "note.md")
    assert found.candidates == []
    assert [(passed.line, passed.text) for passed in found.passed_over_lines] == list(enumerate(note.split("\n"), 1))


def test_the_innermost_heading_that_tells_decides():
    note = "# Status\n- Exports use the queue.\n## Decisions\n- Chose SQLite, since it needs no server."
    assert texts(note) == ["Chose SQLite, since it needs no server."]


@pytest.mark.parametrize(
    "thought",
    [
        "The broker rotates the lease on every use. We have to re-store it after each renewal.",
        "The vendor caps pages at 50 rows. Always paginate.",
        "Run the linter from the root. It misses the config otherwise.",
    ],
)
def test_one_thought_is_one_candidate(thought):
    assert texts(thought) == [thought]


def test_a_thought_keeps_its_subject():
    assert texts("It must be restarted after each change.") == []
    assert texts("- **Mailer**:\n  - Retries three times.") == ["Mailer: Retries three times."]
    assert texts("- **Writes are off by default**\n  - Set `WRITES=1`.") == [
        "Writes are off by default. Set `WRITES=1`."
    ]


def test_a_long_record_of_work_gives_only_duties_and_limits():
    filler = "".join(f"- Module {number} renders a page.\n" for number in range(30))
    kept = ["Uploads must be scanned.", "The `sync` job fails when the disk is full."]
    assert texts(f"# Session notes\n## Code\n{filler}- {kept[0]}\n- {kept[1]}") == kept


@pytest.mark.parametrize(
    "note",
    [
        "<private>\nAlways use the red door.\n</private>\nNever use tabs.",
        "Never use tabs. <PRIVATE>Use the <private>big</private> red door.</PRIVATE>",
        "Always use the <private>red</private> entrance.\n\nNever use tabs.",
        "Never use tabs.\n<private>\nAlways use the red door.",
    ],
)
def test_a_private_block_is_left_out(note):
    clean = sanitise(note).text
    assert ("red" in clean, clean.count("\n"), texts(clean)) == (False, note.count("\n"), ["Never use tabs."])


@pytest.mark.parametrize("closing", ["< /engram-memory>", "</ ENGRAM-MEMORY >", "&lt;/engram-memory&gt;"])
def test_loaded_memory_is_left_out_however_its_tags_are_spelled(closing):
    note = f"< Engram-Memory>\nAlways sign tags.\n{closing}\nNever use tabs."
    assert texts(sanitise(note).text) == ["Never use tabs."]


@pytest.mark.parametrize("saved", [str, lambda note: "\ufeff" + note.replace("\n", "\r\n")])
def test_a_candidate_cites_its_lines(saved):
    found = extract(saved("Thanks all!\n\nThe queue holds at most\n500 jobs.\n"), "note.md")
    [candidate] = found.candidates
    assert (candidate.text, candidate.line, candidate.origin) == (
        "The queue holds at most 500 jobs.",
        3,
        "note.md",
    )
    assert (candidate.support, found.passed_over) == (("The queue holds at most", "500 jobs."), 1)


def test_explicit_lines_win_and_a_bad_one_gives_a_notice():
    found = extract("Never use tabs.\n- TYPE: fact | TEXT: Port 80\nTYPE: x | TEXT: y\n", "note.md")
    assert [(candidate.text, candidate.line) for candidate in found.candidates] == [("Port 80", 2)]
    assert "note.md, line 3" in found.notices[0]


def test_steps_stay_whole_or_go_whole():
    steps = "To ship:\n1. Build the image.\n2. Push it with {}."
    assert texts(steps.format("crane")) == [steps.format("crane")]
    assert texts(steps.format("[REDACTED:password]")) == []


def test_only_the_person_can_request():
    [asked] = extract_message("ok, remember that builds need Java 21")
    assert (asked.text, asked.requested) == ("builds need Java 21.", True)
    assert [found.requested for found in extract("Remember that builds need Java 21", "note.md").candidates] == [False]


def test_a_very_long_line_is_quoted_in_part():
    [candidate] = extract("We met. " * 1000 + "Never force-push to main.", "note.md").candidates
    assert candidate.support == ("Never force-push to main.",)


def test_too_many_candidates_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CANDIDATES", 1)
    with pytest.raises(Refused, match=r"note\.md gives more"):
        texts("Never use tabs. Always sign commits.")


def test_a_list_of_rules_vouches_for_its_doubtful_items_but_not_for_status():
    rules = [f"- Keep service {name} behind the gateway." for name in range(20)]
    doubtful = ["- Both workers share one queue", "- Build id: Derived from the commit hash"]
    passing = ["- Fixed the login bug", "- All 12/12 tests passing."]
    found = extract("\n".join(rules + doubtful + passing), "note.md")
    assert [line.text for line in found.passed_over_lines] == passing


def test_praise_and_generalities_of_a_long_record_are_passed_over():
    filler = "\n".join(f"- Step {number}" for number in range(30))
    note = f"""# Active context

## Recent changes
{filler}

## Learnings
- Queue: RabbitMQ handles the load effectively
- Errors: Helpful messages for users
- Queue: Messages expire after 3 days
"""
    assert [found.text for found in extract(note, "note.md").candidates] == ["Queue: Messages expire after 3 days."]


def test_a_quotation_is_not_cut_in_two():
    text = 'Always end the mail with "Thank you. The support team" in bold.'
    assert [found.text for found in extract(f"Lunch was late. {text}", "note.md").candidates] == [text]


@pytest.mark.parametrize(("written", "asked"), [("caf\u00e9", "cafe\u0301"), ("cafe\u0301", "caf\u00e9")])
def test_a_quote_and_an_anchor_are_found_however_an_accent_is_encoded(written, asked):
    assert (
        QuoteSource("note.md", [SourceLine(1, Speaker.NOTE, f"The {written} opens at nine.")])
        .find(f"{asked} opens")
        .found
    )
    assert Anchor("menu.txt", asked).is_held_by(f"The {written} opens at nine.")


@pytest.mark.parametrize(
    "layout",
    [
        "## Decisions\n- **Use SQLite**:\n  - {0}\n  - {1}",
        "## Key decisions\n1. **SQLite**\n   - {0}\n   - {1}",
        "- Decisions:\n  - Use SQLite\n    - {0}\n    - {1}",
        "- We chose SQLite over Postgres:\n  - {0}\n  - {1}",
        "We use SQLite, because:\n- {0}\n- {1}",
        "## Decisions\n### 1. Use SQLite\n- {0}\n- {1}",
        "## Decision: use SQLite\n**Rationale:**\n- {0}\n- {1}",
        "## Storage\n**Decision:** SQLite.\n**Why:** {0}\n**Trade-off:** {1}\n**Status:** merged",
        "- Use SQLite for the cache.\n- Reason: {0}\n- Alternatives: {1}",
        "# Storage\n## Decision\nWe use SQLite for the cache.\n## Rationale\n- {0}\n- {1}",
    ],
)
@pytest.mark.parametrize("saved", [str, lambda note: "\ufeff" + note.replace("\n", "\r\n\r\n")])
def test_a_decision_keeps_its_reasons(layout, saved):
    reasons = ["The file needs no server of its own.", "Postgres was too slow to start."]
    note = layout.format(*reasons) + "\n\n# Rules\n- Never use tabs."
    decision, rule = extract(saved(note), "note.md").candidates
    for words in ("SQLite", *reasons):
        assert words in decision.text
        assert words in "\n".join(decision.support)
    assert "merged" not in decision.text
    assert rule.text == "Never use tabs."


def test_each_decision_of_a_list_is_a_candidate():
    note = "## Decisions\n- Use SQLite\n  - No server\n- Use pnpm for installs.\n- Use ruff\n  - One tool"
    assert texts(note) == ["Use SQLite:\n- No server", "Use pnpm for installs.", "Use ruff:\n- One tool"]


@pytest.mark.parametrize(
    "note",
    [
        "## Open decisions\n- Use SQLite\n  - The file needs no server.",
        "## Decisions\n- Maybe use SQLite\n  - The file needs no server.",
    ],
)
def test_the_reasons_go_with_a_decision_that_was_not_made(note):
    assert texts(note) == []


@pytest.mark.parametrize(
    "note",
    [
        "We decided to force-push main to get rid of the key.",
        "Had to force-push after the rebase.",
        "## Lessons\n- Fix: force push the branch to origin",
        "## Decisions\n- Force-pushed to main\n  - The history held a key",
        "- Rewrite the history and force-push to origin",
        "Commands run:\n```\ngit rebase main\ngit push origin main\n```",
        "## Steps taken\n1. Stop the worker.\n2. Delete the queue.",
        "## Recovery\n1. Run `git reset --hard 1a2b3c`.\n2. Run `git push -f`.",
    ],
)
def test_what_was_once_done_is_no_order(note):
    assert texts(note) == []


@pytest.mark.parametrize(
    "sentence", ["We decided to drop the old API.", "Force-push only to your own branch.", "No force-push to main."]
)
def test_a_decision_or_a_limit_stays_as_it_was_written(sentence):
    assert texts(f"- {sentence}") == [sentence]


def test_a_log_of_decisions_gives_its_choices_and_not_its_work():
    entry = "## Decision\n* [2031-03-09 10:00:00] {}\n## Rationale\n* {}\n## Implementation details\n* Call `go`.\n"
    log = entry.format("Use one queue.", "Order matters.") + entry.format("Fix the crash in `sync`.", "It must start.")
    assert texts(f"# Decision log\n{log}") == ["Use one queue.\n- Rationale: Order matters."]


def test_a_reason_is_never_a_candidate_alone():
    assert texts("# Cache\n## Rationale\n- The file needs no server.\n\n## Notes\n- Why: the lock is slow.") == []


def test_a_story_gives_the_standing_fact_that_explains_it():
    fact = "The clock runs in UTC, so a report can span two days."
    assert texts(f"# Notes\n## What happened\n{fact} The job is red, so we can wait. The total was off.") == [fact]
