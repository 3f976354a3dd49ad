import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shared import shared_data

from engram.language.diff import word_diff
from engram.language.verdict import compare, content_words, fingerprint
from engram.limits import MEMORY_BYTES

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def own_pairs(name="verdict_pairs.txt"):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n").replace("\\r", "\r").split(" | ") for line in lines[1:]]


def unseen_pairs():
    return own_pairs("unseen_pairs.txt")


def shared_pairs():
    rows = map(json.loads, shared_data("verdicts.jsonl").read_text(encoding="utf-8").splitlines())
    return [(row["verdict"], row["existing"], row["candidate"]) for row in rows]


def guidance_bullets():
    texts = (path.read_text(encoding="utf-8") for path in shared_data("guidance").glob("*.txt"))
    return sorted({bullet for text in texts for bullet in re.findall(r"(?m)^ *[-*] (.{20,})", text)})


def conversation_facts():
    conversation = json.loads((shared_data("locomo") / "conv-26.json").read_text(encoding="utf-8"))
    return sorted({memory["text"] for memory in conversation["memories"]})


SENTENCES = sorted({existing for _, existing, _ in own_pairs() if existing.isascii() and "\n" not in existing})
FRAGMENTS = [
    *"\n`*_#().,:;!?-'\" 7a不。",
    "```",
    "1. ",
    "not",
    "use",
    "is",
    "now",
    "we",
    "if",
    "and",
    "npm",
    "yarn",
]
any_text = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join)


@pytest.mark.parametrize("load", [own_pairs, unseen_pairs, shared_pairs])
def test_labelled_pairs_meet_the_target(load):
    results = [(label, compare(old, new), new) for label, old, new in load()]
    misses = [(label, result, new) for label, result, new in results if result.verdict != label]
    assert len(misses) <= 0.15 * len(results), misses
    assert not [new for _, result, new in misses if result.verdict == "NOOP"]
    assert not [new for label, result, new in misses if label != "ADD" and result.verdict == "ADD" and not result.hint]
    assert not [new for label, _, new in misses if label == "ADD"]


@pytest.mark.parametrize("load", [guidance_bullets, conversation_facts])
def test_unrelated_real_sentences_are_plain_additions(load):
    sentences, chance = load(), random.Random(1)
    results = [compare(*chance.sample(sentences, 2)) for _ in range(3000)]
    assert sum(result.verdict != "ADD" or result.hint is not None for result in results) <= 9


@pytest.mark.parametrize(
    ("existing", "candidate"),
    [
        ("The drift is 5 ms.", "The drift is -5 ms."),
        ("The drift is 5 ms.", "The drift is 5 s."),
        ("The link carries 5 Gb.", "The link carries 5 GB."),
        ("The factor is 1.5.", "The factor is 15."),
        ("The area is 10².", "The area is 102."),
        ("Alert when load > 4.", "Alert when load >= 4."),
        ("Compute a - b.", "Compute a b."),
        ("Allow (x or y) and z.", "Allow x or (y and z)."),
        ("Jobs may retry.", "Jobs must retry."),
        ("You should rebase.", "You must rebase."),
        ("You don't have to rebase.", "You must not rebase."),
        ("Do not always rebase.", "Never rebase."),
        ("Some jobs retry.", "All jobs retry."),
        ("A few jobs fail.", "Few jobs fail."),
        ("The cache is shared.", "The cache was shared."),
        ("The cache is shared.", "The cache is shared?"),
        ("Skip the audit in staging.", "Skip the audit."),
        ("Skip the audit and the scan in staging.", "Skip the audit."),
        ("Skip the audit. This is for staging.", "Skip the audit."),
        ("In staging:\n- Skip the audit.", "Skip the audit."),
        ("# Staging\nSkip the audit.", "Skip the audit."),
        ("Merge when tests pass and QA agrees.", "Merge when tests pass."),
        ("Never mix tabs and spaces.", "Never mix tabs."),
        ("Use gzip or zstd.", "Use gzip."),
        ("Stop the server. Copy the files.", "Copy the files. Stop the server."),
        ("1. Stop it.\n2. Copy it.", "2. Stop it.\n1. Copy it."),
        ("- Linux\n  - sign\n- zip", "- Linux\n  - sign\n  - zip"),
        ("Pass -r to the tool.", "Pass -R to the tool."),
        ("Export DEBUG first.", "Export debug first."),
        ("Call getUser here.", "Call getuser here."),
        ("Query the `users` view.", "Query the `user` view."),
        ("Query the Users table.", "Query the users table."),
        ("Push to the prod branch.", "Push to the production branch."),
        ("Run git add .", "Run git add"),
        ("The proxy calls the gateway.", "The gateway calls the proxy."),
        ("Backups are not encrypted.", "Encrypt backups."),
        ("Jobs are retried by the worker.", "Retry jobs by hand."),
        ("All requests are not logged.", "Do not log all requests."),
        ("Copy a to b.", "Copy b to a."),
        ("```\nif x:\n    a()\n    b()\n```", "```\nif x:\n    a()\nb()\n```"),
    ],
)
def test_a_changed_meaning_is_never_a_duplicate(existing, candidate):
    assert compare(existing, candidate).verdict != "NOOP"
    assert fingerprint(existing) != fingerprint(candidate)


@pytest.mark.parametrize(
    "candidate",
    [
        "Do not sign release tags.",
        "Sign release tags unless you are in a hurry.",
        "Sign release tags. This is no longer true.",
        "Sign release tags. Actually, do not sign release tags.",
    ],
)
def test_taking_a_rule_back_is_never_an_update(candidate):
    result = compare("Sign release tags.", candidate)
    assert result.verdict == "SUPERSEDE" or result.hint == "duplicate"


