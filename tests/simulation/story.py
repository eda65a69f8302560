"""What the checkers are shown, and what they remember of each run and each send."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.simulation.replay_checker import ReplayChecker

# Less than lies between two requests.
_MOMENT_SECONDS = 0.0005


@dataclass(kw_only=True)
class Exchange:
    run: str | None
    route: str
    body: dict
    reply: dict
    at: float
    subject: str | None = None
    actor: str = ""
    # When the sender saw what it speaks of and, for a person, the findings that they were shown.
    looked_at: float | None = None
    findings: list = ()
    # With a claim: the history's replans and rewinds.
    replans: list = ()
    # With a step or a checkpoint that a pause answered: the number of the last such event.
    stored_seq: int | None = None


@dataclass
class Attempt:
    effect_id: str
    granted_at: float
    resend: bool
    # The run and the epoch that it was granted to, and what they asked for.
    claim: tuple
    request: dict
    report: dict | None = None


@dataclass
class Story:
    """What is known of one run."""

    replay: ReplayChecker
    idle_seconds: float
    began_at: float | None = None
    epoch: int = 0
    # False once the lease is known to have ended.
    live: bool = False
    # No earlier than the moment at which the run goes stale.
    limit_at: float = 0
    may_be_abandoned: bool = False
    asked: set = field(default_factory=set)
    approved: set = field(default_factory=set)
    # The intent that it was last held at, and each effect's approvals as (time, person, request).
    held_at: dict | None = None
    approvals: dict = field(default_factory=lambda: defaultdict(list))
    replans: list = ()
    # The order's total only rises. These are the one that the run may act on, and the (time, total) reported.
    allowed_total: int | None = None
    totals: list = field(default_factory=list)
    looked_at: float = 0
    # When a claim or a send was first turned away since the last was granted, and when a look last came in.
    pass_at: float | None = None
    answered_at: float = 0
    excused: bool = False
    changed_at: float = 0
    accepted_at: float = 0
    # The statuses that it may go on with, and another's edit that was read after an interruption.
    statuses: set = field(default_factory=set)
    late_status: str | None = None
    # ("steps", key) or ("checkpoints", None) -> (event number, value), and the numbers that a claim lacked.
    stored: dict = field(default_factory=dict)
    missing: list = field(default_factory=list)
    checkpoint_seqs: dict = field(default_factory=dict)

    @property
    def plan_began_at(self):
        return max((event["at"] + _MOMENT_SECONDS for event in self.replans), default=0)

    def progress(self, at):
        self.limit_at = max(self.limit_at, at + self.idle_seconds)
