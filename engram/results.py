"""The types of what `Engram` returns, and their named values. The package exports them all.

Each is defined beside the code that makes it. A named value is a `StrEnum`, and equals its text in the JSON.
"""

from engram.admin.autosave import AutosaveSettings, Harvest
from engram.admin.keys import Key, Keys
from engram.admin.policy import ShownPolicy, ValidPolicy
from engram.admin.restore import Restored
from engram.admin.roots import Pick, Root
from engram.admin.upstream_age import CopyAge
from engram.admin.upstreams import CopyState, Difference, DifferenceKind, UpdatedCopy, UpdatedUpstreams
from engram.approval.consent import Via
from engram.approval.pending import Fate, Pending
from engram.approval.plan import (
    Action,
    Change,
    Choice,
    Hint,
    Item,
    Nearby,
    Outcome,
    Plan,
    PolicyChange,
    Proposal,
    Rewrite,
)
from engram.approval.signing import Initialised
from engram.formats.candidate import Candidate, HintKind, PassedLine, Proof, Quote, Speaker, Verdict
from engram.formats.memory import Lifecycle, MemoryType, Scope
from engram.formats.trace import Trace
from engram.gates.reply import Answer, AnswerKind
from engram.git.location import Store
from engram.health.audit import Audit, Event
from engram.health.demo import Demo, Step
from engram.health.doctor import Check, Diagnosis
from engram.health.evidence import Line, Support
from engram.health.export import Export, ExportedFile, FileChange
from engram.health.scan import Exposure, Identity, Scan
from engram.health.status import Health, Status, Todo, TodoKind
from engram.hosts.files import LinkChange
from engram.hosts.link import Linked
from engram.language.classify import TextClass
from engram.memory.observe import Observed, Redaction
from engram.memory.propose import Classified, Promotion, Proposed
from engram.memory.review import Dropped
from engram.recall.browsing import Edge, Graph, Listing, Node, Rebuilt
from engram.recall.conflicts import Conflict, ConflictKind, Side
from engram.recall.explain import Hit
from engram.recall.guarding import GuardedRule, InForce
from engram.recall.history import Approval, LoggedChange, Signing
from engram.recall.load import Loaded, Moment
from engram.recall.rights import OpenSource, Rights, ShownSource
from engram.recall.search import Found
from engram.teams.ci import Hook, Workflow
from engram.teams.merge_check import (
    ChangeKind,
    Evidence,
    GuardedLine,
    MergeCheck,
    MergedChange,
    MergedPolicy,
    Shared,
    Unendorsed,
    UpstreamChange,
)
from engram.teams.sync import Synced
from engram.trust.problems import FileStatus, Problem, Remedy, Verification
from engram.trust.succession import KeyChange
from engram.web.page import Report

__all__ = [
    "Action",
    "Answer",
    "AnswerKind",
    "Approval",
    "Audit",
    "AutosaveSettings",
    "Candidate",
    "Change",
    "ChangeKind",
    "Check",
    "Choice",
    "Classified",
    "Conflict",
    "ConflictKind",
    "CopyAge",
    "CopyState",
    "Demo",
    "Diagnosis",
    "Difference",
    "DifferenceKind",
    "Dropped",
    "Edge",
    "Event",
    "Evidence",
    "Export",
    "ExportedFile",
    "Exposure",
    "Fate",
    "FileChange",
    "FileStatus",
    "Found",
    "Graph",
    "GuardedLine",
    "GuardedRule",
    "Harvest",
    "Health",
    "Hint",
    "HintKind",
    "Hit",
    "Hook",
    "Identity",
    "InForce",
    "Initialised",
    "Item",
    "Key",
    "KeyChange",
    "Keys",
    "Lifecycle",
    "Line",
    "LinkChange",
    "Linked",
    "Listing",
    "Loaded",
    "LoggedChange",
    "MemoryType",
    "MergeCheck",
    "MergedChange",
    "MergedPolicy",
    "Moment",
    "Nearby",
    "Node",
    "Observed",
    "OpenSource",
    "Outcome",
    "PassedLine",
    "Pending",
    "Pick",
    "Plan",
    "PolicyChange",
    "Problem",
    "Promotion",
    "Proof",
    "Proposal",
    "Proposed",
    "Quote",
    "Rebuilt",
    "Redaction",
    "Remedy",
    "Report",
    "Restored",
    "Rewrite",
    "Rights",
    "Root",
    "Scan",
    "Scope",
    "Shared",
    "ShownPolicy",
    "ShownSource",
    "Side",
    "Signing",
    "Speaker",
    "Status",
    "Step",
    "Store",
    "Support",
    "Synced",
    "TextClass",
    "Todo",
    "TodoKind",
    "Trace",
    "Unendorsed",
    "UpdatedCopy",
    "UpdatedUpstreams",
    "UpstreamChange",
    "ValidPolicy",
    "Verdict",
    "Verification",
    "Via",
    "Workflow",
]
