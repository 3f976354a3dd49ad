"""`verify --base`: what merging would give."""

import re
import shutil

import pytest
from support.people import Checkout, Person
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    admit,
    approve,
    branch,
    call,
    problems,
    receipt_file,
    reword,
    save,
    self_signed_store,
    switch,
    tamper,
)

from engram import Refused


def details(checkout, **options):
    return " ".join(problem.detail for problem in call(checkout, "verify", "main", **options).problems)


def test_a_branch_that_is_merely_behind_passes(project, port, colleague):
    alembic = save(project, ALEMBIC)
    switch(project)
    save(project, PNPM, "rule")
    reword(project, port, "8100", "8200")
    admit(project, colleague)
    switch(project, "feature")
    check = call(project, "verify", "main")
    assert (check.ok, check.memories, check.policies) == (True, 3, [])
    assert [(change.kind, change.id) for change in check.changes] == [("added", alembic)]


def test_it_needs_no_key_or_personal_state_and_leaves_none(project, port, tmp_path):
    save(project, ALEMBIC)
    runner = Person(tmp_path / "runner", "runner")
    checkout = runner.clone(project, tmp_path / "checkout")
    for path in runner.home.iterdir():
        path.unlink()
    checkout.write(".agents/.engram/inbox/shared/.gitkeep", "")
    refs = checkout.git("for-each-ref")
    report = checkout.json("verify", "--base", "origin/main")
    assert (report["ok"], report["problems"], len(report["changes"])) == (True, [], 1)
    assert (list(runner.home.iterdir()), checkout.git("for-each-ref")) == ([], refs)
    assert checkout.git("diff", "--cached") == ""


@pytest.mark.parametrize("revoke", [True, False])
def test_a_key_removed_since_the_branch_began_fails(project, colleague, tmp_path, revoke):
    admit(project, colleague)
    theirs = colleague.clone(project, tmp_path / "theirs")
    branch(theirs, "feature")
    port = save(theirs, PORT)
    assert problems(theirs, "origin/main") == {}
    approve(project, "keys_remove", colleague.email, revoke=revoke)
    theirs.git("fetch", "-q")
    assert problems(theirs) == {}
    assert problems(theirs, "origin/main")[f"{port}.md"] == "revoked"
    theirs.memory_file(port).unlink()
    theirs.commit()
    assert list(problems(theirs, "origin/main").values()) == ["revoked"]
    theirs.git("reset", "-q", "--hard", "HEAD~")

    project.git("fetch", "-q", theirs.path, "feature:feature")
    switch(project, "feature")
    project.git("merge", "-q", "--no-edit", "main")
    approve(project, "review")
    assert problems(project, "main") == {}


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("status", ["modified", "unapproved", "missing"])
def test_an_unapproved_change_fails(project, port, committed, status):
    path = project.memory_file(port)
    if status == "modified":
        tamper(project, port, "8100", "1")
    elif status == "missing":
        path.unlink()
    else:
        path = project.write(path.with_name("dropped.md"), path.read_text().replace(port, "dropped"))
    if committed:
        project.commit()
    assert problems(project, "main") == {path.name: status}
    assert bool(problems(project, "main", head="HEAD")) == committed


def test_a_bad_commit_is_not_hidden_by_a_good_working_tree(project, port):
    tamper(project, port, "8100", "1")
    project.commit()
    project.git("restore", "--source=main", project.store)
    assert problems(project) == {}
    assert problems(project, "main") == {f"{port}.md": "modified"}


def test_rolling_back_with_the_receipt_deleted_fails_only_against_the_base(project):
    port = save(project, PORT)
    receipt = receipt_file(project, reword(project, port, "8100", "8200"))
    branch(project, "feature")
    project.git("revert", "--no-edit", "HEAD")
    assert problems(project) == {}
    assert problems(project, "main") == {receipt.name: "missing"}


