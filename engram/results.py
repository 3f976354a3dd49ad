"""The types of what `Engram` returns, and their named values. The package exports them all.

A result is a frozen dataclass. A named value is a `StrEnum`, and equals its text in the JSON. Each is imported at its
first use, from a module that does none of the work, so naming a type never loads the feature that makes it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engram.admin.results import AutosaveSettings as AutosaveSettings
    from engram.admin.results import CopyState as CopyState
    from engram.admin.results import Difference as Difference
    from engram.admin.results import DifferenceKind as DifferenceKind
    from engram.admin.results import Harvest as Harvest
    from engram.admin.results import Key as Key
    from engram.admin.results import Keys as Keys
    from engram.admin.results import Pick as Pick
    from engram.admin.results import Restored as Restored
    from engram.admin.results import Root as Root
    from engram.admin.results import ShownPolicy as ShownPolicy
    from engram.admin.results import UpdatedCopy as UpdatedCopy
    from engram.admin.results import UpdatedUpstreams as UpdatedUpstreams
    from engram.admin.results import ValidPolicy as ValidPolicy
    from engram.admin.upstream_age import CopyAge as CopyAge
    from engram.approval.results import Action as Action
    from engram.approval.results import Change as Change
    from engram.approval.results import Choice as Choice
    from engram.approval.results import Fate as Fate
    from engram.approval.results import Hint as Hint
    from engram.approval.results import Initialised as Initialised
    from engram.approval.results import Item as Item
    from engram.approval.results import Mention as Mention
    from engram.approval.results import Nearby as Nearby
    from engram.approval.results import Outcome as Outcome
    from engram.approval.results import Pending as Pending
    from engram.approval.results import Plan as Plan
    from engram.approval.results import PolicyChange as PolicyChange
    from engram.approval.results import Proposal as Proposal
    from engram.approval.results import Rewrite as Rewrite
    from engram.approval.results import Via as Via
    from engram.formats.candidate import Candidate as Candidate
    from engram.formats.candidate import HintKind as HintKind
    from engram.formats.candidate import PassedLine as PassedLine
    from engram.formats.candidate import Proof as Proof
    from engram.formats.candidate import Quote as Quote
    from engram.formats.candidate import Speaker as Speaker
    from engram.formats.candidate import Verdict as Verdict
    from engram.formats.memory import Lifecycle as Lifecycle
    from engram.formats.memory import MemoryType as MemoryType
    from engram.formats.memory import Scope as Scope
    from engram.formats.memory_keys import Moment as Moment
    from engram.formats.trace import Trace as Trace
    from engram.gates.reply import Answer as Answer
    from engram.gates.reply import AnswerKind as AnswerKind
    from engram.health.common_results import Export as Export
    from engram.health.common_results import ExportedFile as ExportedFile
    from engram.health.common_results import FileChange as FileChange
    from engram.health.common_results import Health as Health
    from engram.health.common_results import Status as Status
    from engram.health.common_results import Todo as Todo
    from engram.health.common_results import TodoKind as TodoKind
    from engram.health.results import Audit as Audit
    from engram.health.results import Check as Check
    from engram.health.results import Demo as Demo
    from engram.health.results import Diagnosis as Diagnosis
    from engram.health.results import Event as Event
    from engram.health.results import Exposure as Exposure
    from engram.health.results import Identity as Identity
    from engram.health.results import Line as Line
    from engram.health.results import Scan as Scan
    from engram.health.results import ShownMemory as ShownMemory
    from engram.health.results import ShownTrace as ShownTrace
    from engram.health.results import Step as Step
    from engram.health.results import Support as Support
    from engram.health.results import Uninstalled as Uninstalled
    from engram.hosts.health import HostState as HostState
    from engram.hosts.health import Obstacle as Obstacle
    from engram.hosts.health import ObstacleKind as ObstacleKind
    from engram.hosts.results import LinkChange as LinkChange
    from engram.hosts.results import Linked as Linked
    from engram.language.classify import TextClass as TextClass
    from engram.memory.results import Classified as Classified
    from engram.memory.results import Dropped as Dropped
    from engram.memory.results import Observed as Observed
    from engram.memory.results import Promotion as Promotion
    from engram.memory.results import Proposed as Proposed
    from engram.memory.results import Redaction as Redaction
    from engram.recall.common_results import Conflict as Conflict
    from engram.recall.common_results import ConflictKind as ConflictKind
    from engram.recall.common_results import GuardedRule as GuardedRule
    from engram.recall.common_results import InForce as InForce
    from engram.recall.common_results import Rights as Rights
    from engram.recall.common_results import ShownSource as ShownSource
    from engram.recall.common_results import Side as Side
    from engram.recall.hits import Found as Found
    from engram.recall.hits import Hit as Hit
    from engram.recall.hits import Loaded as Loaded
    from engram.recall.results import Approval as Approval
    from engram.recall.results import Edge as Edge
    from engram.recall.results import Explained as Explained
    from engram.recall.results import Graph as Graph
    from engram.recall.results import Listing as Listing
    from engram.recall.results import LoggedChange as LoggedChange
    from engram.recall.results import Node as Node
    from engram.recall.results import Rebuilt as Rebuilt
    from engram.recall.results import Replay as Replay
    from engram.recall.results import ReplayHit as ReplayHit
    from engram.recall.results import Signing as Signing
    from engram.recall.results import Stats as Stats
    from engram.recall.results import Tally as Tally
    from engram.recall.results import Usage as Usage
    from engram.recall.results import Week as Week
    from engram.teams.results import ChangeKind as ChangeKind
    from engram.teams.results import Evidence as Evidence
    from engram.teams.results import GuardedLine as GuardedLine
    from engram.teams.results import Hook as Hook
    from engram.teams.results import MergeCheck as MergeCheck
    from engram.teams.results import MergedChange as MergedChange
    from engram.teams.results import MergedPolicy as MergedPolicy
    from engram.teams.results import Shared as Shared
    from engram.teams.results import Synced as Synced
    from engram.teams.results import Unendorsed as Unendorsed
    from engram.teams.results import UpstreamChange as UpstreamChange
    from engram.teams.results import Workflow as Workflow
    from engram.trust.problems import FileStatus as FileStatus
    from engram.trust.problems import KeyChange as KeyChange
    from engram.trust.problems import Problem as Problem
    from engram.trust.problems import Remedy as Remedy
    from engram.trust.problems import Verification as Verification
    from engram.web.results import Report as Report

# The same names, for the running program.
_NAMES = {
    "engram.admin.results": (
        "AutosaveSettings CopyState Difference DifferenceKind Harvest Key Keys Pick Restored Root ShownPolicy "
        "UpdatedCopy UpdatedUpstreams ValidPolicy"
    ),
    "engram.admin.upstream_age": ("CopyAge"),
    "engram.approval.results": (
        "Action Change Choice Fate Hint Initialised Item Mention Nearby Outcome Pending Plan PolicyChange "
        "Proposal Rewrite Via"
    ),
    "engram.formats.candidate": ("Candidate HintKind PassedLine Proof Quote Speaker Verdict"),
    "engram.formats.memory": ("Lifecycle MemoryType Scope"),
    "engram.formats.memory_keys": ("Moment"),
    "engram.formats.trace": ("Trace"),
    "engram.gates.reply": ("Answer AnswerKind"),
    "engram.health.common_results": ("Export ExportedFile FileChange Health Status Todo TodoKind"),
    "engram.health.results": (
        "Audit Check Demo Diagnosis Event Exposure Identity Line Scan ShownMemory ShownTrace Step Support Uninstalled"
    ),
    "engram.hosts.health": ("HostState Obstacle ObstacleKind"),
    "engram.hosts.results": ("LinkChange Linked"),
    "engram.language.classify": ("TextClass"),
    "engram.memory.results": ("Classified Dropped Observed Promotion Proposed Redaction"),
    "engram.recall.hits": ("Found Hit Loaded"),
    "engram.recall.common_results": ("Conflict ConflictKind GuardedRule InForce Rights ShownSource Side"),
    "engram.recall.results": (
        "Approval Edge Explained Graph Listing LoggedChange Node Rebuilt Replay ReplayHit Signing Stats Tally "
        "Usage Week"
    ),
    "engram.teams.results": (
        "ChangeKind Evidence GuardedLine Hook MergeCheck MergedChange MergedPolicy Shared Synced Unendorsed "
        "UpstreamChange Workflow"
    ),
    "engram.trust.problems": ("FileStatus KeyChange Problem Remedy Verification"),
    "engram.web.results": ("Report"),
}
MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
