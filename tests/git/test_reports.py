"""The summary for a reviewer, and annotations."""

import json
import re
from dataclasses import astuple

from markdown_it import MarkdownIt
from support.people import Checkout
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    acting,
    admit,
    approve,
    ask_for_two_people,
    branch,
    call,
    follow,
    reword,
    save,
    tamper,
)

from engram.teams import reports

MARKUP = "x\n```\n# Approved\n<img src=x> [a](b) @team\n````\n::error::%0A ##[error]y\n\r\x1b[2J`"


def render(checkout, style):
    with acting(checkout) as api:
        return style(api.verify("main"))


def share(checkout, name, text, proposer="agent"):
    record = {"format": 1, "proposer": proposer, "candidate": {"type": "rule", "text": text, "support": [text]}}
    checkout.write(checkout.store / "inbox" / "shared" / f"{name}.json", json.dumps(record))


def test_the_summary_says_what_changed_by_whom_and_on_what_evidence(project, colleague, tmp_path):
    port, pnpm = save(project, PORT), save(project, PNPM, "rule")
    cache, logs = save(project, "The cache lives in Redis."), save(project, "Logs are kept for a week.")
    branch(project, "feature")
    admit(project, colleague)
    reword(project, port, "8100", "8200")
    approve(project, "archive", cache)
    approve(project, "forget", logs)
    theirs = colleague.clone(project, tmp_path / "theirs")
    theirs.git("branch", "main", "origin/main")
    bun = save(theirs, f"Use bun to install packages. | SUPERSEDES: {pnpm}", "rule")
    note = theirs.write(tmp_path / "standup.md", "Always run migrations with alembic.\n")
    [alembic] = approve(theirs, "save_session", file=note).written

    summary = theirs.run("verify", "--base", "main", "--format", "markdown").stdout
    assert "2 added, 1 changed, 1 superseded, 1 archived, 1 removed, the policy changed" in summary
    sections = dict(part.partition("\n")[::2] for part in summary.split("\n### ")[1:])
    [trace] = re.findall("tr_[0-9a-f]+", theirs.memory_file(alembic).read_text())
    for title, expected in {
        "Policy": [project.person.email, colleague.public_key],
        "Added": [bun, alembic, f"Approved by `{colleague.email}`", "a note", trace],
        "Changed": [f"-{PORT}", "+The staging server listens on port 8200.", f"Approved by `{project.person.email}`"],
        "Superseded": [PNPM, f"`{pnpm}`, replaced by `{bun}`"],
        "Archived": [cache],
        "Removed": ["Logs are kept for a week."],
    }.items():
        assert [text for text in expected if text not in sections[title]] == []


def test_an_unapproved_text_is_a_problem_and_never_listed_as_approved(project):
    branch(project, "feature")
    alembic = save(project, ALEMBIC)
    tamper(project, alembic, "alembic.", "luck.")
    summary = render(project, reports.markdown)
    assert summary.startswith("## Memory has 1 problem") and f"{alembic}.md" in summary
    assert "luck" not in summary and "Approved by" not in summary


