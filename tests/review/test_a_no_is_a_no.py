"""Every command that takes --dry-run, --reply or --expect changes nothing on a dry run, a no or a wrong digest."""

import json
import re
import sys

import pytest
from command_reference import leaves

from engram import Answer

POOL = "The database pool holds 10 connections."
RULE = "Never deploy on Fridays."
WRONG = "0123456789abcdef"
# Besides the cache and a first pin, only the note may be kept. The rest is git's own scratch.
MAY_APPEAR = re.compile(
    r"/engram/cache/|/engram/(pins[^/]*|lock)$|/inbox/(traces/|edits/|\.kept/|[^/]+\.md$)"
    r"|/\.git/(objects/|index$|FETCH_HEAD$)"
)


def save(project, text=POOL, kind="knowledge", **options):
    [identifier] = project.api.save(kind, text, ask=lambda _: Answer("accept"), **options).written
    return identifier


def waiting(project, text=POOL, key="", **options):
    return project.api.propose(key, text, scope="team", actor="agent", apply=True, **options).candidate_id


def written(project, name, text):
    project.write(name, text)
    return name


def governed(project):
    save(project, f"{RULE} | KEY: deploys", "rule", source="governance")


def losing_candidate(project, colleague):
    governed(project)
    candidate = waiting(project, "Deploy on any day.", "deploys", share=True)
    return f"resolve {project.api.promote(candidate, apply=True).conflict_id} --reason No"


def rival_memories(project, colleague):
    project.git("branch", "other")
    save(project, f"{POOL} | KEY: pool")
    project.git("switch", "-q", "other")
    save(project, "The pool is sized by the proxy. | KEY: pool")
    project.git("merge", "-q", "--no-edit", "main")
    return f"resolve {project.api.conflicts()[0].id} --reason No"


def conflicting_save(project, colleague):
    governed(project)
    return "save rule 'Deploy on any day. | KEY: deploys'"


def shared_duplicate(project, colleague):
    waiting(project, share=True)
    save(project)
    return "review"


def duplicates(project, colleague):
    save(project)
    save(project, f"{POOL} | VERDICT: add")
    return "deduplicate"


def edited_policy(project, colleague):
    policy = project.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text() + "# A remark.\n")
    return "policy apply"


def admitted(project, colleague):
    project.api.keys_add(colleague.email, colleague.public_key, force=True)
    return colleague.email


def reverted(project, colleague):
    save(project)
    project.git("switch", "-qc", "feature")
    project.git("revert", "--no-edit", "HEAD")
    return "repair --base main"


def new_root(project, colleague):
    clone = colleague.clone(project, project.path.parent / "clone")
    clone.run("trust", "reset", "--force")
    project.git("pull", "-q", clone.path, "main")
    return "trust accept"


def unendorsed(project, colleague):
    admitted(project, colleague)
    policy = project.store / "policies" / "policy.yaml"
    text = re.sub(r"(?m)^( +)governance:\n( +)", r"\1governance:\n\2approvals: 2\n\2", policy.read_text())
    policy.write_text(re.sub(r"governance: \{", "governance: {approvals: 2, ", text))
    project.api.policy_apply(force=True)
    clone = colleague.clone(project, project.path.parent / "clone")
    clone.run("save", "rule", RULE, "--source", "governance", "--force")
    project.git("pull", "-q", clone.path, "main")
    return "endorse"


def company(project, colleague):
    origin = colleague.new_repository(project.path.parent / "company")
    origin.run("init")
    return origin.path


def added_upstream(project, colleague):
    project.run("upstream", "add", "company", company(project, colleague), "--force")
    return "upstream remove company"


def guard_in_guidance(project, colleague):
    project.write("AGENTS.md", f"- {RULE}\n")
    answer = {"type": "rule", "text": RULE, "quotes": [RULE], "guard_commands": ["make deploy"]}
    return f"learn --with 'cat {written(project, 'answer.jsonl', json.dumps(answer))}'"


def after(prepare, line):
    """A case that prepares the project, and puts what that returns in place of {}."""
    return lambda project, colleague: line.format(prepare(project))


def plain(line):
    return lambda project, colleague: line


