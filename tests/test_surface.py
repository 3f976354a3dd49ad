"""What the manual of release 0.2.0 told users to run still does what it said.

Each command and flag of that manual is run here, with the JSON keys that a script would read. A change that fails one
of these tests breaks users' programs: make it only where they gain, and put the upgrade step in CHANGELOG.md.
"""

import ast
import inspect
import json
import pydoc
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.agents import connect, popen, start, write_chat
from support.people import Checkout, Person
from support.shared import PROJECT
from support.teams import ask_for_two_people, bare_repository, tamper

import engram

RELEASE = "11262a4"
HIT_KEYS = {"id", "text", "type", "source", "visibility", "approver", "evidence", "staleness_signal"}


class Script:
    """Runs command lines as a user's script would: with --json, and checking the exit status."""

    def __init__(self, checkout):
        self.checkout = checkout

    def __call__(self, line, **options):
        return self.checkout.json(*shlex.split(line)[1:], **options)

    def text(self, line, **options):
        return self.checkout.run(*shlex.split(line)[1:], **options).stdout

    def ids(self, line, key="hits"):
        return sorted(item["id"] for item in self(line)[key])

    def approve(self, line, **options):
        """Previews a command that asks first, and then says yes to that very plan."""
        preview = self(f"{line} --dry-run", **options)
        assert (preview["outcome"], preview["written"]) == ("preview", [])
        plan = self(f"{line} --expect {preview['digest']}", stdin="A\n", **options)
        assert plan["outcome"] == "written", plan["message"]
        return plan


@pytest.fixture
def sh(project):
    return Script(project)


@pytest.fixture
def stocked(remember):
    remember(
        {"id": "fridays", "type": "rule", "text": "Never restart the server on Fridays.", "visibility": "public"},
        {"id": "port", "text": "The staging server listens on port 8100.", "tags": ["network"]},
    )


def released_page(name):
    shown = subprocess.run(["git", "show", f"{RELEASE}:docs/{name}"], cwd=PROJECT, capture_output=True, text=True)
    if shown.returncode:
        pytest.skip("this clone's history lacks that release")
    return shown.stdout


def released_commands():
    """Lists each command with its section of the reference."""
    return re.findall(r"(?ms)^### `(engram(?: [a-z][a-z-]*)+)(.*?)(?=^#|\Z)", released_page("commands.md"))


def test_every_documented_command_and_flag_is_run_here():
    constants = (node.value for node in ast.walk(ast.parse(Path(__file__).read_text())) if type(node) is ast.Constant)
    lines = [f"{text} " for text in constants if isinstance(text, str)]
    sections = released_commands()
    assert len(sections) > 60
    missing = []
    for command, section in sections:
        used = {word for line in lines if line.startswith(f"{command} ") for word in line.split()}
        flags = re.findall(r"--?[a-z][a-z-]*", " ".join(re.findall(r"(?m)^[|-] `(-[^`\[]*)", section)))
        missing += [f"{command} {flag}" for flag in ["engram", *flags] if flag not in used]
    assert missing == []


def test_setting_up(repo, colleague, tmp_path):
    sh = Script(repo)
    repo.write(".prettierrc", "{}")
    ignored = repo.write(".prettierignore", "")
    assert sh("engram init --no-allowed-signers --no-ignore-formatters")["created"]
    assert "allowedsignersfile" not in repo.git("config", "--list") and not ignored.read_text()
    assert sh("engram init --allowed-signers --ignore-formatters")["store"] == str(repo.store)
    assert "allowedsignersfile" in repo.git("config", "--list") and ".engram" in ignored.read_text()

    apart = Script(repo.person.new_repository(tmp_path / "apart"))
    assert apart(f"engram init --branch --key '{colleague.key}'")["key"] == str(colleague.key)
    assert apart.checkout.git("branch", "--list", "engram-memory")
    own = Script(repo.person.new_repository(tmp_path / "own"))
    assert own("engram init --here")["store"] == str(own.checkout.path)
    assert sh(f"engram --store '{own.checkout.path}' status")["store"].endswith("own")
    repo.git("config", "--global", "--unset", "user.signingkey")
    assert "passphrase needs a terminal" in own("engram init --passphrase", status=2)["error"]


