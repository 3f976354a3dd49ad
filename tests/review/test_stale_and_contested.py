"""What the queue offers for memory that the project has outgrown, or that two branches disagree on."""

import pytest

from engram import Answer
from engram.approval.consent import read_consent
from engram.approval.flow import seek_approval
from engram.approval.plan import Revisions
from engram.memory.review import ReviewQueue
from engram.recall.view import Stores

TAX = "Round amounts in src/billing/tax.py before summing them."
PNPM = "Always install packages with pnpm, never with npm."
SQUASH = "Always squash before merging."


def accept(_):
    return Answer("accept")


def stale(project, identifier):
    return project.api.explain(identifier).staleness_signal


@pytest.fixture
def rule(project):
    project.write("src/billing/tax.py", "RATE = 20\n")
    project.write("src/main.py", "import billing\n")
    project.commit()
    line = f"{TAX} | APPLIES_TO: src/billing/** | GUARD_PATH: src/billing/*.py"
    return project.api.save("rule", line, force=True).written[0]


@pytest.mark.parametrize("committed", [True, False])
def test_a_rename_is_followed_in_anchors_globs_guards_and_text(project, engram, rule, committed):
    project.git("mv", "src/billing", "src/money")
    project.commit()
    project.git("mv", "src/money", "src/payments")
    if committed:
        project.commit()

    assert "src/billing is now src/payments" in engram("review", "A\n").output

    assert "billing" not in project.api.content(rule).replace(rule, "") and stale(project, rule) is None
    fields = project.api.show(rule).fields
    assert (fields["anchors"], fields["guard_paths"]) == (["src/payments/tax.py"], ["src/payments/*.py"])
    assert project.api.review().candidates == []


def test_a_repair_is_not_signed_unseen(project, rule):
    project.git("mv", "src/billing", "src/payments")
    project.commit()

    assert project.api.review(force=True).deferred == [rule] and stale(project, rule)
    assert project.api.review(force=True, expect=project.api.review().digest).written == [rule]


def test_what_has_no_new_name_waits_for_a_choice(project, engram, rule):
    project.git("rm", "-qr", "src/billing")
    project.commit()
    head = project.git("rev-parse", "HEAD")

    for line in ("review", "review --force"):
        assert "needs a person's choice" in engram(line, "A\n").output
    assert project.git("rev-parse", "HEAD") == head
    engram("review", "1 archive\nA\n")
    assert project.api.explain(rule).lifecycle == "archived"


def test_confirm_drops_what_is_gone_without_making_a_standing_rule(project, rule):
    project.git("rm", "-qr", "src/billing")
    project.commit()
    [item] = project.api.confirm(rule, force=True).candidates

    assert "drops the anchor src/billing/tax.py and the glob src/billing/**" in item.warnings[0]
    assert stale(project, rule) is None and item.details["load"] == "matched" and "applies_to" not in item.details


@pytest.fixture
def taken(project):
    """The id of a rule that was taken from CLAUDE.md."""
    project.write("CLAUDE.md", f"- {PNPM}\n- {SQUASH}\n")
    project.commit()
    return project.api.take_control(force=True).written[0]


@pytest.mark.parametrize(
    ("word", "text", "lifecycle"),
    [("update", PNPM.replace("pnpm", "bun"), "active"), ("keep", PNPM, "active"), ("archive", PNPM, "archived")],
)
def test_a_changed_passage_is_updated_kept_or_archived(project, engram, taken, word, text, lifecycle):
    project.write("CLAUDE.md", f"- {PNPM.replace('pnpm', 'bun')}\n- {SQUASH}\n")
    engram("review", f"1 {word}\nA\n")

    hit = project.api.explain(taken)
    assert (hit.text, hit.lifecycle, hit.staleness_signal) == (text, lifecycle, None)
    assert project.api.review().candidates == [] and project.api.verify().ok


def test_a_deleted_passage_is_not_updated_from_its_neighbour(project, taken):
    project.write("CLAUDE.md", f"- {SQUASH}\n")
    [item] = project.api.review().candidates
    assert [choice.word for choice in item.choices] == ["keep", "archive", "later"] and not item.writes


