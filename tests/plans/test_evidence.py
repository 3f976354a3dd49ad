"""Only what the person saw is published."""

import json
import random
import re
from dataclasses import astuple
from pathlib import Path

import pytest

from engram import Answer, Engram
from engram.admin.autosave import harvest_chat
from engram.approval.preview import item_preview, plain_preview
from engram.recall.view import Stores

RULE = "Never deploy on Fridays."
DOCTOR = "I saw the cardiologist on Tuesday."
# Every sentence of a random source has a made-up word, by which it is traced.
TRACER = re.compile(r"zq[a-z]{6}")
RULES = [
    "Never deploy {} on Fridays without {}.",
    "Always squash {} commits before merging into {}.",
    "Never store {} timestamps outside {}.",
    "Always run {} migrations inside {} transactions.",
    "Never log {} card numbers near {}.",
]
ASIDES = ["I saw doctor {} yesterday.", "I had lunch with {} today.", "I was tired after visiting {} yesterday."]


def in_git(project):
    """Returns every object in the repository, after committing whatever git does not ignore."""
    project.commit()
    return project.git("cat-file", "--batch-all-objects", "--batch")


def answers(*given):
    waiting = iter(given)
    return lambda plan: next(waiting)


def for_others(project, folder):
    page = project.api.report(str(folder / "page.html"), actor="team_member").path
    return in_git(project) + project.api.export("jsonl").content + Path(page).read_text()


class Trial:
    """A person who brings in a random source, answers at random, and notes what they were shown as the team's."""

    def __init__(self, seed, project, folder):
        self.random, self.project, self.folder = random.Random(seed), project, folder
        self.rules = [rule.format(self.word(), self.word()) for rule in self.random.sample(RULES, 4)]
        self.shown = set()
        # Whatever a preview says, these were turned down, taken out or kept private.
        self.withheld = set()
        self._revisions_left = self.random.randint(1, 3)

    def word(self):
        return "zq" + "".join(self.random.choices("bcfhkmnprtvw", k=6))

    def aside(self):
        return self.random.choice(ASIDES).format(self.word())

    def lines(self):
        shapes = ["{rule}", "{aside} {rule}", "{rule} {aside}", "{rule}\n\n{aside}"]
        return [self.random.choice(shapes).format(rule=rule, aside=self.aside()) for rule in self.rules]

    def file(self, text, suffix=".md", name=None):
        path = self.folder / f"{name or self.word()}{suffix}"
        path.write_text(text)
        return path

    def note(self):
        return self.file("\n\n".join(self.lines()) + "\n")

    def ask(self, plan):
        items = [item for item in plan.candidates if item.writes]
        if items and self._revisions_left:
            self._revisions_left -= 1
            return self._revise(self.random.choice(items))
        chosen = [item for item in items if self.random.random() < 0.8 and not item.needs] or items
        for item in chosen:
            rows = item_preview(item).splitlines()
            if "private" not in rows[0]:
                # Where it is from is said of every candidate, and is no promise to publish that.
                published = [row for row in rows[1:] if "(not published)" not in row]
                self.shown.update(TRACER.findall(" ".join(published)))
        return Answer("accept", tuple(item.n for item in chosen))

    def _revise(self, item):
        words, choice = TRACER.findall(item.text), self.random.choice(["reject", "edit", "edit", "private", "global"])
        if choice == "edit" and words:
            self.withheld.add(words[0])
            return Answer("edit", (item.n,), text=item.text.replace(words[0], "any"))
        self.withheld.update(words)
        if choice in ("private", "global"):
            return Answer("edit", (item.n,), text=f"| SCOPE: {choice}")
        return Answer("reject", (item.n,))


def by_note(trial, **_):
    trial.project.api.save_session(file=trial.note(), ask=trial.ask)


