"""The command `engram scan`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from engram.cli.output import bold, command, connect, dim, finish
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.health.scan import Exposure, Identity, Scan


_SCAN_REMEDIES = {
    "secret": "revoke it first: whoever has a clone has the secret. Then `engram forget ID`",
    "email": "allow the address, or `engram forget ID` to remove the memory with its evidence",
    "home-path": "`engram forget ID`, then save the memory again with a relative path",
    "unscanned": "look at the file yourself; for a shallow clone, `git fetch --unshallow`",
}


@command("engram scan --allow '*@example.com'")
@click.option(
    "--history/--no-history",
    default=True,
    help="Every reachable commit too, with its message and its authors. [default: history]",
)
@click.option("--allow", multiple=True, metavar="ADDRESS", help="An address, or a glob, that may be public.")
@click.option("--strict", is_flag=True, help="Fail also for an approver or author who is not allowed.")
def scan(**options: Any) -> int:
    """Find secrets and personal data before going public.

    Addresses that may be public can be listed, one to a line, in the store's policies/scan-allow.txt.
    """
    result = connect().scan(**options)
    lines = [*map(_describe_exposure, result.findings), ""] if result.findings else []
    if result.identities:
        lines += [bold("Identities that would be public"), *map(_describe_identity, result.identities), ""]
    return finish(result, *lines, *_scan_ending(result), status=int(not result.ok))


def _describe_exposure(found: Exposure) -> str:
    place = found.path or "message"
    if found.line:
        place += f":{found.line}"
    commit = f" in commit {found.commit[:10]}" if found.commit else ""
    detail = found.email or (found.rule if found.rule != found.kind else "")
    kind = click.style(found.kind.ljust(10), fg="red" if found.kind == "secret" else "yellow")
    return f"{kind} {one_line(place)}{commit}  {one_line(detail)}".rstrip()


def _describe_identity(identity: Identity) -> str:
    who = f"{', '.join(identity.names)} <{identity.email}>" if identity.names else identity.email
    standing = "allowed" if identity.allowed else "not on the allow-list"
    return f"  {one_line(who)}  {dim(' · '.join([*identity.roles, standing]))}"


def _scan_ending(result: Scan) -> list[str]:
    read = count(result.files, "file") + ("" if result.commits is None else f" and {count(result.commits, 'commit')}")
    found = count(len(result.findings), "finding") if result.findings else "No secret, address or home path"
    lines = [f"{found} in {read}."]
    kinds = dict.fromkeys(finding.kind for finding in result.findings)
    lines += [dim(f"  {kind}: {_SCAN_REMEDIES[kind]}") for kind in kinds]
    if result.findings:
        lines.append(dim("  What was ever committed stays in history, until that is rewritten."))
    if "email" in kinds or not all(identity.allowed for identity in result.identities):
        lines.append(f"To allow an address: --allow ADDRESS, or a line in {one_line(result.allow_list)}")
    if result.team_memories:
        lines.append(
            f"A public repository would show {count(result.team_memories, 'team memory', 'team memories')} too. "
            "To publish only public memory: engram export --visibility public"
        )
    return lines