# For each command, functions that prepare a project and return a command line that would change it.
CASES = {
    "actor add": [plain("actor add scout")],
    "archive": [after(save, "archive {}")],
    "autosave off": [after(lambda project: project.api.autosave_on(force=True), "autosave off")],
    "autosave on": [plain("autosave on"), plain("autosave on --scope workspace")],
    "confirm": [after(save, "confirm {}")],
    "deduplicate": [duplicates],
    "edit": [after(save, "edit {}")],
    "endorse": [unendorsed],
    "export": [after(save, "export --format agents-md")],
    "forget": [after(save, "forget {}")],
    "import": [after(lambda p: written(p, "a.jsonl", json.dumps({"type": "rule", "text": RULE})), "import {}")],
    "keys add": [lambda project, colleague: f"keys add {colleague.email} '{colleague.public_key}'"],
    "keys remove": [lambda project, colleague: f"keys remove {admitted(project, colleague)} --revoke"],
    "keys replace": [
        lambda project, colleague: f"keys replace {project.api.keys_list().keys[0].name} '{colleague.public_key}'"
    ],
    "learn": [guard_in_guidance],
    "link": [plain("link claude")],
    "policy apply": [edited_policy],
    "promote": [after(waiting, "promote {} --apply")],
    "propose": [plain(f"propose pool '{POOL}' --share --apply"), plain(f"propose pool '{POOL}' --global --apply")],
    "repair": [reverted],
    "resolve": [losing_candidate, rival_memories],
    "revert": [after(lambda project: save(project) and project.api.log()[0].receipt, "revert {}")],
    "review": [after(lambda project: waiting(project, share=True), "review"), shared_duplicate],
    "save": [
        plain(f"save rule '{RULE}'"),
        plain(f"save rule '{RULE}' --share"),
        plain(f"save rule '{RULE}' --scope global"),
        conflicting_save,
    ],
    "save-session": [
        after(lambda project: written(project, "note.md", f"{RULE}\n"), "save-session --file {}"),
        plain(f"save-session 'TYPE: rule | TEXT: {RULE}' --share"),
    ],
    "take-control": [after(lambda project: written(project, "AGENTS.md", f"- {RULE}\n"), "take-control")],
    "trust accept": [new_root],
    "trust reset": [plain("trust reset")],
    "upstream add": [lambda project, colleague: f"upstream add company {company(project, colleague)}"],
    "upstream remove": [added_upstream],
    "undo": [after(save, "undo")],
    "uninstall": [after(lambda project: project.api.link(["claude"]), "uninstall --force")],
    "unlink": [after(lambda project: project.api.link(["claude"]), "unlink")],
}
# It never writes, with or without the flag.
ONLY_READS = {"classify"}


def options_by_command():
    found = {}
    for context in leaves():
        options = {name for parameter in context.command.params for name in parameter.opts + parameter.secondary_opts}
        if options & {"--dry-run", "--reply", "--expect"}:
            found[context.command_path.removeprefix("engram ")] = options
    return found


def refusals(command):
    """Yields each way of saying no to a command, as its options and what is typed."""
    options = options_by_command()[command]
    force = "--force" if "--force" in options else ""
    if "--dry-run" in options:
        yield f"--dry-run {force}", "A\n"
    if "--expect" in options:
        yield f"--expect {WRONG} {force}", "A\n"
    if "--reply" in options:
        yield f"--expect {WRONG}", "A\n"
        yield f"--reply yes --expect {WRONG}", "A\n"
        yield "--reply no --force --expect {digest}", "A\n"
        yield "--reply 'yes, but shorter' --expect {digest}", "A\n"
    if "--reply" in options or command == "trust accept":
        yield "", "C\n"


def files_of(project):
    paths = [*project.path.rglob("*"), *project.person.home.rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file() and not MAY_APPEAR.search(path.as_posix())}


def changed(before, after):
    return sorted(str(path) for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def test_every_such_command_has_a_case():
    assert sorted(options_by_command().keys() - ONLY_READS) == sorted(CASES)


@pytest.mark.parametrize(
    ("command", "case"),
    [pytest.param(name, case, id=f"{name} {n}") for name, cases in CASES.items() for n, case in enumerate(cases, 1)],
)
def test_nothing_changes_without_a_yes(project, colleague, engram, monkeypatch, tmp_path, command, case):
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\nopen(sys.argv[1], 'a').write('It is small.\\n')\n")
    monkeypatch.setenv("EDITOR", f"{sys.executable} -S {editor}")
    line = case(project, colleague)
    before = files_of(project)
    digest = json.loads(engram(f"{line} --dry-run --json").stdout).get("digest")

    for options, typed in refusals(command):
        result = engram(f"{line} {options.format(digest=digest)}", typed)
        assert changed(before, files_of(project)) == [], f"{line} {options} < {typed!r}\n{result.output}"
        assert result.exception is None or hasattr(result.exception, "exit_status"), result.exception

    # A yes does change something, so the case can tell.
    result = engram(line, "A\n")
    assert changed(before, files_of(project)) or "now trusts" in result.output, (result.output, result.exception)