def test_help_and_upkeep(sh, stocked):
    assert engram.__version__ in sh.text("engram --version")
    assert "rebuild-index" in sh.text("engram --help-all")
    assert "_ENGRAM_COMPLETE" in sh.text("engram completion bash")
    assert "flow" in sh.text("engram demo")
    assert sh("engram status")["ok"] and sh("engram doctor")["ok"]
    assert "2" in sh.text("engram rebuild-index")
    assert sh("engram classify 'Never deploy on Fridays.' --dry-run")["type"] == "rule"
    assert sh("engram no-such-command", status=2)["ok"] is False


def test_the_ways_to_consent(sh):
    line = "engram save knowledge 'The cache is Redis 7.'"
    assert sh(line, stdin="C\n")["outcome"] == "cancelled"
    preview = sh(f"{line} --dry-run")
    assert [candidate["verdict"] for candidate in preview["candidates"]] == ["ADD"]
    assert sh.checkout.run(*shlex.split(line)[1:], "--force", "--expect", "0" * 16, status=None).returncode
    assert sh(f"{line} --reply yes --expect {preview['digest']}")["written"] == sh.ids("engram search cache")
    assert sh("engram save 'Never deploy on Fridays.' --force")["written"] == sh.ids("engram search deploy")
    assert sh("engram save 'Logs are kept for 30 days.' -f")["written"] == sh.ids("engram search logs")


def test_saving_and_going_stale(sh, project):
    project.write("db.py", "engine = 'postgres'\n")
    project.commit()
    [db] = sh.approve("engram save knowledge 'The database is Postgres.' --source-file db.py --scope public")["written"]
    [logs] = sh.approve("engram save 'Logs last a month.' --review-after 2020-01-01 --source governance")["written"]
    sh.approve("engram save knowledge 'The sale is running.' --valid-until 2020-01-01")
    assert sh(f"engram show {db}")["visibility"] == "public" and sh(f"engram explain {logs}")["source"] == "governance"
    assert sh.ids("engram search sale") == []
    project.write("db.py", "engine = 'sqlite'\n")
    assert {db, logs} <= set(sh.ids("engram stale", "stale"))
    assert logs not in sh.ids("engram stale --actor public_reader", "stale")
    sh.approve(f"engram confirm --review-after 2999-01-01 --valid-until 2999-06-01 {logs}")
    assert logs not in sh.ids("engram stale", "stale") and "2999-06-01" in project.memory_file(logs).read_text()
    assert sh("engram save 'Tabs are four wide.' --share --actor agent")["outcome"] == "shared"
    assert sh("engram status")["waiting"] == 1


def test_notes_and_chats(sh, project):
    project.write("note.md", "Always run migrations with alembic.\n\nThanks, bye!\n")
    assert sh("engram observe --file note.md --scope workspace --with rules")["candidates"] == 1
    assert "Thanks, bye!" in sh.text("engram observe --file note.md --passed-over")
    assert "Thanks, bye!" in sh.text("engram save-session --file note.md --with rules --passed-over --dry-run")
    plan = sh.approve("engram save-session --file note.md --evidence excerpt --scope team --source governance")
    hit = sh(f"engram show {plan['written'][0]}")
    assert (hit["visibility"], hit["source"]) == ("team", "governance")
    assert "Thanks" not in sh.text(f"engram show {hit['evidence'][0]}")
    project.write("more.md", "Never deploy on Fridays.\n")
    assert "signed commit" in sh.text("engram observe --file more.md --propose", stdin="A\n")

    assert sh("engram save-session 'TYPE: rule | TEXT: Indent with tabs.' --share --actor agent")["outcome"] == "shared"
    assert sh.approve("engram review --evidence note")["written"] == sh.ids("engram search tabs")
    folder = project.person.home / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project.path))
    folder.mkdir(parents=True)
    chat = Path(write_chat(folder / "chat.jsonl", "Always squash commits before merging."))
    chat.write_text(chat.read_text().replace('"cwd": "/"', f'"cwd": {json.dumps(str(project.path))}'))
    assert "squash" in sh("engram save-session --query-level 1 --dry-run")["candidates"][0]["text"]
    assert sh("engram ss 'TYPE: rule | TEXT: Write tests first.' --force")["written"]


