"""Each kind of file means the same however an editor saved it, and what is not UTF-8 is refused by name."""

import json
import re

import pytest

from engram import Refused

NOTE = "# Session\n\nSpent the morning on a flaky test.\n\nThe Łódź café's menu lives in `menu.toml`.\n\n"
NOTE += "To release:\n1. Tag the commit.\n2. Push the tag.\n"
MEMORY = "---\ntitle: 'Ports: use 8100'\ntags: [net, café]\nreview_after: 2031-03-09\n---\nBind it.\nNever 80.\n"
GUIDANCE = "---\nglobs: **/*.ts\n---\n# Style\n\n- Never use `any` in the café module.\n- Always name each export.\n"
CORPUS = '{"id": "menu", "type": "rule", "text": "The café closes at six."}\n{"id": "b", "text": "Keys rotate."}\n'
CHAT = "".join(
    json.dumps({"type": "user", "sessionId": "1", "message": {"content": said}}, ensure_ascii=False) + "\n"
    for said in ("Remember that the café API needs a token.", "Never push to main.")
)

FORMS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "mixed endings": lambda text: text.replace("\n", "\r\n", 2),
    "no last newline": lambda text: text.rstrip("\n"),
    "blank lines around": lambda text: f"\n\n{text}\n\n\n",
    "trailing spaces": lambda text: re.sub(r"(?m)(^---|[]}:])$", r"\1 ", text),
}


def meaning(plan):
    assert plan.candidates and not any(item.blocked for item in plan.candidates), plan.to_json()
    return [(item.type, item.text, item.verdict, item.details) for item in plan.candidates]


def note(project):
    path = project.write("note.md", NOTE)
    return path, lambda: meaning(project.api.save_session(file=path, dry_run=True))


def wrapper(project):
    path = project.path / project.json("observe", stdin=NOTE)["wrapper_path"]

    def read():
        plan = project.api.save_session(file=path, dry_run=True)
        return meaning(plan), plan.notices

    return path, read


def memory(project):
    def read():
        plan = project.api.review(dry_run=True)
        if blocked := plan.candidates[0].blocked:
            raise Refused(blocked)
        return meaning(plan)

    return project.write(".agents/.engram/memory/rules/ports.md", MEMORY), read


def policy(project):
    path = project.store / "policies" / "policy.yaml"
    path.write_text(path.read_text().replace("priority: 60", "priority: 61") + "# café\n", encoding="utf-8")
    return path, lambda: project.api.policy_apply(dry_run=True).policy.text.split()


def guidance(project):
    path = project.write(".cursor/rules/style.mdc", GUIDANCE)
    return path, lambda: meaning(project.api.take_control([path], dry_run=True))


def corpus(project):
    path = project.write("corpus.jsonl", CORPUS)
    return path, lambda: meaning(project.api.import_(path, dry_run=True))


def chat(project):
    path = project.write("chat.jsonl", CHAT)

    def read():
        plan = project.api.save_session(file=path, dry_run=True)
        # One damaged line does not cost a whole chat, so it is a notice.
        if damage := [notice for notice in plan.notices if "engram learn" not in notice]:
            raise Refused(" ".join(damage))
        return meaning(plan)

    return path, read


KINDS = pytest.mark.parametrize("kind", [note, wrapper, memory, policy, guidance, corpus, chat])


@KINDS
def test_the_way_it_was_saved_changes_nothing(project, kind):
    path, read = kind(project)
    text, clean = path.read_text(encoding="utf-8"), read()
    for name, form in FORMS.items():
        path.write_bytes(saved := form(text).encode())
        assert read() == clean, name
        assert path.read_bytes() == saved


@KINDS
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_with_the_way_to_convert_it(project, kind, encoding):
    path, read = kind(project)
    path.write_bytes(saved := path.read_text(encoding="utf-8").encode(encoding, errors="replace"))
    with pytest.raises(Refused, match=rf"{re.escape(path.name)}.*UTF-8.*iconv"):
        read()
    assert path.read_bytes() == saved
