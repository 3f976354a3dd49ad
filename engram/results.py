"""The types of what `Engram` returns, and their named values. The package exports them all.

Each is defined beside the code that makes it. A named value is a `StrEnum`, and equals its text in the JSON.
"""

from engram.admin.autosave import AutosaveSettings
from engram.admin.harvest import Harvest
from engram.admin.policy import ShownPolicy, ValidPolicy
from engram.admin.restore import Restored
from engram.admin.roots import Pick, Root
from engram.admin.summary import Difference, DifferenceKind
from engram.admin.trust_commands import Key, Keys
from engram.admin.update import CopyState, UpdatedCopy, UpdatedUpstreams
from engram.admin.upstream_age import CopyAge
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
from engram.approval.setup import Initialised
from engram.formats.candidate_candidate import Candidate, PassedLine
from engram.formats.frontmatter import Lifecycle, MemoryType, Scope
from engram.formats.quote import Proof, Quote, Speaker
from engram.formats.trace import Trace
from engram.gates.reply import Answer, AnswerKind
from engram.git.location import Store
from engram.health.audit import Audit, Event
from engram.health.checks import Check
from engram.health.doctor import Diagnosis
from engram.health.evidence import Line, Support
from engram.health.export import Export, ExportedFile, FileChange
from engram.health.runner import Demo
from engram.health.scan import Exposure, Identity, Scan
from engram.health.stage import Step
from engram.health.status import Health, Status
from engram.health.todo import Todo, TodoKind
from engram.hosts.files import LinkChange
from engram.hosts.link import Linked
from engram.language.classify import TextClass
from engram.language.verdict_names import HintKind, Verdict
from engram.memory.observe_observe import Observed, Redaction
from engram.memory.propose import Classified, Promotion, Proposed
from engram.recall.browsing import Listing, Rebuilt
from engram.recall.conflicts import Conflict, ConflictKind, Side
from engram.recall.explain import Hit
from engram.recall.graph import Edge, Graph, Node
from engram.recall.guarding import GuardedRule, InForce
from engram.recall.history import Approval, LoggedChange
from engram.recall.load import Loaded, Moment
from engram.recall.provenance import Signing
from engram.recall.rights import OpenSource, Rights, ShownSource
from engram.recall.search import Found
from engram.teams.ci import Hook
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
from engram.teams.workflow import Workflow
from engram.trust.problems import FileStatus, Problem, Remedy, Verification
from engram.trust.rights import KeyChange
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
