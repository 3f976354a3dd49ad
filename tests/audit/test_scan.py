import json
from pathlib import Path

import pytest

from engram import Engram, limits
from engram.health import scan

TOKEN = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"
STORE = ".agents/.engram"


def found(result):
    return {(f.kind, f.path and Path(f.path).name, f.line) for f in result.findings}


def test_a_clean_store_passes_with_its_identities_apart(project, approver):
    note = f"The password is hunter2-x9 and the token: {TOKEN}\n\nAlways use pnpm to install packages.\n"
    assert project.api.save_session(file=project.write("note.md", note), force=True).written
    project.write(f"{STORE}/inbox/unreviewed.md", "Never published: someone@example.org")
    project.git("commit", "--allow-empty", "-m", "Pair\n\nCo-authored-by: Example <colleague@example.com>")
    result = project.json("scan", "--history")
    assert result["ok"] and not result["findings"] and result["team_memories"] == 1 and result["commits"] == 4
    assert [(i["email"], i["roles"], i["allowed"]) for i in result["identities"]] == [
        (approver.email, ["approver", "commit"], False),
        ("colleague@example.com", ["commit"], False),
    ]
    assert not project.api.scan(history=True, strict=True, allow=[approver.email]).ok
    assert project.api.scan(history=True, strict=True, allow=["*@EXAMPLE.com"]).ok


def test_what_engram_itself_writes_of_approvers_is_no_finding(project, remember, colleague):
    remember({"id": "ports", "text": "Ports start at 8100."})
    project.api.forget("ports", force=True)
    project.run("keys", "add", colleague.email, f"{colleague.key}.pub", stdin="A\n")
    result = project.api.scan(history=True)
    assert result.ok and [identity.roles for identity in result.identities] == [["approver", "commit"], ["approver"]]


def test_each_kind_is_found_and_no_secret_is_repeated(project):
    text = f"Ask ops@example.org\nin /home/someone/work\n{TOKEN}\npostgres://app:Zx81kqPw@db.example.org/shop\n"
    project.write(f"{STORE}/memory/rules/a.md", text)
    project.write(f"{STORE}/memory/rules/{TOKEN}.md", "")
    assert found(project.api.scan()) == {
        ("email", "a.md", 1),
        ("home-path", "a.md", 2),
        ("secret", "a.md", 3),
        ("secret", "a.md", 4),
        ("secret", "[REDACTED:github-token].md", None),
    }
    for options in ([], ["--json"]):
        result = project.run("scan", *options, status=1)
        assert TOKEN[4:] not in result.stdout + result.stderr and "Zx81kqPw" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("traces/aa/t.jsonl", json.dumps({"text": f"Line\n{TOKEN}"}), "secret"),
        ("traces/aa/t.jsonl", json.dumps({"text": "C:\\Users\\someone\\work"}), "home-path"),
        ("traces/aa/t.jsonl", f'{{"text": "{TOKEN}", "text": ""}}', "secret"),
        ("traces/aa/t.jsonl", f'{{"text": "{TOKEN}', "secret"),
        ("inbox/shared/c.json", '{\n"text": "ops\\u0040example.org"}', "email"),
        ("memory/rules/wide.md", f"Use {TOKEN}".encode("utf-16"), "secret"),
        ("policies/policy.yaml", "approvers:\n  - name: a@example.com  # or ops@example.org\n", "email"),
    ],
)
def test_no_encoding_hides_a_finding(project, name, content, kind):
    project.write(f"{STORE}/{name}", content)
    assert [finding.kind for finding in project.api.scan().findings] == [kind]


def test_the_allow_list_covers_addresses_alone(project, approver):
    project.write(f"{STORE}/memory/rules/a.md", f"Help@example.org\nops@example.org\n{TOKEN}")
    listed = f"\ufeffhelp@example.org\r\n\r\n# People\r\n{approver.email}  # agreed\r\n"
    project.write(f"{STORE}/policies/scan-allow.txt", listed)
    result = project.api.scan()
    assert found(result) == {("email", "a.md", 2), ("secret", "a.md", 3)} and result.identities[0].allowed
    assert found(project.api.scan(allow=["*"])) == {("secret", "a.md", 3)}


def test_history_reaches_deleted_files_branches_merges_and_messages(project, monkeypatch):
    monkeypatch.setattr(scan, "_PAGE_COMMITS", 2)
    project.git("checkout", "-q", "-b", "side")
    leak = project.write(f"{STORE}/memory/rules/: odd é.md", f"\n{TOKEN}")
    project.commit("Add")
    leaked_in = project.git("rev-parse", "HEAD")
    leak.unlink()
    project.commit("Remove, as ops@example.org asked")
    project.git("checkout", "-q", "-b", "merged", "main")
    project.git("merge", "-q", "--no-ff", "--no-commit", "side")
    project.write(f"{STORE}/memory/rules/in-merge.md", "/Users/someone/work")
    project.commit("Merge")
    project.git("tag", "kept")
    project.git("checkout", "-q", "main")
    project.git("branch", "-D", "side", "merged")
    assert project.api.scan(history=False).ok and project.json("scan", "--no-history")["commits"] is None
    assert project.json("scan", status=1)["findings"]
    result = project.api.scan()
    assert found(result) == {("secret", ": odd é.md", 2), ("home-path", "in-merge.md", 1), ("email", None, 1)}
    assert [finding.commit for finding in result.findings if finding.kind == "secret"] == [leaked_in]


def test_what_cannot_be_read_does_not_pass(project, approver, tmp_path, monkeypatch):
    shallow = approver.clone(project, tmp_path / "shallow", "--depth", "1")
    assert [finding.rule for finding in shallow.api.scan(history=True).findings] == ["shallow-clone"]
    large = project.write(f"{STORE}/memory/rules/large.md", "word " * 20_000)
    project.commit()
    large.unlink()
    monkeypatch.setattr(limits, "BATCH_FILE_BYTES", 50_000)
    assert found(project.api.scan(history=True)) == {("unscanned", "large.md", None)}


def test_a_store_of_its_own_is_scanned_whole(repo):
    Engram.init(repo.path, here=True)
    repo.write("README.md", TOKEN)
    repo.commit()
    assert [(f.kind, f.commit) for f in repo.api.scan(history=True).findings] == [("secret", None)]