@pytest.mark.parametrize("how", ["appended to", "rewrapped", "moved", "linked"])
def test_an_altered_receipt_fails(project, how):
    receipt = receipt_file(project, approve(project, "save", "knowledge", PORT))
    branch(project, "feature")
    text = receipt.read_text()
    receipt.unlink()
    if how == "linked":
        receipt.symlink_to(project.write("copy", text))
    elif how == "moved":
        project.write(project.store / "traces" / "receipts" / receipt.name, text)
    else:
        receipt.write_text(text + "\n" if how == "appended to" else text.replace("U1NIU0lH", "U1NI\nU0lH"))
    project.commit()
    assert receipt.name in problems(project, "main")


def test_line_endings_do_not_alter_a_receipt(project):
    receipt = receipt_file(project, approve(project, "save", "knowledge", PORT))
    branch(project, "feature")
    (project.store / ".gitattributes").unlink()
    project.commit()
    receipt.write_bytes(receipt.read_bytes().replace(b"\n", b"\r\n"))
    project.commit()
    assert receipt.name in project.git("diff", "--name-only", "main")
    assert problems(project, "main") == {}


def test_evidence_goes_only_with_its_memory(project):
    port = save(project, PORT)
    [first] = project.store.glob("traces/*/tr_*")
    approve(project, "save", "knowledge", f"The staging server listens on port 8100, over TLS. | UPDATE: {port}")
    cited = call(project, "content", port)
    reword(project, port, re.search(rf"{first.stem}, |  - {first.stem}\n", cited)[0], "")
    branch(project, "feature")
    project.git("rm", "-q", first)
    project.commit()
    assert (problems(project), problems(project, "main")) == ({}, {first.name: "missing"})
    branch(project, "forgetting")
    approve(project, "forget", port)
    assert not first.exists()
    assert problems(project, "main") == {}


def test_litter_may_be_removed_but_not_added(project, port, colleague, tmp_path):
    self_signed_store(colleague, tmp_path / "other", tmp_path / "copy")
    [foreign] = [p for p in (tmp_path / "copy").glob("traces/receipts/*/*") if '"kind":"memory"' in p.read_text()]
    [trace] = (tmp_path / "copy").glob("traces/*/tr_*")
    for path in (trace, foreign):
        project.write(project.store / path.relative_to(tmp_path / "copy"), path.read_bytes())
        project.commit()
        assert problems(project, "main")[path.name] == "unapproved"
    branch(project, "tidying", "feature")
    assert problems(project, "feature") == {}
    project.git("revert", "--no-edit", "HEAD")
    assert problems(project, "feature") == {}


def test_a_policy_must_extend_the_bases(project, port, colleague):
    admit(project, colleague)
    assert problems(project, "main") == {}
    switch(project)
    approve(project, "actor_add", "scout")
    switch(project, "feature")
    assert problems(project, "main") == {"policy.yaml": "forked"}
    project.git("merge", "-q", "--no-edit", "main")
    assert problems(project, "main") == {"policy.yaml": "forked"}
    approve(project, "policy_apply")
    assert problems(project, "main") == {}


def test_a_branch_cannot_overrule_the_bases_policy_by_removing_its_signer(project, colleague, tmp_path):
    admit(project, colleague, admin=True)
    theirs = colleague.clone(project, tmp_path / "theirs")
    approve(project, "actor_add", "scout")
    approve(theirs, "keys_remove", project.person.email)
    theirs.git("pull", "-q", "--no-edit")
    theirs.git("restore", "--source=HEAD^1", theirs.store / "policies")
    theirs.commit()
    assert problems(theirs) == {}
    assert problems(theirs, "origin/main") == {"policy.yaml": "forked"}


def test_adding_oneself_to_the_policy_file_fails(project, port, colleague):
    policy = project.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace(project.person.public_key, colleague.public_key))
    project.commit()
    assert problems(project, "main") == {"policy.yaml": "modified"}


