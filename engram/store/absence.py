"""Noticing that a repository has a store which is not on the disk."""

import os

from engram.store.location import STORE_FOLDER, Store, store_at, upwards

_SPARSE_PATTERNS = os.path.join("info", "sparse-checkout")


def explain_absence(folder: str) -> str | None:
    """Says why `find_workspace` found no store here although the repository has one, and which command brings it.

    It starts git only in a sparse checkout, so that a folder with no memory costs a hook next to nothing.
    """
    around = store_at(os.path.realpath(folder))
    if around.git_dir and os.path.exists(os.path.join(around.git_dir, _SPARSE_PATTERNS)):
        return left_out_of_checkout(around)
    return None


def left_out_of_checkout(around: Store) -> str | None:
    """Describes a store that HEAD has at or above this folder, for a checkout that lacks it."""
    from engram.store.git import Git

    git = Git.of(around)
    prefixes = []
    for folder in upwards(around.path):
        prefixes.append(around._replace(path=os.path.join(folder, STORE_FOLDER)).prefix)
        prefixes.append(around._replace(path=folder).prefix)
    found = git.existing([f"HEAD:{prefix}traces/receipts" for prefix in prefixes])
    if not found:
        return None
    prefix = found[0].removeprefix("HEAD:").removesuffix("traces/receipts")
    # A store at the top shares its folder with files that are none of its own.
    parts = [prefix.removesuffix("/").removesuffix("/.engram")] if prefix else ["memory", "traces", "policies", "inbox"]
    if git.is_on("core.sparseCheckout"):
        command = git.command("sparse-checkout", "add", *parts)
        return f"This sparse checkout leaves out the project's memory. To bring it in, run `{command}`."
    command = git.command(
        "restore", "--source", "HEAD", "--staged", "--worktree", "--", *([prefix] if prefix else parts)
    )
    return f"The project's memory is in HEAD, but its files are deleted. To restore them, run `{command}`."