def test_finding(sh, project, stocked):
    assert sh.ids("engram search server") == sh.ids("engram list", "memories") == ["fridays", "port"]
    assert set(sh("engram search server")["hits"][0]) >= HIT_KEYS
    assert len(sh.ids("engram search server -n 1")) == len(sh.ids("engram search server --limit 1")) == 1
    assert sh.ids("engram search server --type rule") == sh.ids("engram list --type rule", "memories") == ["fridays"]
    assert sh.ids("engram search server --tag network") == sh.ids("engram list --tag network", "memories") == ["port"]
    assert sh.ids("engram search server --source governance") == []
    assert sh.ids("engram list --source governance", "memories") == []
    assert sh.ids("engram search server --since 2999-01-01") == sh.ids("engram search server --until 2000-01-01") == []
    assert sh.ids("engram search server --at HEAD~") == sh.ids("engram load server --at HEAD~") == []
    assert re.search(
        "no-such-model|semantic]", sh("engram search server --semantic --model ./no-such-model", status=1)["error"]
    )
    loaded = sh("engram load 'staging port' --path src/app.py --budget-tokens 500")
    assert "8100" in loaded["text"] and 0 < loaded["tokens"] <= 500
    assert "port" in sh.text("engram load 'staging port' --explain")
    assert sh("engram explain port")["approver"] == project.person.email
    for line in ("engram log -n 1", "engram log --limit 1"):
        assert [approval["approver"] for approval in sh(line)["approvals"]] == [project.person.email]


@pytest.mark.parametrize(
    "line",
    [
        "engram search server --actor public_reader",
        "engram list --actor public_reader",
        "engram load server --actor public_reader",
        "engram show port --actor public_reader",
        "engram explain port --actor public_reader",
        "engram log --actor public_reader",
        "engram audit --actor public_reader",
        "engram export --actor public_reader",
    ],
)
def test_an_actor_sees_only_what_it_may_read(sh, stocked, line):
    telltale = r'8100|"id": "port"'
    assert re.search(telltale, json.dumps(sh(line.removesuffix(" --actor public_reader"))))
    assert not re.search(telltale, json.dumps(sh(line, status=2 if " port " in line else 0)))


def test_the_graph(sh, remember):
    remember(
        {"id": "cache", "text": "The cache is Redis."}, {"id": "ttl", "text": "Keys expire.", "depends_on": ["cache"]}
    )
    assert "ttl" in sh.text("engram graph --format tree") and "-->" in sh.text("engram graph --format mermaid")
    assert "ttl" not in sh.text("engram graph --actor public_reader")


def test_pages(sh, project, stocked):
    assert "port 8100" in (project.path / sh("engram report -o all.html")["path"]).read_text()
    sh.text("engram report --output public.html --actor public_reader --open", environment={"BROWSER": "true"})
    public = (project.path / "public.html").read_text()
    assert "Fridays" in public and "port 8100" not in public
    with popen(project, *shlex.split("engram review --web --no-open")[1:]) as server:
        link = server.stdout.readline()
        server.kill()
    assert b"http://127.0.0.1:" in link