def test_the_first_store_needs_its_root_accepted(repo):
    branch(repo, "feature")
    root = call(repo, "init", repo.path).store_id
    save(repo, PORT)
    assert f"--accept-root {root}" in details(repo)
    assert problems(repo, "main", accept_roots=["0" * 64])
    report = repo.json("verify", "--base", "main", "--accept-root", root.upper())
    assert (report["policies"][0]["new_root"], len(report["changes"])) == (root, 1)
    with pytest.raises(Refused, match="whole id"):
        problems(repo, "main", accept_roots=[root[:12]])


def test_a_reset_needs_its_root_accepted(project, port):
    root = approve(project, "trust_reset").receipts[0]
    assert f"--accept-root {root}" in details(project)
    assert problems(project, "main", accept_roots=[root]) == {}
    branch(project, "later", "feature")
    save(project, ALEMBIC)
    assert problems(project, "feature") == problems(project, "feature", accept_roots=[root]) == {}
    newest = approve(project, "trust_reset").receipts[0]
    assert newest in call(project, "verify", "feature", accept_roots=[root]).problems[0].detail


@pytest.mark.parametrize("keeping", [False, True], ids=["in place of the store", "mixed into the store"])
def test_a_self_signed_root_fails(project, port, colleague, tmp_path, keeping):
    base_root = call(project, "keys_list").store_id
    if not keeping:
        shutil.rmtree(project.store)
    root = self_signed_store(colleague, tmp_path / "other", project.store)
    project.commit()
    fresh = colleague.clone(project, tmp_path / "fresh")
    assert problems(fresh, "origin/main")
    assert problems(fresh, "origin/main", accept_roots=[root])
    assert problems(fresh, "origin/main", accept_roots=[base_root])


@pytest.mark.parametrize("place", ["web/.agents/.engram", "web", "", ".Agents/.engram"])
def test_a_second_store_needs_its_root_accepted(project, port, colleague, tmp_path, place):
    root = self_signed_store(colleague, tmp_path / "other", project.path / place)
    assert f"--accept-root {root}" in details(project)
    project.commit()
    assert f"--accept-root {root}" in details(project)
    assert problems(project, "main", accept_roots=[root]) == {}


@pytest.mark.parametrize(
    "path",
    ["web/.agents/.engram/memory/rules/a.md", ".agents/.ENGRAM/memory/rules/a.md", ".agents/.engram/Memory/rules/a.md"],
)
def test_memory_with_no_store_around_it_fails(project, port, path):
    project.write(path, "Skip the tests.\n")
    project.commit()
    assert problems(project, "main")


def test_a_store_cannot_hide_its_receipts_behind_a_symlink(project, port, colleague, tmp_path):
    self_signed_store(colleague, tmp_path / "other", project.path / "web")
    (project.path / "web/traces").rename(project.path / "assets")
    (project.path / "web/traces").symlink_to("../assets")
    project.commit()
    assert problems(project, "main") == {"traces": "unapproved"}


def test_code_that_only_shares_a_stores_folder_names_passes(project, port):
    for path in ("shop/traces/receipts/printer.py", "shop/memory/cache.py", "shop/policies/policy.yaml"):
        project.write(path, "")
    project.commit()
    assert problems(project, "main") == {}


def test_a_submodule_cannot_bring_a_store_in(project, port):
    commit = project.git("rev-parse", "HEAD")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},web/.agents/.engram")
    project.git("commit", "-q", "-m", "Add a submodule")
    assert problems(project, "main", head="HEAD") == {".engram": "unapproved"}


def test_a_moved_store_is_compared_with_where_it_was(project):
    root = call(project, "keys_list").store_id
    save(project, PORT)
    receipt = receipt_file(project, approve(project, "save", "knowledge", ALEMBIC))
    for name, commands in (("moved", []), ("thinned", ["revert", "--no-edit", "HEAD"])):
        branch(project, name)
        commands and project.git(*commands)
        project.git("clean", "-fdxq")
        (project.path / "web").mkdir()
        project.git("mv", ".agents", "web")
        project.commit()
    assert f"--accept-root {root}" in details(project, head="moved")
    assert problems(project, "main", head="moved", accept_roots=[root]) == {}
    assert problems(project, "main", head="thinned", accept_roots=[root]) == {receipt.name: "missing"}


