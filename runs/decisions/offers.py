"""Which decisions a run offers. The services, the run's page and the bulk preview all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from effects.choices import EffectState
from effects.models import Effect
from runs.choices import FINISHED, Status
from runs.engine import unjudged
from runs.engine.load_facts import LoadedRun
from runs.finding_codes import FindingCode, Remedy
from runs.gate import Verdict
from runs.models import Finding, Run
from runs.protocol import child_check, imported_calls, replay_check


class Resumption(Enum):
    """What Resume would meet."""

    # It is refused.
    FINISHED = auto()
    UNJUDGED = auto()
    BLOCKED = auto()
    RUNNING = auto()
    # It is accepted, though the run would go on without it.
    WAITS = auto()
    NOT_HELD = auto()
    # It lifts a hold.
    HELD = auto()


@dataclass(frozen=True)
class Undo:
    """How far the run that undoes an effect has come."""

    status: str
    # The provider said no, and nobody has ordered another try.
    is_refused: bool
    # It was sent, and nobody knows yet whether it happened.
    is_in_doubt: bool


@dataclass(frozen=True)
class Offers:
    run: Run
    open_findings: Sequence[Finding]

    @property
    def hold(self) -> Finding | None:
        return next((f for f in self.open_findings if Remedy.RESUME in f.entry.remedies), None)

    @property
    def blockers(self) -> list[Finding]:
        """Those that stand in the way of Resume."""
        return [f for f in self.open_findings if f.entry.blocks and Remedy.RESUME not in f.entry.remedies]

    @property
    def is_unjudged(self) -> bool:
        return unjudged.among(self.open_findings) is not None

    @property
    def to_decide(self) -> list[Finding]:
        """While the run cannot be judged, the page shows only the findings that Resolve settles."""
        if self.is_unjudged:
            return [f for f in self.open_findings if Remedy.RESOLVE in f.entry.remedies]
        others = [f for f in self.open_findings if Remedy.RESUME not in f.entry.remedies]
        return [f for f in others if f.entry.blocks or f.entry.remedies]

    def remedies(self, finding: Finding) -> set[Remedy]:
        """Those of its code that fit this finding."""
        found = set(finding.entry.remedies)
        if not finding.wait_id:
            found.discard(Remedy.ANSWER)
        compares = replay_check.is_about_a_call(finding) or child_check.is_about_a_child(finding)
        if not (compares or imported_calls.in_question(self.run, finding)):
            found.discard(Remedy.TELL_APART)
        if (
            finding.code == FindingCode.EFFECT_CONTRADICTED
            and finding.effect
            and is_written_off(finding.effect)
        ):
            found.add(Remedy.RESOLVE)
        return found

    def settled_by(self, *remedies: Remedy) -> list[Finding]:
        return [f for f in self.open_findings if self.remedies(f).intersection(remedies)]

    @property
    def resumption(self) -> Resumption:
        if self.run.is_finished:
            return Resumption.FINISHED
        if self.blockers:
            return Resumption.UNJUDGED if self.is_unjudged else Resumption.BLOCKED
        if self.run.status == Status.RUNNING:
            return Resumption.RUNNING
        if self.hold:
            return Resumption.HELD
        return Resumption.WAITS if self.run.status == Status.SUSPENDED else Resumption.NOT_HELD

    @property
    def can_decide_and_resume(self) -> bool:
        """Settling the one finding that is left would leave the run waiting only for Resume."""
        if self.resumption is not Resumption.BLOCKED or len(self.blockers) != 1:
            return False
        entry = self.blockers[0].entry
        return bool(entry.remedies) and (self.hold is not None or entry.needs_resume)

    @property
    def can_steer(self) -> bool:
        return can_steer(self.run)

    @property
    def can_acknowledge(self) -> bool:
        return can_clean_up(self.run) and self.run.acknowledged_at is None

    def has_checks(self, loaded: LoadedRun, verdict: Verdict) -> bool:
        """Whether checking again would do anything."""
        return bool(loaded.premises or verdict.wants or self.is_unjudged)


def can_steer(run: Run) -> bool:
    """Resume, hold, extend or abandon."""
    return not run.is_finished


def can_rewind(run: Run) -> bool:
    return run.status == Status.HELD


def can_clean_up(run: Run) -> bool:
    return run.status == Status.ABANDONED


def can_resolve(effect: Effect) -> bool:
    return effect.state == EffectState.UNKNOWN and not effect.in_flight


def is_written_off(effect: Effect) -> bool:
    """It was sent, is taken not to have happened, and will be sent again."""
    return effect.owed and effect.attempt_count > 0


def is_settling(effect: Effect, now: datetime) -> bool:
    """The call may still arrive, so only force can say that it did not happen."""
    return effect.settles_at is not None and now < effect.settles_at


def needs_cleanup(effect: Effect) -> bool:
    return not (effect.undone_at or effect.ticked_at)


def can_undo(effect: Effect, undo: Undo | None) -> bool:
    """For the first time, or again."""
    return needs_cleanup(effect) and effect.undoable and (undo is None or undo.is_refused)


def can_tick_off(effect: Effect, undo: Undo | None) -> bool:
    """Not while an undo may still reach the provider, or the effect could be reversed twice."""
    if undo is None or undo.status in FINISHED:
        return needs_cleanup(effect)
    return needs_cleanup(effect) and (undo.status == Status.HELD or undo.is_refused) and not undo.is_in_doubt
