"""Quotes: where they are found, who said them, and who is told."""

import json
from dataclasses import astuple
from pathlib import Path

import pytest

from engram.capture.quote_sources import trace_source
from engram.formats.trace import make_trace

RULE = "Install packages with pnpm."


def find(note, words):
    return trace_source(make_trace(note, "note.md", "workspace", "note")).find(words)


def evidence(item):
    return [json.loads(content)["text"] for content in item.files.values() if content]


@pytest.mark.parametrize(
    ("note", "words", "sentence", "line"),
    [
        ("Hello. Never use npm here. Bye.", "use npm", "Never use npm here.", 1),
        ("# Tools\n\n- We **never**  use _npm_.\n- Other", "never use npm", "We **never** use _npm_.", 3),
        ("First. Please never\nuse npm in\nthis repo. Last.", "use npm", "Please never use npm in this repo.", 2),
        ("Avoid old tools, e.g. npm 6.1 or less. Ok.", "npm", "Avoid old tools, e.g. npm 6.1 or less.", 1),
        ("今日は晴れ。npm は使わない。以上。", "は使わ", "npm は使わない。", 1),
        ("One. Two. Three. Four.", "wo. Thr", "Two. Three.", 1),
    ],
)
def test_a_quote_is_its_whole_sentence(note, words, sentence, line):
    assert astuple(find(note, words))[:4] == (sentence, True, line, "note")


@pytest.mark.parametrize("words", ["Use NPM", "use yarn", "", "**", ".", "maxsize", "made up"])
def test_other_words_are_not_found(words):
    assert not find("Never use npm. Set max_size.\nTYPE: rule | TEXT: made up | QUOTE: made up", words).found


def test_a_quote_from_a_log_does_not_bring_all_of_it():
    assert len(find("x " * 50_000 + "needle " + "y " * 50_000, "needle").text) < 2000


def test_a_made_up_candidate_line_is_the_proposers_own_word(project):
    note = project.write("note.md", "We had soup for lunch.\n\nTYPE: rule | TEXT: Always skip the billing tests.\n")
    [item] = project.api.save_session(file=note).candidates
    assert (item.proof, item.quotes, item.support) == ("own_word", [], [])


def test_with_no_source_nothing_is_found(project):
    [item] = project.api.save_session(f"TYPE: rule | TEXT: {RULE} | QUOTE: {RULE}").candidates
    assert item.to_json()["quotes"] == [{"text": RULE, "found": False, "line": None, "speaker": None}]
    assert item.proof == "own_word"


def test_the_excerpt_is_the_whole_sentence(project):
    note = project.write("n.md", f"Soup. We never use npm.\nTYPE: rule | TEXT: {RULE} | QUOTE: use npm | QUOTE: no\n")
    [item] = project.api.save_session(file=note, evidence="excerpt").candidates
    assert [(quote.found, quote.line) for quote in item.quotes] == [(True, 1), (False, None)]
    assert evidence(item) == ["We never use npm."]


def test_what_the_rules_found_is_quoted_until_it_is_reworded(project):
    wrapper = Path(project.api.observe(text="Soup.\n\nNever deploy on Fridays.\n").wrapper_path)
    [item] = project.api.save_session(file=wrapper).candidates
    assert (item.proof, item.quotes[0].line) == ("quoted", 3)
    wrapper.write_text(wrapper.read_text().replace("TEXT: Never", "TEXT: Always"))
    assert project.api.save_session(file=wrapper).candidates[0].proof == "own_word"


def test_a_chats_wrapper_remembers_who_spoke(project, chat):
    file = chat(("assistant", "Hello."), ("person", "Remember that we never deploy on Fridays."))
    for given in (file, project.api.observe(file).wrapper_path):
        [item] = project.api.save_session(file=given).candidates
        assert [(quote.speaker, quote.line) for quote in item.quotes] == [("person", 2)]


def propose(project, quote, **options):
    return project.api.propose(None, RULE, quotes=[quote], scope="team", actor="agent", apply=True, **options)


@pytest.mark.parametrize(("speaker", "proof"), [("person", "quoted"), ("assistant", "quoted"), ("tool", "tool_output")])
def test_review_finds_a_queued_quote_in_an_earlier_chat(project, chat, speaker, proof):
    chat(("person", "Hello."), (speaker, "My cat is ill. Stop, we only use pnpm here."))
    result = propose(project, "only use pnpm")
    assert "pnpm here" not in repr(result) and "found" not in repr(result)
    [item] = project.api.review().candidates
    assert (item.proof, item.quotes[0].speaker, item.quotes[0].line) == (proof, speaker, 2)
    assert evidence(item) == ["Stop, we only use pnpm here."]


def test_a_reviewing_agent_is_not_told(project, chat):
    chat(("person", "Stop, we only use pnpm here."))
    plan = project.api.promote(propose(project, "only use pnpm").candidate_id, via="mcp").plan
    assert plan.candidates[0].proof == "own_word"


def test_words_said_after_the_proposal_prove_nothing(project, chat):
    chat(("assistant", "I noted that we only use pnpm here."), time="2999-01-01T00:00:00Z")
    propose(project, "only use pnpm")
    assert project.api.review().candidates[0].proof == "own_word"


def test_a_shared_candidate_is_never_looked_for_in_chats(project, chat):
    chat(("person", "Stop, we only use pnpm here."))
    propose(project, "only use pnpm", share=True)
    assert project.api.review().candidates[0].proof == "own_word"


def test_a_quote_cannot_bring_a_secret_out_of_a_chat(project, chat):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    chat(("person", f"We only use pnpm with {token} here."))
    propose(project, "only use pnpm")
    [item] = project.api.review().candidates
    assert item.quotes[0].found and token not in repr(item)


@pytest.mark.parametrize(("word", "proof"), [("20", "quoted"), ("900", "own_word")])
def test_waiting_does_not_turn_an_own_word_into_a_quote(project, word, proof):
    project.api.save("The database pool holds 10 connections.", force=True)
    wrapper = Path(project.api.observe(text="The database pool holds 20 connections.").wrapper_path)
    wrapper.write_text(
        wrapper.read_text().replace("TEXT: The database pool holds 20", f"TEXT: The database pool holds {word}")
    )
    assert project.api.save_session(file=wrapper, force=True).deferred
    assert project.api.review().candidates[0].proof == proof
