"""The main job, from a session note to signed memory."""

from __future__ import annotations

from engram.health.stage import APPROVER, Stage

# Made up, and joined here so that no scanner takes this file for a leak.
_TOKEN = "ghp_" + "x7Kq2LmV9dRt4WzB8nYc3HsF6jPa1UeG5oDi"
_NOTE = f"""\
# Session: checkout fails on staging

Morning! Picked this up after standup. Why does it only fail on staging?

    $ pytest tests/checkout -q
    FAILED tests/checkout/test_totals.py::test_discount - UndefinedColumn: orders.discount

Turned out that someone had changed the table by hand last week.
I pulled the CI logs with GITHUB_TOKEN={_TOKEN} just now.

Always run migrations with `alembic upgrade head`, never by editing the database by hand.
Prices are stored as integer cents in the `orders` table.

To reset the staging database:
1. Stop the workers with `make workers-stop`.
2. Run `make db-reset ENV=staging`.
3. Start the workers with `make workers-start`.

TODO: reply to the ticket tomorrow. Thanks, that's all for today!
"""


def flow(stage: Stage) -> None:
    stage.note("Make a store in the repository, signed with a throwaway key.")
    stage.run("engram", "init")

    stage.note("A note from a working session: three things worth keeping, some chatter, and a pasted token.")
    stage.write("session.md", _NOTE, shown=True)

    stage.note("Observe it. The note becomes evidence, without the token.")
    wrapper = stage.pick(r"--file (\S+\.md)", stage.run("engram", "observe", "--file", "session.md"))
    stage.check("Nothing is memory before a person approves it.", not stage.ask("list")["memories"])

    stage.note("Read the preview, and approve it all by answering A.")
    stage.run("engram", "save-session", "--file", wrapper, answer="A")
    memories = stage.ask("list")["memories"]
    kinds = sorted(memory["type"] for memory in memories)
    stage.check("A fact, a rule and a procedure were kept, and no chatter.", kinds == ["knowledge", "rule", "skill"])
    stage.check("Each cites its evidence.", all(memory["evidence"] for memory in memories))
    (stage.project / "session.md").unlink()
    stage.check("The token is in no file of the store, and in no git object.", not stage.repository_holds(_TOKEN))

    stage.note("Ask in plain words, as an agent would.")
    question = "how do we run migrations?"
    stage.run("engram", "search", question)
    hits = stage.ask("search", question)["hits"]
    stage.check("The rule about migrations comes first.", hits and "alembic upgrade head" in hits[0]["text"])

    stage.note("Check every file against the signed receipts.")
    stage.run("engram", "verify")

    stage.note("Each approval is a signed commit too, which git checks without Engram.")
    log = stage.run("git", "log", "--show-signature")
    good = log.count(f'Good "git" signature for {APPROVER}')
    stage.check(f"Both commits carry a good signature by {APPROVER}.", good == 2)
