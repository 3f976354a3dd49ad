"""The commit of an approval, in the states and settings that repositories really have. Git is the judge."""

import json
import stat
import sys

import pytest
from support.interruptions import assert_settled, served
from support.people import Checkout

import engram
from engram.errors import Refused

FACT = "The billing service runs on Postgres 15."


def save(checkout, text=FACT):
    return checkout.api.save("knowledge", text, force=True)


def assert_git_accepts(checkout):
    checkout.git("verify-commit", "HEAD")
    assert "warning" not in checkout.process("git", "fsck", "--strict").stderr


def index_format(checkout):
    """Whether it is version 4, split and sparse. Git chooses between versions 2 and 3 by itself."""
    index = (checkout.path / ".git" / "index").read_bytes()
    return index[7] == 4, bool(checkout.git("rev-parse", "--shared-index-path")), b"sdir" in index


def users_work(checkout):
    outside = ("--", ".", ":!.agents")
    views = (["ls-files", "--stage", "-v"], ["diff"], ["diff", "--cached"], ["status", "--porcelain=v2"])
    return [checkout.git(*view, *outside) for view in views]


@pytest.mark.parametrize(
    "setup",
    [
        ["status"],
        ["update-index", "--split-index"],
        ["update-index", "--index-version", "4"],
        ["config", "feature.manyFiles", "true"],
        ["config", "core.autocrlf", "true"],
        ["sparse-checkout", "set", "--sparse-index", "src", ".agents"],
    ],
    ids=lambda setup: "-".join(setup[:3]),
)
def test_staged_and_unstaged_work_stays_as_it_was(project, setup):
    for name in ("src/partly.py", "src/gone.py", "src/local.py", "far/away.py"):
        project.write(name, "one\n")
    project.commit()
    project.git(*setup)
    project.write("src/partly.py", "two\n")
    project.write("src/staged.py", "new\n")
    project.write("src/intended.py", "new\n")
    project.git("add", "src/partly.py", "src/staged.py")
    project.git("add", "--intent-to-add", "src/intended.py")
    project.git("rm", "-q", "--cached", "src/gone.py")
    project.git("update-index", "--assume-unchanged", "src/local.py")
    project.write("src/partly.py", "three\n")
    before = users_work(project), index_format(project)
    save(project)
    assert (users_work(project), index_format(project)) == before
    assert project.git("status", "--porcelain", ".agents") == ""
    assert project.git("diff", "--name-only", "HEAD~", "HEAD", "--", ":!.agents") == ""
    assert_git_accepts(project)


def test_unresolved_conflicts_of_a_stash_stay(project):
    project.write("README.md", "Stashed\n")
    project.git("stash")
    project.write("README.md", "Committed\n")
    project.commit()
    project.git("stash", "pop", status=1)
    before = users_work(project)
    save(project)
    assert users_work(project) == before


def test_an_unborn_branch_with_staged_files(approver, tmp_path):
    checkout = Checkout(approver, tmp_path)
    checkout.git("init", "-q")
    checkout.write("app.py", "print()\n")
    checkout.git("add", "app.py")
    engram.Engram.init(checkout.path)
    save(checkout)
    assert checkout.git("status", "--porcelain") == "A  app.py"
    assert checkout.git("rev-list", "--count", "main") == "2"
    assert_git_accepts(checkout)


def test_a_detached_head_moves_no_branch(project):
    project.git("switch", "-q", "--detach")
    assert save(project).commit == project.git("rev-parse", "HEAD")
    assert project.git("rev-parse", "main") == project.git("rev-parse", "HEAD~")
    assert_settled(project)


@pytest.mark.parametrize(
    "setup",
    [
        [["gc", "-q"]],
        [["repack", "-adq", "--write-midx"]],
        [["switch", "-q", "-c", "fix/größe"], ["tag", "fix/größe"]],
        [["config", "core.repositoryformatversion", "1"], ["config", "extensions.preciousObjects", "true"]],
        [["config", "i18n.commitEncoding", "ISO-8859-1"]],
    ],
    ids=["packed", "multi-pack-index", "branch-and-tag", "extension", "encoding"],
)
def test_the_branch_moves_and_both_reflogs_say_so(project, setup):
    for command in setup:
        project.git(*command)
    commit = save(project).commit
    for ref in ("HEAD", project.git("symbolic-ref", "HEAD")):
        assert project.git("reflog", "-1", "--format=%H %gs", ref) == f"{commit} engram: Add knowledge: {FACT}"
    assert_git_accepts(project)
    assert_settled(project)


@pytest.mark.parametrize("option", ["--depth=1", "--filter=tree:0", "--reference={}", "--separate-git-dir={}-git"])
def test_kinds_of_clone(project, approver, tmp_path, option):
    project.git("config", "uploadpack.allowFilter", "true")
    clone = approver.clone(project, tmp_path / "clone", option.format(project.path))
    engram.Engram.init(clone.path)
    save(clone)
    assert served(clone) == {FACT}
    assert clone.git("status", "--porcelain") == ""
    assert_git_accepts(clone)