def by_wrapper(trial, **_):
    wrapper = Path(trial.project.api.observe(trial.note()).wrapper_path)
    deleted, edited = (TRACER.findall(rule)[0] for rule in trial.rules[:2])
    head, heading, candidates = wrapper.read_text().partition("## Candidates")
    kept = [line.replace(edited, "any") for line in candidates.split("\n") if deleted not in line]
    wrapper.write_text(head + heading + "\n".join(kept))
    trial.withheld |= {deleted, edited}
    trial.project.api.save_session(file=wrapper, ask=trial.ask)


def by_chat(trial, chat, **_):
    trial.project.api.save_session(file=chat(*(("person", line) for line in trial.lines())), ask=trial.ask)


def by_end_hook(trial, chat, **_):
    file = chat(*(("person", line) for line in trial.lines()))
    harvest_chat(Stores(trial.project.path), str(file), "agent")
    trial.project.api.review(ask=trial.ask)


def by_proposer(trial, program, **_):
    program.answer(*({"type": "rule", "text": rule, "quotes": [rule[:12]]} for rule in trial.rules))
    trial.project.api.save_session(file=trial.note(), proposer=program.command, ask=trial.ask)


def by_agent(trial, chat, **_):
    said = [f"{rule[:-1]}, says {trial.word()}." for rule in trial.rules]
    chat(*(("person", f"{trial.aside()} {sentence}") for sentence in said))
    for rule in trial.rules:
        trial.project.api.propose(None, rule, scope="team", actor="agent", quotes=[rule[:20]], apply=True)
    trial.project.api.review(ask=trial.ask)
    # One that still waits is the agent's proposal to the team, which a page for the team may list.
    for item in trial.project.api.review(dry_run=True).candidates:
        trial.project.api.withdraw(item.proposal.waiting_id)


def by_import(trial, **_):
    lines = [{"id": TRACER.findall(rule)[0], "type": "rule", "text": rule} for rule in trial.rules]
    trial.project.api.import_(trial.file("\n".join(map(json.dumps, lines)), ".jsonl", "old"), ask=trial.ask)


def by_guidance(trial, **_):
    file = trial.file("".join(f"- {rule}\n" for rule in trial.rules), name="CLAUDE")
    trial.project.api.take_control([file], ask=trial.ask)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "way", [by_note, by_wrapper, by_chat, by_end_hook, by_proposer, by_agent, by_import, by_guidance]
)
def test_no_word_is_published_that_was_not_shown_as_going_there(project, tmp_path_factory, chat, program, way, seed):
    folder = tmp_path_factory.mktemp("outside")
    trial = Trial(f"{way.__name__} {seed}", project, folder)
    way(trial, chat=chat, program=program)
    # An edit that was not approved waits, and is the person's own proposal to the team.
    for item in project.api.review(dry_run=True).candidates:
        if way is not by_end_hook:
            project.api.withdraw(item.proposal.waiting_id)
    published = set(TRACER.findall(for_others(project, folder)))
    assert trial.shown or trial.withheld
    assert published == trial.shown
    assert not published & trial.withheld


def test_an_excerpt_is_cut_by_sentence_and_names_the_trace_that_stays_here(project, tmp_path):
    note = tmp_path / "divorce.md"
    note.write_text(f"# Monday\n\n{DOCTOR} {RULE}\n")
    observed = project.api.observe(note)
    [identifier] = project.api.save_session(file=observed.wrapper_path, force=True).written
    [support] = project.api.show(identifier).support
    assert [astuple(line) for line in support.lines] == [(3, RULE, "note")]
    history = in_git(project)
    assert observed.trace_id in history and "cardiologist" not in history and "divorce" not in history
    assert "cardiologist" in Path(observed.trace_path).read_text()


def test_accents_saved_apart_from_their_letters_give_the_same_evidence(project):
    [item] = project.api.save_session("Never deploy to the cafe\u0301 server on Fridays.").candidates
    assert item.published == [item.text] == ["Never deploy to the caf\u00e9 server on Fridays."]


def test_the_whole_note_can_be_asked_for(project):
    project.api.save_session(f"{DOCTOR}\n\n{RULE}\n", evidence="note", force=True)
    assert "cardiologist" in in_git(project)