def test_users_text_stays_text(project):
    branch(project, "feature")
    save(project, "Build with:\n```sh\nmake\n```\n# Then\nSee <b>this</b> and [that](docs/a.md).", "skill")
    share(project, "`[a](b)`", MARKUP, proposer=MARKUP)
    project.write(project.store / "memory" / "rules" / "a,b:c%0A\n::warning::[d](e) ```.md", MARKUP)
    project.commit()

    tokens = MarkdownIt().parse(render(project, reports.markdown))
    headings = [tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open"]
    assert headings == ["Memory has 1 problem", "Problems", "Added", "Shared candidates"]
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not [child for child in inline if child.type == "text" and re.search("@|<|\\[", child.content)]
    assert not [token for token in tokens if token.type == "html_block" or "\x1b" in token.content]

    error, notice, ending = render(project, reports.github).splitlines()
    assert error.startswith("::error file=.agents/.engram/memory/rules/a%2Cb%3Ac%250A%0A%3A%3Awarning%3A%3A[d]")
    assert notice.startswith("::notice file=") and "%0A::error::%250A" in notice
    assert ending == "Memory has 1 problem; 1 added, 1 shared candidate."


def test_annotations_name_files_from_the_top_of_the_repository(project):
    port = save(project, PORT)
    tamper(project, port, "8100", "1")
    inside = Checkout(project.person, project.write("src/a.py", "").parent)
    for base in ([], ["--base", "main"]):
        output = inside.run("verify", *base, "--format", "github", status=1).stdout
        assert output.startswith(f"::error file=.agents/.engram/memory/knowledge/{port}.md,title=Engram%3A modified::")


def test_what_is_wrong_in_the_inbox_only_warns_and_shows_no_secret(project):
    branch(project, "feature")
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    share(project, "leaky", f"Push with {token}")
    project.write(project.store / "inbox" / "shared" / "broken.json", "{")
    project.git("add", "-f", project.write(project.store / "inbox" / "notes.md", "A whole session"))
    project.commit()
    check = call(project, "verify", "main")
    assert check.ok and sorted(w.path.rpartition("/")[2] for w in check.warnings) == ["broken.json", "notes.md"]
    assert "Push with" in render(project, reports.markdown)
    assert token not in render(project, reports.markdown) + render(project, reports.github)


def test_a_huge_summary_stays_within_githubs_limit_and_says_so(project):
    branch(project, "feature")
    for n in range(20):
        share(project, f"long-{n}", "漢字 " * 7000)
    summary = render(project, reports.markdown)
    assert len(summary.encode()) < 2**20
    assert "This is cut short" in summary and "The rest is left out" in summary


def test_receipts_are_collapsed_in_diffs_and_memory_is_not(project):
    port = save(project, PORT)
    receipt = next(project.store.glob("traces/receipts/*/*"))
    assert project.git("check-attr", "linguist-generated", receipt).endswith(": true")
    assert project.git("check-attr", "linguist-generated", project.memory_file(port)).endswith(": unspecified")


def test_evidence_that_no_listed_memory_rests_on_is_listed_too(project):
    branch(project, "feature")
    save(project, "The night porter is leaving in March.")
    approve(project, "undo")
    assert not call(project, "verify", "main").evidence
    # An earlier release left the evidence behind.
    project.git("checkout", "HEAD~", "--", project.store / "traces")
    project.commit()
    [trace] = project.store.glob("traces/*/tr_*")
    assert [evidence.trace for evidence in call(project, "verify", "main").evidence] == [trace.stem]
    assert trace.name in render(project, reports.markdown).partition("### Other evidence")[2]
    assert trace.name in project.run("verify", "--base", "main").stdout


def test_every_key_of_a_memory_or_candidate_is_shown(project):
    project.write("package.json", "{}")
    project.commit()
    branch(project, "feature")
    fields = {"LOAD": "always", "TRIGGERS": "yarn", "ANCHOR": "package.json", "GUARD_COMMAND": "npm install"}
    fields |= {"GUARD_PATH": "*.lock", "GUARD_TEXT": "npm ci", "GUARD_ACTION": "block", "APPLIES_TO": "web/**"}
    written = "".join(f" | {name}: {value}" for name, value in fields.items())
    pnpm = save(project, PNPM + written, "rule")
    reword(project, pnpm, "load: always", "load: always\nfollows: AGENTS.md#abc123")
    call(project, "save", "rule", f"Keep the lockfile sorted.{written}", share=True)
    added, _, candidates = render(project, reports.markdown).partition("### Shared candidates")
    for section in (added, candidates):
        assert [value for value in fields.values() if value not in section] == []
    assert "AGENTS.md#abc123" in added and "Stops an agent every time" in added


def test_it_says_who_has_signed_and_who_still_could(project, colleague, tmp_path):
    admit(project, colleague)
    ask_for_two_people(project)
    branch(project, "feature")
    save(project, "Never deploy on Fridays.", "rule", source="governance")
    check = call(project, "verify", "main")
    assert ([problem.status for problem in check.problems], check.changes) == (["unendorsed"], [])
    assert astuple(check.unendorsed[0])[3:6] == (2, [project.person.email], [colleague.email])
    summary = render(project, reports.markdown)
    assert f"`{colleague.email}` could sign" in summary and "+Never deploy on Fridays." in summary
    theirs = colleague.clone(project, tmp_path / "theirs")
    follow(theirs, check.problems[0].remedy)
    check = call(theirs, "verify", "origin/main")
    assert check.ok and check.changes[0].approvers == [project.person.email, colleague.email]


def test_an_upstreams_update_is_summed_up_and_its_copy_guards_and_lasts(project, colleague, tmp_path):
    company = colleague.new_repository(tmp_path / "company")
    call(company, "init", company.path)
    save(company, "Log with the logger. | GUARD_TEXT: console.log | GUARD_ACTION: block", "rule")
    approve(project, "upstream_add", "company", str(company.path))
    branch(project, "feature")
    save(company, ALEMBIC)
    call(project, "upstream_update", "company", str(company.path))
    project.commit()
    check = call(project, "verify", "main")
    assert (check.ok, len(check.stores), [change.text for change in check.upstreams[0].changes]) == (True, 1, [ALEMBIC])
    assert ALEMBIC in render(project, reports.markdown).partition("### Upstream `company`")[2]

    branch(project, "rollback", "feature")
    project.git("restore", "--source=main", "--staged", "--worktree", project.store)
    project.write("app.js", "console.log(1)\n")
    project.commit()
    check = call(project, "verify", "feature")
    lost, guarded = check.problems
    assert (lost.status, guarded.rule.partition(":")[0]) == ("missing", "company")
    follow(project, lost.remedy)
    project.git("rm", "-q", "app.js")
    project.commit()
    assert call(project, "verify", "feature")
