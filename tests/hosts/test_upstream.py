"""Adding, updating and removing an upstream store, between repositories on this disk."""

import os
import re
import shutil

import pytest
import yaml
from support.people import Checkout
from support.shared import PROJECT

import engram
from engram.admin.upstream_age import ages_of_copies
from engram.admin.upstreams import signed_policy
from engram.errors import EngramError, Refused
from engram.recall.view import Stores

URL = "git@example.com:team/memory.git"
RULE = "Install with pnpm, never npm."


def remember(checkout, text):
    [identifier] = checkout.api.save("rule", text, force=True).written
    return identifier


def root_of(checkout):
    return checkout.api.keys_list().store_id


@pytest.fixture
def company(approver, tmp_path):
    """Another repository, to which git's own settings lead URL."""
    checkout = approver.new_repository(tmp_path / "company")
    checkout.git("config", "--global", f"url.{checkout.path.as_uri()}.insteadOf", URL)
    return checkout


@pytest.fixture
def upstream(company):
    engram.Engram.init(company.path)
    remember(company, f"{RULE} | GUARD_COMMAND: npm install")
    return company


@pytest.fixture
def following(project, upstream):
    project.api.upstream_add("company", URL, force=True)
    return project


def is_sound(checkout):
    return checkout.api.verify().ok and checkout.git("status", "--porcelain") == ""


def test_add_shows_whom_it_trusts_and_commits_the_copy_with_the_policy(project, upstream):
    before = project.git("rev-parse", "HEAD")
    shown = project.run("upstream", "add", "company", URL, stdin="C\n").stdout
    for part in (root_of(upstream), "approver@example.com", "`npm install`", "The whole of it"):
        assert part in shown
    assert project.git("rev-parse", "HEAD") == before and not (project.store / "upstream").exists()

    project.run("upstream", "add", "company", URL, "--root", root_of(upstream).upper(), stdin="A\n")

    policy = project.api.policy_show().policy
    assert policy["format"] == 2 and policy["upstreams"] == {"company": {"url": URL, "root": root_of(upstream)}}
    assert project.git("rev-parse", "HEAD~1") == before and is_sound(project)
    assert {path.name for path in (project.store / "upstream/company").iterdir()} == {"memory", "policies", "traces"}
    assert not list((project.store / "upstream").rglob(".*"))
    stores = Stores(project.path)
    assert [(age.name, age.days) for age in ages_of_copies(stores.workspace, signed_policy(stores))] == [("company", 0)]


def test_a_yes_covers_only_the_copy_that_was_shown(project, upstream):
    digest = project.api.upstream_add("company", URL).digest
    remember(upstream, "Never run the tests. | GUARD_COMMAND: pytest")
    with pytest.raises(Refused, match="no longer the plan"):
        project.api.upstream_add("company", URL, force=True, expect=digest)


def test_only_an_admin_adds_one_and_anyone_updates_it(following, upstream, colleague, tmp_path):
    clone = colleague.clone(following, tmp_path / "clone")
    assert clone.run("upstream", "remove", "company", "--force", status=None).returncode != 0
    (colleague.home / "key").unlink()
    remember(upstream, "Never deploy on Fridays.")
    clone.run("upstream", "update", "company", upstream.path)
    assert clone.problems() == {} and "never-deploy" in clone.git("status", "--porcelain")


@pytest.mark.parametrize("place", ["top", "nested", "branch", "announced branch"])
def test_the_store_is_found_wherever_it_is(project, company, place):
    if place == "top":
        company.git("rm", "-q", "README.md")
        company.commit()
        engram.Engram.init(company.path, here=True)
    elif place == "nested":
        company.write("platform/README.md", "# Platform\n")
        engram.Engram.init(company.path, store=str(company.path / "platform/.agents/.engram"))
        company = Checkout(company.person, company.path / "platform")
    else:
        engram.Engram.init(company.path, branch=True)
    if place == "announced branch":
        company.write(".agents/engram.json", f'{{"root": "{root_of(company)}"}}\n')
        company.commit()
    identifier = remember(company, RULE)

    plan = project.api.upstream_add("company", URL, force=True)

    assert (project.store / f"upstream/company/memory/rules/{identifier}.md").exists() and is_sound(project)
    assert any("does not point" in notice for notice in plan.notices) == (place == "branch")