def test_correcting(sh, project, stocked, remember):
    editor = project.write("../editor", '#!/bin/sh\nperl -pi -e s/8100/8200/ "$1"\n')
    editor.chmod(0o755)
    sh.approve("engram edit port", environment={"EDITOR": shlex.quote(str(editor))})
    assert "8200" in sh("engram show port")["text"]
    sh.approve("engram undo")
    assert "8100" in sh("engram show port")["text"]
    sh.approve("engram archive port --reason Moved")
    assert sh.ids("engram list", "memories") == ["fridays"]
    assert sh.ids("engram list --archived", "memories") == ["fridays", "port"]
    sh.approve(f"engram revert {sh('engram log')['approvals'][0]['receipt']}")
    for line in ("engram restore port", "engram restore --all"):
        tamper(project, "port", "8100", "6666")
        assert sh("engram verify", status=1)["ok"] is False
        sh(line)
        assert sh("engram verify")["ok"]
    sh.approve("engram forget fridays")
    assert sh.ids("engram list --archived", "memories") == ["port"]


def test_merging_repeats_and_repairing_a_revert(sh, project):
    base = project.git("rev-parse", "HEAD")
    project.git("switch", "-qc", "other")
    sh("engram save knowledge 'The cache is Redis 7.' --force")
    project.git("switch", "-q", "main")
    sh("engram save knowledge 'The cache is Redis 7' --force")
    project.git("merge", "-q", "--no-edit", "other")
    assert len(sh.ids("engram search cache")) == 2
    sh.approve("engram deduplicate")
    assert len(sh.ids("engram search cache")) == 1

    sh("engram save knowledge 'Logs are kept for 30 days.' --force")
    project.git("revert", "--no-edit", "HEAD")
    assert sh("engram verify --base HEAD~ --head HEAD", status=1)["ok"] is False
    sh("engram repair --base HEAD~", stdin="A\n")
    assert sh(f"engram verify --base {base}")["ok"] and sh.ids("engram search logs") == []
    assert "Redis" in sh.text(f"engram verify --format markdown --base {base}")


def test_proposing_and_deciding(sh, project, stocked):
    assert sh("engram propose editor 'Prefers tabs.' --dry-run")["dry_run"] and sh("engram status")["waiting"] == 0
    proposed = sh(
        "engram propose editor 'The editor is vim.' --apply --actor agent --source project-memory --scope team"
        " --confidence high --class-name stable_fact --quote vim"
    )
    assert (proposed["actor"], proposed["source"], proposed["visibility"]) == ("agent", "project-memory", "team")
    assert "owner" in sh("engram propose editor 'Prefers tabs.' --owner nobody", status=2)["error"]
    candidate = proposed["candidate_id"]
    preview = sh(f"engram promote --dry-run {candidate}")
    promoted = sh(f"engram promote --apply --reviewer reviewer --expect {preview['plan']['digest']} {candidate}")
    assert [promoted["id"]] == sh.ids("engram search vim")

    as_agent = "--actor agent --source project-memory --scope team"
    assert sh(f"engram propose 'It speaks HTTP/2.' --update port {as_agent}")["verdict"] == "UPDATE"
    assert sh(f"engram propose 'The port is 9000.' --supersedes port {as_agent}")["verdict"] == "SUPERSEDE"
    shared = sh(f"engram propose 'Builds run on Linux.' --share --apply {as_agent}")["candidate_id"]
    assert list(project.store.glob("inbox/shared/*"))
    assert sh(f"engram withdraw --actor agent {shared}")["withdrawn"]
    personal = sh("engram propose shell 'Prefers zsh.' --global --apply")["candidate_id"]
    assert sh(f"engram reject --reason Untrue {personal}")["rejected"] and sh("engram status")["waiting"] == 0
    assert sh("engram ingest shell 'Prefers fish.'")["dry_run"]


