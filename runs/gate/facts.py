"""What the gate is told, and what it answers."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from uuid import UUID

from effects.choices import EffectState
from effects.rules import Doubt, Move, Want
from runs.choices import Status
from runs.finding_codes import FindingCode
from runs.policy import Policy
from runs.sentences import Sentence


class Ask(Enum):
    """What a worker wants to do next."""

    NOTHING = auto()
    CLAIM = auto()
    REPLAY = auto()
    SEND = auto()
    WAIT = auto()
    COMPLETE = auto()

    @property
    def rests_on_premises(self) -> bool:
        """If not, neither a premise's age nor a change to its resource matters to a live run."""
        return self not in (Ask.NOTHING, Ask.REPLAY)


@dataclass(frozen=True)
class FindingDraft:
    """A finding, before it is a row."""

    code: FindingCode
    sentence: Sentence
    fingerprint: str = ""
    effect_id: UUID | None = None
    premise_id: UUID | None = None
    wait_id: UUID | None = None

    @property
    def subject(self) -> str:
        return str(self.effect_id or self.premise_id or self.wait_id or "")

    @property
    def identity(self) -> tuple[str, str, str]:
        """What an approval has to name in order to cover it."""
        return self.code.value, self.subject, self.fingerprint


@dataclass(frozen=True, kw_only=True)
class EffectFacts:
    id: UUID
    name: str
    key: tuple[str, ...]
    title: str
    state: EffectState
    in_flight: bool
    sent_by_another_run: bool
    project_wide: bool
    owed: bool
    result_missing: bool
    result_fault: str = ""
    attempt_count: int
    resource: str
    changes: tuple[str, ...]
    # The digest of each field of the request, where that matters.
    asks_for: dict[str, str]
    check_by: str
    # Only this run's own code can look it up.
    in_run: bool
    tried_at: datetime | None
    retry_at: datetime | None
    doubt: Doubt | None


@dataclass(frozen=True, kw_only=True)
class PremiseFacts:
    id: UUID
    name: str
    key: tuple[str, ...]
    title: str
    resource: str
    replans: bool
    differences: dict[str, str]
    own_changes: tuple[str, ...]
    unaccounted: tuple[str, ...]
    # The number of the latest change that someone else made to its resource, or 0.
    foreign_change: int
    check_by: str
    checked_at: datetime
    tried_at: datetime | None
    retry_at: datetime | None
    failing_since_at: datetime | None
    stale: bool
    excused: bool
    # Only the run's own code can read it, so it is checked after the claim and before any send.
    in_run: bool = False


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    status: Status
    epoch: int
    policy: Policy
    expires_at: datetime
    lease_ends_at: datetime | None
    wake_at: datetime | None = None
    waiting_since_at: datetime
    restart_at: datetime
    barren_claims: int
    last_error: str = ""
    pass_began_at: datetime | None = None
    # Only effects that are not yet settled for good.
    effects: tuple[EffectFacts, ...] = ()
    premises: tuple[PremiseFacts, ...] = ()
    # Open findings that only a person clears, and the identities of those that a person approved.
    standing: tuple[FindingDraft, ...] = ()
    approved: frozenset[tuple[str, str, str]] = frozenset()


@dataclass
class Verdict:
    status: Status
    # Past its limit, or nearly.
    expired: bool = False
    expiring: bool = False
    # It is open-ended and leaves nothing open, so no worker is awaited and its limit completes it.
    is_dormant: bool = False
    findings: list[FindingDraft] = field(default_factory=list)
    wants: list[Want] = field(default_factory=list)
    moves: dict[UUID, Move] = field(default_factory=dict)
    # Effects that stop this run from sending any other.
    unsettled: list[UUID] = field(default_factory=list)
    replans: list[UUID] = field(default_factory=list)
    # The worker must wait for a new pass over the premises.
    begins_pass: bool = False
    # Moments at which time alone can change the answer.
    turning_points: list[datetime] = field(default_factory=list)
    # Everything that a person's decision rests on, as material for the evidence token.
    evidence: list[object] = field(default_factory=list)

    @property
    def resends(self) -> list[UUID]:
        return [effect_id for effect_id, move in self.moves.items() if move is Move.RESEND]

    @property
    def blocking_wants(self) -> list[Want]:
        return [want for want in self.wants if want.blocking]
