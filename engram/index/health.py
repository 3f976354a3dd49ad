"""The problems of a store that every read warns of, beside the memory files that it withholds."""

from engram.formats.layout import POLICY_PATH
from engram.git.tree import UNSETTLED
from engram.index.database import Index
from engram.index.queries import listing_digest
from engram.trust import inspection
from engram.trust.problems import Problem

_NAMED_RECEIPTS = 3


def standing_problems(index: Index) -> list[Problem]:
    """Lists damaged receipts and what is wrong with the policy, by path in the store. It reads one small file."""
    # The first condition lets SQLite use its small index of unusual receipts.
    select = "SELECT * FROM receipts WHERE kind != 'memory' AND kind = 'invalid' LIMIT ?"
    records = map(inspection.ReceiptRecord._make, index.db.execute(select, (_NAMED_RECEIPTS,)))
    damaged = sorted(inspection.damaged(record) for record in records)
    return [*damaged, *inspection.policy_problems(index.authority, index.file_hash(POLICY_PATH))]


def has_a_changed_folder(index: Index) -> bool:
    """Looks at every folder, including the shards of a large store that a read passes over."""
    for folder, recorded, listed in index.db.execute("SELECT path, stamp, digest FROM folders").fetchall():
        stamp = index.tree.stamp(folder)
        if (stamp != recorded or stamp == UNSETTLED) and listing_digest(index.tree.entries(folder)) != listed:
            return True
    return False