def test_conflicts_and_the_audit_log(sh, project):
    [rule] = sh.approve("engram save rule 'New columns need a default. | KEY: columns' --source governance")["written"]
    candidate = sh("engram propose columns 'Columns need no default.' --apply")["candidate_id"]
    sh(f"engram promote --apply {candidate}", status=None)
    [conflict] = sh.ids("engram conflicts", "conflicts")
    assert sh.ids("engram conflicts --actor public_reader", "conflicts") == []
    assert "error" in sh(f"engram resolve --keep no-such-id --reason No {conflict}", status=2)
    sh(f"engram resolve --reason Settled {conflict}", stdin="A\n")
    assert sh.ids("engram conflicts", "conflicts") == []

    assert "Settled" in sh.text("engram audit --event resolved")
    assert sh.ids("engram audit --event promoted --source governance", "events") == [rule]
    assert {event["event"] for event in sh("engram audit --by assistant")["events"]} >= {"proposed"}
    for line in ("engram audit -n 1", "engram audit --limit 1"):
        assert len(sh(line)["events"]) == 1
    for line in ("engram audit --since 2999-01-01", "engram audit --until 2000-01-01", "engram audit --id zzz"):
        assert sh(line)["events"] == []


def test_bringing_in_and_giving_out(sh, project, stocked):
    guidance = project.write("AGENTS.md", "- Always squash before merging.\n")
    project.commit()
    sh.approve("engram take-control AGENTS.md")
    sh("engram take-control AGENTS.md --move", stdin="A\ny\n")
    assert sh.ids("engram search squash") and "squash" not in guidance.read_text()
    project.write("mine.jsonl", '{"id": "help", "text": "Support is at help@corp.io."}\n')
    assert sh.approve("engram import mine.jsonl --scope team")["written"] == ["help"]

    assert [json.loads(line)["id"] for line in sh.text("engram export --visibility public").splitlines()] == ["fridays"]
    assert sh("engram export --output all.jsonl --dry-run")["dry_run"] and not (project.path / "all.jsonl").exists()
    sh("engram export --format claude-md -o out.md")
    assert "Fridays" in (project.path / "out.md").read_text()
    assert "help@corp.io" in sh.text("engram scan --history", status=1)
    assert sh("engram scan --allow '*@corp.io'")["ok"]
    project.git("commit", "-q", "--allow-empty", "-m", "Change", "--author", "Example <someone@elsewhere.io>")
    assert sh("engram scan --history --strict --allow '*@corp.io'", status=1)["ok"] is False


def test_linking_and_hooks(sh, project, stocked):
    settings = project.path / ".mcp.json"
    assert not sh("engram link claude --dry-run")["written"] and not settings.exists()
    sh("engram link claude --identity assistant --share --yes")
    assert {"assistant", "--share"} <= set(json.loads(settings.read_text())["mcpServers"]["engram"]["args"])
    assert not sh("engram unlink --dry-run")["written"] and sh("engram unlink --yes")["written"]
    for link, unlink in [
        ("engram link claude -y", "engram unlink -y"),
        ("engram link claude -f", "engram unlink claude -f"),
        ("engram link claude --local --force", "engram unlink --force"),
    ]:
        assert sh(link)["written"] and sh(unlink)["written"] and not settings.exists()
    started = sh.text(
        "engram hook session-start --host claude --identity public_reader --budget-tokens 500", stdin="{}"
    )
    assert "Fridays" in started and "8100" not in started


def test_autosave(sh, tmp_path):
    sh.approve("engram autosave on --type rule --scope global --min-confidence 0.5 --daily-limit 3 --unrequested")
    limits = sh("engram autosave status")
    assert [limits[key] for key in ("types", "scopes", "min_confidence", "daily_limit")] == [
        ["rule"],
        ["global"],
        0.5,
        3,
    ]
    assert not limits["requested_only"]
    sh.approve("engram autosave off")
    assert not sh("engram autosave status")["enabled"]
    sh.approve("engram autosave on --requested-only --type rule --type knowledge")
    sh("engram autosave run 'Remember that I prefer short commit subjects.'")
    sh(f"engram autosave run --file '{write_chat(tmp_path / 'chat.jsonl', 'Remember that my shell is zsh.')}'")
    assert sh.ids("engram search subjects") and sh.ids("engram search zsh")


