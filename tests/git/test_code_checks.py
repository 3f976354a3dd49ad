"""`verify --base` on the code: guarded text, and memories that a change breaks."""

import pytest
from support.teams import acting, approve, branch, call, problems, reword, save, tamper

from engram.teams import reports

RULE = "Log with the logger. | GUARD_TEXT: console.log | APPLIES_TO: src/**"
OLD = "".join(f"step({n})\n" for n in range(20)) + "console.log(old)\n"


@pytest.fixture
def rule(project):
    """A blocking rule on main, where two files already hold its text, with the checkout on a branch."""
    project.write("src/old.js", OLD)
    project.write("tools/debug.js", "console.log(tool)\n")
    project.commit()
    identifier = save(project, f"{RULE} | GUARD_ACTION: block", "rule")
    branch(project, "feature")
    return identifier


def stopped(checkout, **options):
    check = call(checkout, "verify", "main", **options)
    return [(problem.path, problem.line) for problem in check.problems if problem.status == "guarded"]


def test_it_names_the_rule_file_and_line_and_never_prints_the_line(project, rule):
    project.write("src/old.js", f"start()\nconsole.log(hunter2)\n{OLD}")
    project.commit()
    with acting(project) as api:
        check = api.verify("main")
        annotations, summary = reports.github(check), reports.markdown(check)
    assert not check and [(p.rule, p.path, p.line) for p in check.problems] == [(rule, "src/old.js", 2)]
    assert annotations.startswith("::error file=src/old.js,line=2,") and rule in annotations and rule in summary
    assert "hunter2" not in annotations + summary + project.run("verify", "--base", "main", "--json", status=1).stdout


def test_a_reminder_only_annotates(project):
    save(project, RULE, "rule")
    branch(project, "feature")
    project.write("src/new.js", "console.log(1)\n")
    check = call(project, "verify", "main")
    assert check and [(warning.status, warning.line) for warning in check.warnings] == [("guarded", 1)]


def test_what_was_there_and_what_is_out_of_scope_pass(project, rule):
    project.git("mv", "src/old.js", "src/renamed.js")
    project.write("src/renamed.js", "    console.log(old)\r\n" + OLD.removesuffix("console.log(old)\n"))
    project.write("tools/more.js", "console.log(2)\n")
    save(project, "The old code calls console.log at start-up.")
    project.commit()
    assert problems(project, "main") == {}


def test_attributes_renames_and_odd_bytes_hide_nothing(project, rule):
    project.write(".gitattributes", "*.js -diff binary\n")
    project.git("mv", "tools/debug.js", "src/debug.js")
    project.git("mv", "src/old.js", "src/moved.js")
    project.write("src/moved.js", f"console.log(old)\n{OLD}")
    project.write("src/odd.js", b"\0\xff\nconsole.log(3)\n")
    project.commit()
    assert stopped(project, head="HEAD") == [("src/debug.js", 1), ("src/moved.js", 1), ("src/odd.js", 2)]


@pytest.mark.parametrize("way", ["archive", "forget", "reword", "tamper", "delete", "revert"])
def test_only_an_approval_lifts_a_guard(project, rule, way):
    if way == "reword":
        reword(project, rule, "guard_action: block", "guard_action: remind")
    elif way == "tamper":
        tamper(project, rule, "console.log", "nothing")
    elif way == "delete":
        project.memory_file(rule).unlink()
    elif way == "revert":
        project.git("revert", "--no-edit", "HEAD")
    else:
        approve(project, way, rule)
    project.write("src/new.js", "console.log(1)\n")
    project.commit()
    assert bool(stopped(project)) == (way in ("tamper", "delete", "revert"))


def test_a_guard_that_the_change_brings_or_that_has_expired_does_not_act(project):
    expired = save(project, f"{RULE} | GUARD_ACTION: block", "rule")
    reword(project, expired, "guard_action:", "valid_until: 2001-01-01\nguard_action:")
    branch(project, "feature")
    save(project, "Leave no debugger statement behind. | GUARD_TEXT: debugger | GUARD_ACTION: block", "rule")
    project.write("src/new.js", "console.log(1)\ndebugger\n")
    project.commit()
    assert problems(project, "main") == {}


def test_it_warns_of_the_memories_that_this_change_breaks(project):
    for path in ("api/app.py", "config/limits.toml", "docs/gone.md"):
        project.write(path, "timeout = 30\n")
    project.commit()
    scoped = save(project, "Type every handler. | APPLIES_TO: api/**", "rule")
    anchored = save(project, "Requests time out after half a minute. | ANCHOR: config/limits.toml::timeout = 30")
    save(project, "The runbook explains restarts. | ANCHOR: docs/gone.md")
    project.git("rm", "-q", "docs/gone.md")
    project.commit()
    branch(project, "feature")
    project.git("mv", "api", "server")
    project.write("config/limits.toml", "timeout = 60\n")
    project.commit()
    check = call(project, "verify", "main")
    stale = sorted(warning.path.rpartition("/")[2] for warning in check.warnings if warning.status == "stale")
    assert check.ok and stale == sorted([f"{scoped}.md", f"{anchored}.md"])
    reword(project, scoped, "api/**", "server/**")
    approve(project, "archive", anchored)
    assert call(project, "verify", "main").warnings == []


@pytest.mark.parametrize("harm", ["edited", "deleted", "receipt deleted"])
def test_restoring_a_rule_that_the_base_withholds_lets_no_guarded_line_in(project, rule, harm):
    project.git("switch", "-q", "main")
    if harm == "edited":
        tamper(project, rule, "console.log", "nothing")
    elif harm == "deleted":
        project.memory_file(rule).unlink()
    else:
        receipt = call(project, "explain", rule).receipt
        (project.store / "traces/receipts" / receipt[:2] / receipt).unlink()
    project.commit()
    branch(project, "restoring")
    project.git("revert", "--no-edit", "HEAD")
    assert problems(project, "main") == {}
    project.write("src/new.js", "console.log(1)\n")
    assert stopped(project) == [("src/new.js", 1)]


def test_a_change_under_a_blocking_path_is_warned_of(project):
    for path in ("db/migrations/1.sql", "db/migrations/2.sql", "vendor/a.js"):
        project.write(path, path)
    project.commit()
    rule = save(project, "Never edit a migration. | GUARD_PATH: db/migrations/** | GUARD_ACTION: block", "rule")
    save(project, "Leave vendored code alone. | GUARD_PATH: vendor/**", "rule")
    branch(project, "feature")
    for path in ("db/migrations/1.sql", "db/seeds.sql", "vendor/a.js"):
        project.write(path, "changed")
    project.git("rm", "-q", "db/migrations/2.sql")
    check = call(project, "verify", "main")
    assert check and [(w.path, w.rule) for w in check.warnings] == [(f"db/migrations/{n}.sql", rule) for n in (1, 2)]
    assert "::warning file=db/migrations/1.sql,title" in project.run("verify", "--base=main", "--format=github").stdout