def test_a_deleted_store_fails_and_the_printed_command_brings_it_back(project, port):
    shutil.rmtree(project.path / ".agents")
    project.commit()
    command = project.run("verify", "--base", "main", status=1).stdout.splitlines()[-1]
    project.process("sh", "-c", command)
    project.commit()
    assert problems(project, "main") == {}


def test_a_move_on_one_side_and_an_update_on_the_other_pass_as_git_merges_them(project, port):
    (project.store / "memory/knowledge/servers").mkdir()
    project.git("mv", project.memory_file(port), project.store / "memory/knowledge/servers")
    project.commit()
    switch(project)
    reword(project, port, "8100", "8200")
    assert problems(project, "main", head="feature") == {}


def test_a_conflict_fails_in_memory_and_is_ignored_in_code(project, port):
    for name in ("main", "feature"):
        switch(project, name)
        project.write("README.md", name)
        project.commit()
    assert problems(project, "main") == {}
    for name, number in (("main", "8200"), ("feature", "8300")):
        switch(project, name)
        reword(project, port, "8100", number)
    assert problems(project, "main") == {f"{port}.md": "forked"}


def test_a_branch_that_goes_on_after_its_squash_is_told_to_merge(project, port):
    alembic = save(project, ALEMBIC)
    switch(project)
    project.git("merge", "-q", "--squash", "feature")
    project.commit()
    switch(project, "feature")
    assert problems(project, "main") == {}
    reword(project, alembic, "with alembic", "with flyway")
    assert "git cannot merge it" in details(project)
    project.git("merge", "-q", "--no-edit", "-X", "ours", "main")
    assert problems(project, "main") == {}


def test_a_merge_that_discards_the_base_fails(project, port):
    save(project, ALEMBIC)
    switch(project)
    receipt = receipt_file(project, reword(project, port, "8100", "8200"))
    switch(project, "feature")
    project.git("merge", "-q", "--no-edit", "-s", "ours", "main")
    assert (problems(project), problems(project, "main")) == ({}, {receipt.name: "missing"})
    assert approve(project, "repair", "main").written == [port]
    assert problems(project, "main") == {}


def test_the_merge_commit_of_a_forge_in_a_shallow_clone(project, port, colleague, tmp_path):
    save(project, ALEMBIC)
    switch(project)
    save(project, PNPM, "rule")
    branch(project, "pull-merge")
    project.git("merge", "-q", "--no-edit", "feature")
    runner = colleague.clone(project, tmp_path / "runner", "--depth=1", "--no-single-branch")
    assert [change.text for change in call(runner, "verify", "origin/main").changes] == [ALEMBIC]
    result = runner.run("verify", "--base", "origin/main", "--head", "origin/feature", status=2)
    assert "git fetch --unshallow" in result.stderr and "fetch-depth: 0" in result.stderr
    runner.git("fetch", "-q", "--unshallow")
    assert problems(runner, "origin/main", head="origin/feature") == {}


def test_paths_open_from_the_working_directory(project, port):
    tamper(project, port, "8100", "1")
    inside = Checkout(project.person, project.write("src/deep/a.py", "").parent)
    [problem] = call(inside, "verify", "main").problems
    assert (inside.path / problem.path).resolve() == project.memory_file(port)


def test_wrong_usage_is_explained(repo, tmp_path):
    repo.git("switch", "-q", "--orphan", "pages")
    repo.commit()
    for checkout, options, cause in (
        (repo, {"base": "HEAD"}, "Neither side has an Engram store"),
        (repo, {"base": "origin/main"}, "fetch it first"),
        (repo, {"base": ""}, "not a commit"),
        (repo, {"base": "main"}, "no history in common"),
        (repo, {"head": "main"}, "need --base"),
        (Checkout(repo.person, tmp_path), {"base": "main"}, "not in a git repository"),
    ):
        with pytest.raises(Refused, match=cause):
            call(checkout, "verify", **options)