def test_keys(sh, project, colleague, tmp_path):
    def keys(line="engram keys list"):
        return [key for key in sh(line)["keys"] if key["name"] == "them"]

    spare = Person(tmp_path / "spare", "spare").public_key
    assert sh("engram keys list")["store_id"] == next(project.store.glob("traces/receipts/*/*")).name
    sh.approve(f"engram keys add --admin --source governance them '{colleague.key}.pub'")
    assert [(key["admin"], key["sources"]) for key in keys()] == [(True, ["governance"])]
    sh.approve(f"engram keys replace them '{spare}'")
    assert spare in sh.text("engram keys signers")
    sh.approve("engram keys remove them --keep")
    for number, line in enumerate(("engram keys remove them --revoke", "engram keys remove them --since HEAD")):
        sh.approve(f"engram keys add them '{Person(tmp_path / str(number), 'spare').public_key}'")
        sh.approve(line)
        assert keys() == []

    sh.approve("engram save 'I prefer short subjects.' --scope private")
    sh.approve(f"engram keys add --personal them '{colleague.public_key}'")
    sh.approve(f"engram keys replace --personal them '{spare}'")
    assert keys("engram keys list --personal") and not keys() and spare in sh.text("engram keys signers --personal")
    sh.approve("engram keys remove them --personal")
    assert keys("engram keys list --personal") == []


def test_policy(sh, project):
    sh.approve("engram actor add scout --like assistant")
    assert "scout" in sh("engram policy show")["text"]
    sh.approve("engram save 'I prefer short subjects.' --scope private")
    for show, validate, apply in [
        ("engram policy show", "engram policy validate", "engram policy apply"),
        ("engram policy show --personal", "engram policy validate --personal", "engram policy apply --personal"),
    ]:
        path = project.path / sh(validate)["path"]
        path.write_text(path.read_text().replace("priority: 100", "priority: 99"))
        assert sh(validate)["ok"] and "priority: 99" not in sh(show)["text"]
        sh.approve(apply)
        assert "priority: 99" in sh(show)["text"]


def test_two_people(sh, project, colleague):
    sh.approve(f"engram keys add {colleague.email} '{colleague.public_key}'")
    ask_for_two_people(project)
    sh("engram save rule 'Keep audit records.' --source governance --force")
    assert sh.ids("engram search audit") == []
    Script(Checkout(colleague, project.path))("engram endorse", stdin="A\n")
    assert sh.ids("engram search audit")
    [unendorsed] = sh("engram save rule 'Never deploy on Fridays.' --source governance --force")["written"]
    assert sh.approve(f"engram endorse --withdraw {unendorsed}")["commit"]


def test_a_new_root(sh, project, colleague, stocked):
    theirs = Script(Checkout(colleague, project.path))
    assert theirs.ids("engram search port") == ["port"]
    sh(f"engram trust reset --key '{colleague.key}'", stdin="A\n")
    root = sh("engram keys list")["store_id"]
    assert sh(f"engram verify --base HEAD~ --accept-root {root}")["ok"]
    assert root[:12] in theirs.text("engram trust accept --dry-run")
    assert theirs("engram verify", status=1)["ok"] is False
    theirs("engram trust accept --force")
    assert theirs("engram verify")["ok"] and theirs("engram trust accept -f")["store_id"] == root

    sh.approve("engram save 'I prefer short subjects.' --scope private")
    before = sh("engram keys list --personal")["store_id"]
    sh("engram trust reset --personal", stdin="A\n")
    assert sh("engram trust accept --personal", stdin="y\n")["store_id"] not in (before, root)
    # With no two policies at odds, there is nothing to pick.
    assert "No such option" not in sh("engram trust pick --personal abcdef", status=2)["error"]


