"""What the check of an export has found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.checks import Finding
from sealflow.tracing.ledger.entries import Entry
from sealflow.tracing.ledger.export_file import Manifest


@dataclass
class VerifiedArchive:
    manifest: Manifest
    kept: Sequence[Checkpoint] = ()
    anchors: Anchors = field(default_factory=Anchors, compare=False)
    entries: int = 0
    """The number of entries within the period."""
    traces: int = 0
    redacted: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The ids of runs that the ledger puts in the period, and whose trace is not in the archive."""
    open: list[str] = field(default_factory=list)
    """The ids of runs that were open when the export was made."""
    ended_later: list[str] = field(default_factory=list)
    """The ids of runs that were open at the period's end, and have ended since."""
    unannounced: int = 0
    """How many runs have no entry from before their end, as in the first release. Each counts at its seal's time."""
    unanchored_entries: int = 0
    unanchored_runs: int = 0
    """How many runs have an entry or an event that no kept or stamped checkpoint covers."""
    is_start_anchored: bool = True
    """Whether an anchor from before the period shows that none of its entries precede the export's first."""
    unchecked_stamps: int = 0
    """How many time-stamps are of no authority that the caller trusts."""
    policies: list[Entry] = field(default_factory=list)
    """The entries of the policy's versions that were in force during the period."""
    summaries: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    """What the checks say that they did not cover."""
    findings: list[Finding] = field(default_factory=list)
