"""Anchors and guards, as they are when a memory is saved."""

import pytest


@pytest.fixture
def files(project):
    for path in ("src/api/auth.py", "app/(shop)/page.tsx", "Makefile", "tests/a.py"):
        project.write(path, "timeout  =\n 30\nconsole.log(1)\n")
    project.write(".gitignore", ".env\n")
    project.write(".env", "PIN=1234\n")
    (project.path / "link").symlink_to(".env")
    (project.path / "lib").symlink_to("src")
    project.commit()
    return project


def planned(project, text, **options):
    return project.api.save("rule", text, **options).candidates[0]


def test_the_paths_that_it_names_become_anchors(files):
    text = (
        "Keep tests and/or `Makefile` in step with src/api/, app/(shop)/page.tsx (./src/api/auth.py:3), .env, lib/api."
    )
    assert set(planned(files, text).details["anchors"]) == {
        "Makefile",
        "src/api",
        "app/(shop)/page.tsx",
        "src/api/auth.py",
    }
    assert "anchors" not in planned(files, text, scope="global").details


def test_an_anchors_text_is_found_whatever_its_spacing(files):
    assert planned(files, "Keep the timeout. | ANCHOR: Makefile::timeout = 30").writes
    assert "does not hold" in planned(files, "Keep the timeout. | ANCHOR: Makefile::timeout = 60").blocked


@pytest.mark.parametrize("path", [".env", "link", "lib/api/auth.py", "gone.txt"])
def test_an_anchor_cannot_probe_what_git_does_not_track(files, path):
    right, wrong = (planned(files, f"Keep the PIN. | ANCHOR: {path}::PIN={pin}").blocked for pin in (1234, 9999))
    assert right == wrong and "git tracks" in right
    assert planned(files, "Keep the PIN.", fields={"anchors": f"{path}::PIN=1234"}).blocked


def test_an_anchor_that_broke_while_it_waited_is_left_out(files):
    files.api.propose(content="Always keep the timeout.", anchors=["Makefile"], scope="team", actor="agent", apply=True)
    files.git("rm", "-q", "Makefile")
    [item] = files.api.review().candidates
    assert item.writes and "anchors" not in item.details and "Makefile" in item.warnings[0]


def test_the_plan_counts_the_files_that_hold_guarded_text(files):
    item = planned(files, "Never log to the console. | GUARD_TEXT: console.log( | APPLIES_TO: *.py")
    assert "2 files already hold `console.log(`: src/api/auth.py, tests/a.py" in item.guard


def test_superseding_a_guarded_rule_says_that_the_guard_is_lifted(project):
    [old] = project.api.save("Never install with npm. | GUARD_COMMAND: npm install", force=True).written
    assert "npm install" in planned(project, f"Install with yarn. | SUPERSEDES: {old}").warnings[0]