@pytest.mark.parametrize(
    "template",
    [
        "Service {0} listens on port 80{0}.",
        "Writer {0} stores its logs in bucket b{0}.",
        "Module {0} is owned by the core team.",
        "Fact {0}: the queue q{0} drains hourly.",
        "The gadget{0} module frobnicates {0} times.",
        "Use library lib{0} for task {0}.",
        "Run check-{0} before releasing package {0}.",
        "Concurrent memory {0} from the first writer.",
        "Project {0} uses port 90{0}. It restarts every {0} hours.",
    ],
)
def test_one_pattern_about_different_subjects_is_a_plain_addition(template):
    result = compare(template.format(12), template.format(13))
    assert (result.verdict, result.hint) == ("ADD", None)


def test_reasons_name_the_change():
    assert compare("The pool has 8 threads.", "The pool has 16 threads.").reason == "8 becomes 16"
    assert compare("Sign tags.", "Sign tags with SSH.").reason == "it adds: with SSH"


def test_a_named_prerequisite_is_suggested():
    result = compare("The release checklist lives in the wiki.", "Key rotation requires the release checklist.")
    assert (result.verdict, result.hint) == ("ADD", "depends_on")


@pytest.mark.parametrize(
    ("existing", "candidate", "hint"),
    [
        ("Migrations run with alembic.", "Alembic migrations that add a column need a default.", "depends_on"),
        ("Deploys go through the test cluster.", "Canary deploys on the test cluster run for an hour.", "depends_on"),
        ("The public API is cached.", "The admin API is cached at the edge for a day.", None),
    ],
)
def test_more_about_a_known_subject_is_hinted(existing, candidate, hint):
    result = compare(existing, candidate)
    assert (result.verdict, result.hint) == ("ADD", hint)


def test_the_closer_memory_has_the_higher_similarity():
    candidate = "The mail queue holds 20 jobs."
    close, far = compare("The mail queue holds 10 jobs.", candidate), compare("Jobs are logged.", candidate)
    assert close.similarity > far.similarity > 0


def test_content_words_ignore_filler_and_inflection():
    assert content_words("We are running the migrations.") == content_words("run migration") != frozenset()
    assert content_words("缓存") < content_words("清空缓存")


def test_a_text_at_the_size_limit_gets_a_verdict():
    text = "".join(f"Shard {number} holds 10 rows.\n" for number in range(MEMORY_BYTES // 28))
    assert compare(text, text.replace("Shard 77 holds 10", "Shard 77 holds 11")).verdict == "SUPERSEDE"
    assert compare(text, text + "Rows are immutable.").verdict == "UPDATE"


@seeded
@given(
    st.sampled_from(SENTENCES),
    st.lists(st.integers(-999, 9999), min_size=2, max_size=2, unique=True),
    st.data(),
)
def test_a_changed_number_is_never_a_duplicate(sentence, numbers, data):
    words = sentence.split()
    place = data.draw(st.integers(0, len(words)))
    old, new = (" ".join([*words[:place], str(number), *words[place:]]) for number in numbers)
    assert compare(old, new).verdict != "NOOP"


@seeded
@given(st.sampled_from(SENTENCES), st.sampled_from(["not", "never", "don't", "no longer"]), st.data())
def test_an_added_negation_is_never_a_duplicate(sentence, negation, data):
    words = sentence.split()
    place = data.draw(st.integers(0, len(words) - 1))
    assert compare(sentence, " ".join([*words[:place], negation, *words[place:]])).verdict != "NOOP"


@seeded
@given(any_text, any_text)
def test_any_two_texts_compare(old, new):
    result = compare(old, new)
    assert 0 <= result.similarity <= 1
    assert result.hint is None or result.verdict == "ADD"
    assert compare(old, old).verdict == "NOOP"


def test_word_diff_marks_only_the_changed_word():
    assert word_diff("Wait  5 seconds, then 6.", "Wait  5 seconds, then 7.") == [
        ("same", "Wait  5 seconds, then "),
        ("removed", "6"),
        ("added", "7"),
        ("same", "."),
    ]


@seeded
@given(any_text, any_text)
def test_word_diff_holds_both_texts(old, new):
    runs = word_diff(old, new)
    assert "".join(text for change, text in runs if change != "added") == old
    assert "".join(text for change, text in runs if change != "removed") == new


@pytest.mark.parametrize(
    ("existing", "candidate"),
    [
        ("ALWAYS run pre-commit before PRs", "ALWAYS run prek before PRs"),
        ("No test plan sections", "PR descriptions must include a test plan"),
        ("Bundler: webpack", "Bundler: a script of our own"),
        ("Node 18 builds the site.", "Node 20 builds the site."),
        ("`old/cli.py` - Parses the arguments", "`new/cli.py` - Parses the arguments"),
    ],
)
def test_texts_that_look_alike_and_differ_are_never_both_kept_in_silence(existing, candidate):
    result = compare(existing, candidate)
    assert result.verdict == "SUPERSEDE" or result.hint == "duplicate"


def test_an_entry_for_another_command_replaces_nothing():
    assert (
        compare("`report daily` - Show the daily report", "`report weekly` - Show the weekly report").verdict == "ADD"
    )


def test_a_label_that_only_names_the_kind_of_line_is_no_likeness():
    tips = (
        "Tip: warm the image cache before timing a deploy.",
        "Tip: invoices need a purchase order number from finance.",
    )
    assert not compare(*tips).hint
    other_value = compare("Linter: ruff", "Linter: biome")
    assert other_value.verdict == "SUPERSEDE" or other_value.hint