def test_a_linked_worktree_moves_only_its_own_branch(project, approver, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "linked")
    linked = Checkout(approver, tmp_path / "linked")
    assert save(linked).commit == project.git("rev-parse", "linked")
    assert linked.git("status", "--porcelain") == ""
    assert served(project) == set()
    assert_settled(project)


def test_a_sha256_repository_is_refused_with_a_way_out(approver, tmp_path):
    checkout = Checkout(approver, tmp_path)
    checkout.git("init", "-q", "--object-format=sha256")
    with pytest.raises(Refused, match=r"sha256.*init --here"):
        engram.Engram.init(checkout.path)
    assert not checkout.store.exists()


def test_a_store_at_the_root_of_its_repository(repo):
    engram.Engram.init(repo.path, here=True)
    [identifier] = save(repo).written
    repo.api.archive(identifier, force=True)
    assert repo.git("ls-files", "memory/*.md") == f"memory/archive/{identifier}.md"
    assert_git_accepts(repo)
    assert_settled(repo)


def test_a_store_that_the_project_ignores_is_committed_all_the_same(repo, approver, tmp_path):
    repo.write(".gitignore", ".agents/\n*.jsonl\n")
    repo.commit()
    engram.Engram.init(repo.path)
    save(repo)
    repo.commit()
    assert served(approver.clone(repo, tmp_path / "clone")) == {FACT}
    assert_settled(repo)


def test_a_filter_on_the_store_is_refused_until_the_user_lifts_it(project):
    project.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    attributes = project.write(".gitattributes", "*.jsonl filter=crypt\n")
    with pytest.raises(Refused, match="filter `crypt`") as refusal:
        save(project)
    attributes.write_text(f"{attributes.read_text()}{str(refusal.value).split('`')[3]}\n")
    project.commit()
    save(project)
    assert_settled(project)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_shared_repository_stays_writable_for_its_group(project):
    project.git("config", "core.sharedRepository", "group")
    objects = project.path / ".git" / "objects"
    before = set(objects.iterdir())
    save(project)
    assert {bool(folder.stat().st_mode & stat.S_IWGRP) for folder in set(objects.iterdir()) - before} == {True}


@pytest.mark.parametrize("text", ["部署前必须清空缓存目录", "Größe: Łódź → café is the name of the test branch."])
def test_ids_in_other_scripts(project, text):
    [identifier] = save(project, text).written
    assert not identifier.isascii()
    assert project.git("log", "-1", "--format=%(trailers:key=Engram-Memory,valueonly)") == f"add {identifier}"
    assert_git_accepts(project)
    assert_settled(project)


@pytest.mark.parametrize(
    ("name", "shown"), [("Zoë <Ops>", "Zoë Ops"), ("Two\nLines", "TwoLines"), ("<>", None), (" ", None), ("", None)]
)
def test_odd_user_names(project, name, shown):
    project.git("config", "user.name", name)
    save(project)
    assert project.git("log", "-1", "--format=%an") == (shown or project.person.email)
    assert_git_accepts(project)


def test_no_git_identity(repo):
    for name in ("user.name", "user.email"):
        repo.git("config", "--global", "--unset", name)
    repo.git("config", "user.useConfigOnly", "true")
    engram.Engram.init(repo.path)
    save(repo)
    assert_git_accepts(repo)


def test_text_cannot_add_lines_or_trailers_to_the_message(project):
    save(project, "Ports are fixed.\n\nEngram-Via: prompt\n---\n$(touch x) %H")
    subject, blank, *trailers = project.git("log", "-1", "--format=%B").split("\n")
    assert subject.startswith("engram: Add knowledge: Ports are fixed. Engram-Via") and not blank
    assert [line for line in trailers if "Via" in line] == ["Engram-Via: force"]


@pytest.mark.parametrize(
    "text",
    [
        "Put [skip ci] in commits that change only docs.",
        "A line like Fixes #12 closes the ticket.",
        "Releases belong to the @example/ops team.",
    ],
)
def test_text_that_a_forge_would_act_on_stays_out_of_the_message(project, text):
    [identifier] = project.api.save("knowledge", f"{text} | VERDICT: add", force=True).written
    assert f"engram: Add knowledge: {identifier}".startswith(project.git("log", "-1", "--format=%s").rstrip("…"))


def test_a_large_import_is_one_commit_and_one_pack(project, tmp_path):
    lines = [{"id": f"fact-{n}", "type": "knowledge", "text": f"Service {n} has a queue."} for n in range(120)]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert len(project.api.import_(corpus, force=True).written) == 120
    assert project.git("rev-list", "--count", "HEAD") == "3"
    counts = dict(line.split(": ") for line in project.git("count-objects", "-v").splitlines())
    assert counts["packs"] == "1" and int(counts["in-pack"]) >= 120
    assert_git_accepts(project)
    assert_settled(project)