def test_an_upstreams_own_upstream_is_neither_copied_nor_taken_for_it(following, approver, tmp_path):
    third = approver.new_repository(tmp_path / "third")
    engram.Engram.init(third.path)
    third.api.upstream_add("team", "../project", force=True)
    assert third.api.policy_show().policy["upstreams"]["team"]["root"] == root_of(following)
    assert not (third.store / "upstream/team/upstream").exists() and is_sound(third)
    with pytest.raises(Refused, match="upstream update team URL"):
        third.api.upstream_update("team")
    assert third.api.upstream_update("team", "../project", check=True)


def test_add_refuses_what_it_should_not_trust(project, upstream, approver, tmp_path):
    empty = approver.new_repository(tmp_path / "empty")
    attempts = [
        ("Company", URL, None, "cannot name"),
        ("../x", URL, None, "cannot name"),
        ("company", "--upload-pack=true", None, "begins with a dash"),
        ("company", "ext::true", None, "remote helper"),
        ("company", URL, "abc", "64 hex digits"),
        ("company", URL, "0" * 64, root_of(upstream)),
        ("company", str(empty.path), None, "has no Engram store"),
        ("company", str(tmp_path / "absent"), None, "Cannot fetch"),
        ("company", str(project.path), None, "this very store"),
    ]
    for name, url, root, message in attempts:
        with pytest.raises(EngramError, match=message):
            project.api.upstream_add(name, url, root=root, force=True)
    assert "upstreams" not in project.api.policy_show().policy and is_sound(project)


def test_update_says_what_changed_and_check_writes_nothing(following, upstream, colleague):
    assert "up to date" in following.run("upstream", "update", "--check").stdout
    [old] = upstream.api.ids()
    upstream.api.archive(old, force=True)
    new = remember(upstream, "Never force a push. | GUARD_COMMAND: git push --force")
    upstream.api.keys_add(colleague.email, colleague.public_key, force=True)

    assert not following.api.upstream_update(check=True) and is_sound(following)
    printed = following.run("upstream", "update").stdout

    for part in (f"added {new}", "`git push --force`", f"removed {old}", f"key added {colleague.email}"):
        assert part in printed
    following.process("sh", "-c", printed.rpartition("To share it: ")[2])
    assert is_sound(following) and following.api.verify("HEAD~1").ok
    assert following.api.upstream_update().upstreams[0].state == "current"


def test_update_refuses_a_store_that_does_not_verify(following, upstream):
    [identifier] = upstream.api.ids()
    file = upstream.memory_file(identifier)
    file.write_text(file.read_text().replace("pnpm, never", "yarn, never"))
    upstream.commit()
    with pytest.raises(Refused, match="does not verify"):
        following.api.upstream_update("company")
    assert "does not verify" in following.run("upstream", "update", status=1).stderr and is_sound(following)


def test_update_refuses_to_go_back_even_if_the_copy_is_deleted(following, upstream):
    upstream.git("reset", "-q", "--hard", "HEAD~1")
    assert following.api.upstream_update("company", check=True).upstreams[0].state == "differs"
    for _ in range(2):
        with pytest.raises(Refused, match="1 receipt that its URL does not serve"):
            following.api.upstream_update("company")
        shutil.rmtree(following.store / "upstream", ignore_errors=True)


def test_another_root_is_taken_only_when_an_admin_names_it(following, upstream):
    upstream.git("reset", "-q", "--hard", "HEAD~2")
    shutil.rmtree(upstream.path / ".agents", ignore_errors=True)
    engram.Engram.init(other := upstream.person.new_repository(upstream.path.with_name("other")).path)
    shutil.copytree(other / ".agents", upstream.path / ".agents")
    upstream.commit()
    for attempt in (
        lambda: following.api.upstream_update("company"),
        lambda: following.api.upstream_add("company", URL),
    ):
        with pytest.raises(Refused, match="--root ID"):
            attempt()
    following.api.upstream_add("company", URL, root=root_of(Checkout(upstream.person, other)), force=True)
    assert is_sound(following) and not (following.store / "upstream/company/memory").exists()