@pytest.mark.parametrize("evidence", ["excerpt", "note"])
def test_a_line_saved_as_private_stays_private_and_is_known(project, evidence):
    note = f"- {RULE}\n- Always bill the Acme account 900 a day.\n"
    private = answers(Answer("edit", (2,), text="| SCOPE: private"), Answer("accept", (2,)))
    project.api.save_session(note, ask=private)
    plan = project.api.save_session(note, evidence=evidence, force=True)
    assert [item.verdict for item in plan.candidates] == ["ADD", "NOOP"]
    assert "Acme" not in in_git(project)


def test_show_gives_the_quote_with_its_speaker_and_real_line(project, chat):
    chat(("assistant", "Hello."), ("assistant", "Running npm."), ("person", "No. we use pnpm here, never npm"))
    text, quote = "Install with pnpm, never with npm.", "we use pnpm here, never npm"
    project.api.propose(None, text, scope="team", actor="agent", quotes=[quote], apply=True)
    plan = project.api.review(ask=answers(Answer("accept")))
    assert f'line 3: "{quote}" (published)' in plain_preview(plan)
    assert f"> person, line 3: {quote}" in project.run("show", plan.written[0]).stdout
    assert quote not in Path(project.api.report().path).read_text()


@pytest.mark.parametrize("how", [{"force": True}, {"share": True}])
def test_with_no_preview_no_words_of_a_chat_are_published(project, chat, program, how):
    file = chat(("person", "Ever since Zebedee broke it we stopped shipping on Fridays."))
    program.answer({"type": "rule", "text": RULE, "quotes": ["we stopped shipping"]})
    project.api.save_session(file=file, proposer=program.command, **how)
    history = in_git(project)
    assert RULE in history and "Zebedee" not in history and "stopped shipping" not in history


@pytest.mark.parametrize("evidence", ["excerpt", "note"])
def test_an_exported_chat_is_a_chat(project, tmp_path, evidence):
    file = tmp_path / "history.md"
    file.write_text(f"# aider chat started at 2020-01-01 10:00:00\n\n#### Honestly, {RULE.lower()}\n\nUnderstood.\n")
    assert project.api.save_session(file=file, evidence=evidence, force=True).written
    assert '"trust": "note"' not in in_git(project)


def test_outside_a_project_only_a_private_export_has_personal_memory(project, tmp_path_factory):
    project.api.save("My client pays 900 a day.", scope="global", force=True)
    api = Engram.open(tmp_path_factory.mktemp("elsewhere"))
    assert [bool(api.export("jsonl", visibility=each).ids) for each in ("team", "private")] == [False, True]


def test_a_memory_cites_at_most_two_quotes_from_chats(project, chat):
    said = [f"Friday deploys broke {what}." for what in ("billing", "search", "login", "mail")]
    chat(*(("person", sentence) for sentence in said))
    project.api.propose(None, RULE, scope="team", actor="agent", quotes=said[:3], apply=True)
    [identifier] = project.api.review(ask=answers(Answer("accept"))).written
    more = "Never deploy on Fridays or holidays."
    project.api.propose(None, more, scope="team", actor="agent", update=identifier, quotes=said[3:], apply=True)
    assert project.api.review(ask=answers(Answer("accept"))).written == [identifier]
    assert [sentence in in_git(project) for sentence in said] == [True, True, False, False]


def test_a_large_import_publishes_only_the_lines_that_were_taken(project, tmp_path):
    file = tmp_path / "old.jsonl"
    file.write_text("".join(json.dumps({"text": f"Server srv{n}x is in rack {n}."}) + "\n" for n in range(1, 203)))
    project.api.import_(file, ask=answers(Answer("accept", (2,))))
    assert set(re.findall(r"srv\d+x", in_git(project))) == {"srv2x"}