def test_checks_and_sharing(sh, project, stocked, tmp_path):
    source = f"git+https://example.com/engram.git@{'0123456789' * 4}"
    workflow = project.path / sh(f"engram ci init --from {source}")["path"]
    sh(f"engram ci init --branch trunk --overwrite --from {source}")
    assert source in workflow.read_text() and "trunk" in workflow.read_text()
    hook = project.path / sh("engram install-hooks")["path"]
    assert "pre-push" in hook.read_text()
    sh("engram install-hooks --remove")
    assert not hook.exists()
    tamper(project, "port", "8100", "6666")
    project.commit()
    pushed = f"refs/heads/main {project.git('rev-parse', 'HEAD')} refs/heads/main {'0' * 40}\n"
    assert sh("engram ci pre-push origin", stdin=pushed, status=1)["ok"] is False

    remote = bare_repository(project.person, tmp_path / "remote.git")
    sh.approve("engram save 'I prefer short subjects.' --scope private")
    assert sh(f"engram sync --personal '{remote.path}'")["ok"] and remote.git("log", "--all", "--oneline")
    root = sh("engram keys list --personal")["store_id"]
    assert sh(f"engram sync --personal --accept-root {root}")["ok"]
    assert "no-such-branch" in json.dumps(sh("engram sync --personal --merge no-such-branch", status=None))


def test_upstreams(sh, project, tmp_path):
    company = Script(project.person.new_repository(tmp_path / "company"))
    root = company("engram init --here")["store_id"]
    sh.approve(f"engram upstream add company ../company --root {root}")
    company("engram save rule 'Every service has a health check.' --force")
    assert sh("engram upstream update company ../company --check", status=1)["ok"] is False
    assert sh("engram upstream update company ../company")["ok"] and sh.ids("engram search health")
    project.commit()
    sh.approve("engram upstream remove company")
    assert sh.ids("engram search health") == []


def test_mcp_tools_for_everyone(sh, project, stocked):
    offered = {tool["name"] for tool in sh("engram mcp --list-tools")["tools"]}
    assert "memory_search" in offered and "memory_propose" not in offered
    with connect(project, "agent") as agent:
        [hit] = agent.call("memory_search", query="staging port", limit=1, semantic=False)["hits"]
        assert hit["id"] == "port" and set(hit) >= HIT_KEYS
        assert "8100" in agent.call("memory_load", task="staging port", paths=["app.py"], budget_tokens=500)["text"]
        assert agent.call("memory_explain", id="port", offset=0)["approver"] == project.person.email
        source = agent.call("memory_source_get", source=hit["source"])
        assert source["owner"] and source["priority"] and source["visibility"]
        assert agent.call("memory_health")["ok"]
        plan = agent.call("memory_save_session", text="TYPE: rule | TEXT: Indent with tabs.")
        assert "tabs" in plan["preview"] and plan["digest"] and agent.found("tabs") == []
    with connect(project, "dispatcher") as dispatcher:
        assert dispatcher.call("memory_conflicts", offset=0)["conflicts"] == []


def test_mcp_tools_that_write(project, stocked):
    project.write("app.py", "")
    project.commit()
    proposing = shlex.split("engram mcp --identity agent --allow-propose --share")
    with start(project, *proposing) as agent:
        details = {"type": "rule", "key": "prints", "context": "It is noisy.", "confidence": "high", "scope": "team"}
        details |= {"tags": ["logs"], "triggers": ["debugging"], "applies_to": ["*.py"], "anchors": ["app.py"]}
        details |= {
            "guard_commands": ["pdb"],
            "guard_paths": ["*.py"],
            "guard_text": ["print("],
            "quotes": ["no print"],
        }
        assert agent.call("memory_propose", content="Never call print.", source="project-memory", **details)["dry_run"]
        assert agent.call("memory_propose", text="It speaks HTTP/2.", update="port")["verdict"] == "UPDATE"
        assert agent.call("memory_propose", content="The port is 9000.", supersedes="port")["verdict"] == "SUPERSEDE"
        assert agent.call("memory_propose", content="The staging server has a port.")["nearest"]
        candidate = agent.call("memory_propose", content="Builds run on Linux.", apply=True)["candidate_id"]
        assert list(project.store.glob("inbox/shared/*"))
        assert [item["outcome"] for item in agent.call("memory_pending", limit=5, offset=0)["candidates"]] == [
            "waiting"
        ]
    with start(project, *shlex.split("engram mcp --identity reviewer --allow-promote")) as reviewer:
        digest = reviewer.call("memory_promote", candidate_id=candidate)["digest"]
        promoted = reviewer.call("memory_promote", candidate_id=candidate, expect=digest, apply=True)
        assert reviewer.found("Linux") == [promoted["id"]]