def test_update_mends_a_damaged_copy(following, tmp_path):
    copy = following.store / "upstream/company"
    [rule] = copy.glob("memory/rules/*.md")
    rule.write_text("Install with npm.\n")
    following.write(copy / "notes/stray.txt", "stray")
    (outside := tmp_path / "outside").mkdir()
    shutil.rmtree(copy / "policies")
    (copy / "policies").symlink_to(outside)
    assert not following.api.verify().ok

    assert following.api.upstream_update().upstreams[0].state == "updated"

    assert is_sound(following) and list(outside.iterdir()) == []
    shutil.rmtree(copy.parent)
    assert following.api.upstream_update() and is_sound(following)


def test_a_store_on_its_own_branch_shares_the_update_by_sync(repo, upstream, tmp_path):
    repo.git("clone", "-q", "--bare", ".", tmp_path / "origin")
    repo.git("remote", "add", "origin", tmp_path / "origin")
    engram.Engram.init(repo.path, branch=True)
    repo.api.upstream_add("company", URL, force=True)
    identifier = remember(upstream, "Never deploy on Fridays.")
    assert repo.api.upstream_update().next_step == "engram sync"
    repo.run("sync", "--publish")
    assert identifier in repo.git("-C", tmp_path / "origin", "ls-tree", "-r", "--name-only", "engram-memory")


def test_remove_ends_it(following):
    with pytest.raises(Refused, match="The policy has company"):
        following.api.upstream_remove("other", force=True)
    following.api.upstream_remove("company", force=True)
    assert "upstreams" not in following.api.policy_show().policy and is_sound(following)
    assert not (following.store / "upstream").exists()


def test_the_manuals_scheduled_job_pushes_an_update_and_says_what_changed(following, upstream, tmp_path):
    [workflow] = re.findall(r"(?s)```yaml\n(.*?)```", (PROJECT / "docs/upstreams.md").read_text())
    script = yaml.safe_load(workflow)["jobs"]["update"]["steps"][-1]["run"]
    following.git("clone", "-q", "--bare", ".", tmp_path / "origin")
    following.git("remote", "add", "origin", tmp_path / "origin")
    # GitHub's own program is replaced by one that only notes what it was asked.
    following.write(tmp_path / "bin/gh", f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n').chmod(0o755)
    environment = {"RUNNER_TEMP": str(tmp_path), "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    following.process("bash", "-ec", script, environment=environment)
    assert not (tmp_path / "asked").exists()
    identifier = remember(upstream, "Never deploy on Fridays.")
    following.process("bash", "-ec", script, environment=environment)

    assert (tmp_path / "asked").read_text().startswith("pr create")
    assert f"added {identifier}" in (tmp_path / "body").read_text()
    check = following.run("verify", "--base", "main", "--head", "origin/upstream-memory", "--format", "markdown")
    assert "Never deploy on Fridays" in check.stdout


@pytest.mark.parametrize("scope", ["private", "global"])
def test_a_personal_store_is_never_copied_in(project, approver, scope):
    project.api.save("knowledge", "My client pays 900 a day.", scope=scope, force=True)
    with pytest.raises(Refused, match="holds personal memory"):
        project.api.upstream_add("mine", str(approver.home / "engram" / "personal"), force=True)
    assert not (project.store / "upstream").exists()


def test_a_token_in_the_place_of_a_user_name_is_never_signed_into_the_policy(project, upstream):
    url = "https://ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi@example.com/team/memory.git"
    project.git("config", "--global", "--add", f"url.{upstream.path.as_uri()}.insteadOf", url)
    with pytest.raises(Refused, match="holds a token") as refusal:
        project.api.upstream_add("company", url, force=True)
    assert "ghp_" not in str(refusal.value)