@pytest.mark.parametrize(
    ("said", "audience"),
    [
        ("Remember that my home address is 12 Example Road.", "only you"),
        ("From now on, no emoji for me.", "only you"),
        ("I always use tabs, not spaces.", "only you"),
        ("Always answer in German.", "only you"),
        ("I told you, never deploy on Fridays in this repo.", "the team"),
        ("Remember that I want us to squash commits in this repo.", "the team"),
        ("Always run the linter before committing.", "only you"),
    ],
)
def test_what_a_person_says_of_themselves_waits_as_private(project, chat, said, audience):
    harvest_chat(Stores(project.path), str(chat(("person", said))), "agent")
    [item] = project.api.review(dry_run=True).candidates
    assert item.audience == audience
    assert ("private" if audience == "only you" else "team") in item_preview(item).splitlines()[0]


@pytest.mark.parametrize("actor", ["team_member", "public_reader", "reviewer", "researcher"])
def test_the_personal_store_reaches_only_the_persons_own_agents(project, tmp_path, actor):
    [identifier] = project.api.save("My client pays 900 a day.", scope="global", force=True).written
    project.api.save("Clients book on Mondays.", scope="global", source="public-knowledge", force=True)
    project.api.propose(None, "My client is late again.", scope="team", actor="agent", everywhere=True, apply=True)
    commands = [["list"], ["search", "pays"], ["search", "book"], ["load"], ["graph"], ["audit"], ["log"], ["stale"]]
    printed = [project.run(*command, "--actor", actor, status=None).stdout for command in commands]
    printed += [project.run(name, identifier, "--actor", actor, status=None).stdout for name in ("explain", "show")]
    printed.append(Path(project.api.report(str(tmp_path / "page.html"), actor=actor).path).read_text())
    printed.append(project.api.export("jsonl").content)
    assert not re.findall("(?i)my.client|clients.book", "".join(printed))
    assert "900" in project.run("search", "client", "--actor", "agent").stdout


@pytest.mark.parametrize("way", ["forced", "shared", "wrapper", "whole note"])
def test_what_a_note_asks_to_remember_of_the_person_stays_private(project, tmp_path, way):
    note = tmp_path / "note.md"
    note.write_text(f"- {RULE}\n- Remember that my home address is 4 Okapi Road.\n")
    if way == "wrapper":
        note = project.api.observe(file=note).wrapper_path
    evidence = "note" if way == "whole note" else "excerpt"
    project.api.save_session(file=note, force=True, share=way == "shared", evidence=evidence)

    published = in_git(project)
    assert RULE in published and "okapi" not in published.lower()
    if way == "shared":
        assert [item.audience for item in project.api.review(dry_run=True).candidates] == ["the team", "only you"]
    else:
        assert project.found("okapi")


def test_for_the_team_names_the_audience_and_is_no_part_of_the_text(project, chat):
    harvest_chat(Stores(project.path), str(chat(("person", "Remember for the team that I lint with ruff."))), "agent")
    [item] = project.api.review(dry_run=True).candidates
    assert (item.text, item.audience) == ("I lint with ruff.", "the team")


@pytest.mark.parametrize(
    ("rule", "end", "aside"),
    [
        ("हमेशा टेस्ट पहले चलाएं", "। ", "मैं बीमार हूँ।"),
        ("ہمیشہ پہلے ٹیسٹ چلائیں", "\u06d4 ", "میں بیمار ہوں"),
        ("لماذا تنشر يوم الجمعة", "؟ ", "أنا مريض"),
        ("Es gilt: „Niemals freitags ausliefern", ".“ ", "Ich bin krank."),
        ("We say “never deploy on Fridays", ".” ", "I am ill."),
        ("Never deploy on Fridays", ".\xa0 ", "I am ill."),
    ],
)
@pytest.mark.parametrize("quoted", [True, False])
def test_evidence_ends_with_its_sentence_in_any_script(project, tmp_path, rule, end, aside, quoted):
    note = tmp_path / "note.md"
    quote = f" | QUOTE: {rule}" if quoted else ""
    note.write_text(f"{rule}{end}{aside}\n\nTYPE: rule | TEXT: {rule}{quote}\n", encoding="utf-8")
    [item] = [item for item in project.api.save_session(file=note, dry_run=True).candidates if item.text == rule]
    assert [each.text for each in item.excerpt] == [rule + end.strip()]