def test_two_branches_that_replace_one_memory_are_settled_by_a_person(project, engram, colleague):
    skew = "The clock skew allowance is {} seconds."
    project.api.save("knowledge", skew.format(60), force=True)
    project.git("branch", "other")
    project.api.save("knowledge", skew.format(30), ask=accept)
    project.git("switch", "-q", "other")
    project.api.save("knowledge", skew.format(45), ask=accept)
    project.git("merge", "-q", "--no-edit", "-X", "ours", "main")

    engram("review", "A\n")
    assert all(hit.conflict_signal for hit in project.api.search("skew").hits)
    [item] = project.api.review().candidates
    engram("review", "1 second\nA\n")

    [hit] = project.api.search("skew").hits
    assert (hit.text, hit.conflict_signal) == (item.nearest[1].text, None) and project.api.verify().ok


def test_the_reason_for_resolving_travels_with_the_store(project, colleague):
    project.git("branch", "other")
    project.api.save("knowledge", "The pool holds 10 connections. | KEY: pool", force=True)
    project.git("switch", "-q", "other")
    project.api.save("knowledge", "A proxy sizes the pool. | KEY: pool", force=True)
    project.git("merge", "-q", "--no-edit", "main")
    [conflict] = project.api.conflicts()
    project.api.resolve(conflict.id, "Measured in production", force=True)

    clone = colleague.clone(project, project.path.parent / "clone")
    assert "Measured in production" in clone.run("show", conflict.challenger.id).stdout


def test_requests_join_the_queue_and_never_change_one_memory_twice(project, remember, queue):
    remember({"id": "one", "text": PNPM}, {"id": "two", "text": SQUASH})
    remember({"id": "three", "text": "Logs are kept for 30 days."})
    queue("Logs are kept for 60 days.")
    review = ReviewQueue(Stores(project.path).view())
    for name in ("one", "two", "three"):
        review.add_memory(f"memory:{name}")
    rewrites = {key: lambda text: text.replace("pnpm", "bun").replace("30 days", "90 days") for key in review.memories}
    del rewrites["memory:two"]

    plan = review.plan(Revisions(choices={3: "archive"}), rewrites)
    assert [(item.n, item.writes) for item in plan.candidates] == [(1, True), (2, True), (3, True), (4, False)]
    assert plan.candidates[3].blocked.startswith("number 1 changes the same memory")


@pytest.mark.parametrize(("word", "lifecycle"), [("confirm", "active"), ("archive", "archived")])
def test_what_is_stale_with_nothing_to_repair_is_counted_and_offered_on_request(project, engram, word, lifecycle):
    project.write("rates.py", "RATE = 20\n")
    base = project.api.save("rule", PNPM, force=True).written[0]
    saved = [
        project.api.save("rule", SQUASH, fields={"review_after": "2020-01-01"}, force=True),
        project.api.save("knowledge", "The spring offer is on.", fields={"valid_until": "2020-01-01"}, force=True),
        project.api.save("knowledge", "Tax is a fifth.", fields={"source_files": ["rates.py"]}, force=True),
        project.api.save("rule", f"Commit the lock file. | DEPENDS_ON: {base}", force=True),
    ]
    project.write("rates.py", "RATE = 21\n")
    project.api.archive(base, force=True)

    assert project.api.review().candidates == []
    assert "4 memories are stale" in engram("review").output

    def build(view, revisions):
        return ReviewQueue(view, every_stale=True).plan(revisions._replace(choices=choices))

    choices = {}
    plan = seek_approval(Stores(project.path), build, read_consent({"ask": accept}))
    assert len(plan.candidates) == 4 and not plan.written
    choices = dict.fromkeys(range(1, 5), word)
    seek_approval(Stores(project.path), build, read_consent({"ask": accept}))
    assert {project.api.explain(plan.written[0]).lifecycle for plan in saved} == {lifecycle}
    assert project.api.stale() == [] == project.api.review().notices


def test_a_guard_follows_the_folder_of_a_moved_anchor(project, rule):
    line = "Never touch src/billing/tax.py on a Friday. | GUARD_PATH: src/billing/** | UNRELATED: all"
    [guarded] = project.api.save("rule", line, force=True).written
    project.git("mv", "src/billing", "src/payments")

    project.api.review(ask=accept)
    assert project.api.show(guarded).fields["guard_paths"] == ["src/payments/**"]