def test_the_python_examples_of_the_release_run(repo):
    program = "".join(re.findall(r"(?s)```python\n(.*?)```", released_page("python.md")))
    program += "from engram import EngramError, FileStatus, Found, Hit, Paused, PlanChanged, Status\n"
    printed = repo.process("python", "-", stdin=program).stdout
    assert "Migrations run with alembic." in printed and "There is no memory `no-such-id`." in printed


def test_each_released_command_still_has_its_method():
    names = {re.sub("[ -]", "_", command.removeprefix("engram ")) for command, _ in released_commands()}
    without = {name for name in names if not hasattr(engram.Engram, name) and not hasattr(engram.Engram, f"{name}_")}
    assert without == {"completion", "hook", "mcp"}


def test_every_result_type_is_exported():
    for name, method in inspect.getmembers(engram.Engram, inspect.isfunction):
        for returned in re.findall(r"\b[A-Z]\w+", str(method.__annotations__["return"])):
            assert returned in ("None", "Any") or returned in engram.__all__, name


def test_help_shows_the_consent_arguments():
    shown = pydoc.render_doc(engram.Engram.archive)
    assert all(f"{name}: " in shown for name in ("force", "dry_run", "expect", "reply", "ask", "via"))


def test_help_shows_a_method_as_it_is_called():
    shown = pydoc.plain(pydoc.render_doc(engram.Engram))
    assert "archive(self, id: 'str', reason: 'str' = '', **consent" in shown and "Retires a memory" in shown
    assert "import_(self, path" in shown and "(stores" not in shown
    assert "init(path" in shown.partition("Static methods defined here")[2]
    assert shown.count("It asks first.") == shown.count("**consent")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=PROJECT, capture_output=True, text=True)


def test_a_method_is_imported_at_its_first_use(tmp_path):
    program = f"""
import inspect, sys
from engram import Engram
memory = Engram({str(tmp_path)!r})
print([name for name in sys.modules if name.startswith(("engram.approval", "engram.memory"))])
print(*inspect.signature(memory.archive).parameters, "It asks first." in memory.archive.__doc__)
"""
    assert python("-c", program).stdout.splitlines() == ["[]", "id reason consent True"]


def test_consent_is_checked_before_anything_else(tmp_path):
    memory = engram.Engram(tmp_path)
    methods = [method for _, method in inspect.getmembers(memory, inspect.ismethod)]
    asking = [method for method in methods if "consent" in inspect.signature(method).parameters]
    assert memory.archive in asking
    for method in asking:
        parameters = inspect.signature(method).parameters.values()
        required = ["" for each in parameters if each.default is each.empty and each.name != "consent"]
        with pytest.raises(engram.Refused, match="`force` is True or False"):
            method(*required, force="no")


def test_mypy_checks_a_call_against_the_operation(tmp_path):
    program = """from engram import Engram, Found, Plan, Verification
memory = Engram.open(".")
found: Found = memory.search("words", 3, actor="agent")
plan: Plan = memory.archive(id="old", force=True)
verified: Verification = memory.verify()
Engram.init(".", here=True)
memory.classify("words")
memory.search("words", limit="3")  # wrong
memory.archive("old", forse=True)  # wrong
memory.archive("old", force="no")  # wrong
memory.archive()  # wrong
Engram.init(here="yes")  # wrong
text: str = memory.status()  # wrong
"""
    options = ["--config-file=", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    printed = python("-m", "mypy", *options, "-c", program).stdout
    wrong = [str(number) for number, line in enumerate(program.splitlines(), 1) if line.endswith("# wrong")]
    assert re.findall(r"(?m)^<string>:(\d+): error", printed) == wrong, printed
