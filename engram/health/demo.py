"""Three scenarios about who owns a fact, who may change it and who may read it."""

from __future__ import annotations

import json

from engram.health.stage import Stage


def personal_assistant(stage: Stage) -> None:
    stage.quietly("engram", "init")
    stage.note("Your assistant learns a preference. It can only propose it.")
    candidate = _propose(stage, "flight-seat", "Prefers an aisle seat on flights.")
    stage.check("A candidate is not served.", not _found(stage, "seat", "assistant"))

    stage.note("You approve it. It is private, so it goes to your personal store.")
    stage.run("engram", "promote", candidate, "--apply")
    stage.run("engram", "search", "which seat should I book?", "--actor", "assistant")
    stage.check("The assistant finds it.", _found(stage, "seat", "assistant") == ["Prefers an aisle seat on flights."])

    stage.note("You change your mind. A new answer to the same key supersedes the old one.")
    stage.run("engram", "promote", _propose(stage, "flight-seat", "Prefers a window seat on flights."), "--apply")
    served = _found(stage, "seat", "assistant")
    stage.check("Only the new answer is served.", served == ["Prefers a window seat on flights."])
    states = sorted(memory["lifecycle"] for memory in stage.ask("list", "--archived")["memories"])
    stage.check("The old one is kept, as superseded.", states == ["active", "superseded"])

    stage.note("A passing errand is not memory.")
    stage.run("engram", "propose", "errand", "TODO: call the hotel tomorrow", "--apply", status=2)
    stage.check("It left nothing in the inbox.", stage.ask("status")["waiting"] == 0)

    stage.note("None of this concerns your colleagues.")
    stage.run("engram", "search", "seat", "--actor", "team_member")
    stage.check("A team member finds nothing.", not _found(stage, "seat", "team_member"))
    stage.check("The project's files and git objects hold none of it.", not stage.repository_holds("seat on flights"))


def multi_agent_team(stage: Stage) -> None:
    rule, claim = "Deploy to production on Tuesdays only.", "Deploy to production on any weekday."
    stage.quietly("engram", "init")
    stage.note("The dispatcher proposes a rule to governance, the source with the highest priority.")
    candidate = _propose(stage, "deploy-day", rule, "--source", "governance", "--actor", "dispatcher")

    stage.note("It cannot approve its own proposal. A reviewer can.")
    stage.run("engram", "promote", candidate, "--reviewer", "dispatcher", "--apply", status=2)
    stage.check("Self-approval wrote nothing.", not _found(stage, "deploy", "team_member"))
    stage.run("engram", "promote", candidate, "--reviewer", "reviewer", "--apply")

    stage.note("A coding agent believes otherwise. It may not write to governance, so it tries its own source.")
    stage.run("engram", "propose", "deploy-day", claim, "--source", "governance", "--actor", "agent", status=2)
    candidate = _propose(stage, "deploy-day", claim, "--source", "project-memory", "--actor", "agent")
    stage.run("engram", "promote", candidate, "--reviewer", "reviewer", "--apply")
    stage.check("The lower priority changed nothing.", _found(stage, "deploy", "team_member") == [rule])

    stage.note("The disagreement is not lost: it stays open, with both sides, until a person closes it.")
    conflict = stage.pick(r"conflict-[\da-f]+", stage.run("engram", "conflicts"))
    sides = [(c["existing"]["text"], c["challenger"]["text"]) for c in stage.ask("conflicts")["conflicts"]]
    stage.check("There is one conflict, between the rule and the claim.", sides == [(rule, claim)])
    stage.run("engram", "resolve", conflict, "--reason", "On-call cover is on Tuesdays")
    stage.check("It is closed.", not stage.ask("conflicts")["conflicts"])

    stage.note("The audit tells the whole story.")
    stage.run("engram", "audit")
    counts = stage.ask("audit")["counts"]
    told = [counts[event] for event in ("proposed", "promoted", "conflict")]
    stage.check("It counts two proposals, one promotion and one conflict.", told == [2, 1, 1])


def public_private(stage: Stage) -> None:
    public = "The onboarding guide is at docs/start.md."
    team = "Onboarding accounts are created in the internal billing console."
    private = "Prefers to hold onboarding calls before lunch."
    stage.quietly("engram", "init")
    stage.note("Three facts about onboarding: one public, one for the team, one private.")
    for key, text, scope, actor in (
        ("guide", public, "public", "researcher"),
        ("accounts", team, "team", "agent"),
        ("calls", private, "private", "assistant"),
    ):
        stage.run("engram", "promote", _propose(stage, key, text, "--scope", scope, "--actor", actor), "--apply")

    stage.note("The same question gets each reader a different answer.")
    stage.run("engram", "search", "onboarding", "--actor", "public_reader")
    for actor, claim, expected in (
        ("public_reader", "The public sees only the guide.", {public}),
        ("team_member", "The team sees its own fact too, but not the private one.", {public, team}),
        ("assistant", "The assistant sees the private one, but not the team's.", {public, private}),
        ("stranger", "An actor that the policy does not know sees nothing.", set()),
    ):
        stage.check(claim, set(_found(stage, "onboarding", actor)) == expected)

    stage.note("To a reader without the right, a private id looks like one that does not exist.")
    identifier = next(memory["id"] for memory in stage.ask("list")["memories"] if memory["text"] == private)
    refusal = stage.run("engram", "show", identifier, "--actor", "team_member", status=2)
    stage.check("The refusal admits nothing.", "There is no memory" in refusal)
    stage.check("The project's files and git objects hold none of it.", not stage.repository_holds("before lunch"))

    stage.note("Before publishing: scan the history, and export only what is public.")
    stage.run("engram", "scan", "--history")
    stage.run("engram", "export", "--visibility", "public")
    exported = [json.loads(line) for line in stage.quietly("engram", "export", "--visibility", "public").splitlines()]
    stage.check("The export holds the guide alone.", [memory["text"] for memory in exported] == [public])


def _propose(stage: Stage, key: str, text: str, *options: str) -> str:
    return stage.pick(r"cand-[\da-f]+", stage.run("engram", "propose", key, text, *options, "--apply"))


def _found(stage: Stage, query: str, actor: str) -> list[str]:
    return [hit["text"] for hit in stage.ask("search", query, "--actor", actor)["hits"]]
