"""Keeps a run's open checks in step with those that the gate wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from core.db.sql.queries import Query
from effects.choices import CheckBy, CheckOutcome
from effects.models import Check, Premise
from effects.models.checkable import Checkable
from effects.rules import Want

# Long enough for any late answer to find its row.
ANSWERED_LIFE = timedelta(hours=1)


@dataclass(frozen=True)
class CheckSpec:
    """Who can look at an effect or a premise."""

    by: str = CheckBy.AGENT
    probe: str = ""
    params: dict[str, str] = field(default_factory=dict)
    in_run: bool = False

    def apply_to(self, subject: Checkable) -> None:
        subject.check_by, subject.probe_name, subject.probe_params = self.by, self.probe, self.params
        subject.checked_in_run = self.in_run


def sync(
    run_id: UUID, agent_id: int, rows: Iterable[Check], wants: Iterable[Want], now: datetime
) -> list[Check]:
    """Move and withdraw the open rows, and open new ones. Return those that are then open."""
    unwanted = {check.subject_id: check for check in rows}
    current, void = [], []
    for want in wants:
        check = unwanted.pop(want.subject_id, None)
        if check and want.void_before and looked_at(check) < want.void_before:
            close(check, CheckOutcome.WITHDRAWN, now)
            void.append(check)
            check = None
        if check is None:
            check = Check(agent_id=agent_id, run_id=run_id, name=want.name, by=want.by, asked_at=now)
            setattr(check, f"{want.kind}_id", want.subject_id)
            check.due_at = want.due_at
        check.due_at = min(check.due_at, want.due_at)
        check.save_changes()
        current.append(check)
    for check in unwanted.values():
        close(check, CheckOutcome.WITHDRAWN, now)
    clear_older([*void, *unwanted.values()], now)
    return current


@Query
def open_checks(run_id: UUID) -> QuerySet[Check]:
    return Check.objects.filter(run_id=run_id, closed_at=None)


def load_premises(checks: Sequence[Check]) -> None:
    """In one go. Not by prefetching, which makes a condition that is too deep for SQLite at a thousand."""
    premises = Premise.objects.in_bulk([check.premise_id for check in checks if check.premise_id])
    for check in checks:
        if check.premise_id:
            check.premise = premises[check.premise_id]


def looked_at(check: Check) -> datetime:
    """The earliest moment at which whoever answers it can have looked."""
    return check.handed_at or check.asked_at


def hand_out(checks: Iterable[Check], now: datetime) -> None:
    if first_time := [check.id for check in checks if check.handed_at is None]:
        Check.objects.filter(id__in=first_time, handed_at=None).update(handed_at=now)


def withdraw(checks: QuerySet[Check], now: datetime) -> None:
    checks.filter(closed_at=None).update(closed_at=now, outcome=CheckOutcome.WITHDRAWN)


def close(check: Check, outcome: CheckOutcome, now: datetime, error: str = "") -> None:
    check.closed_at, check.outcome, check.error = now, outcome, error
    check.save_changes()


def clear_older(checks: Sequence[Check], now: datetime) -> None:
    """A waiting run is checked every few minutes for days. Its history keeps the answers that mattered."""
    if not (closed := [check for check in checks if check.closed_at == now]):
        return
    withdrawn = {check.subject_id for check in closed if check.outcome == CheckOutcome.WITHDRAWN}
    answered = {check.subject_id for check in closed if check.outcome != CheckOutcome.WITHDRAWN}
    old = Check.objects.filter(run_id=closed[0].run_id, closed_at__lt=now - ANSWERED_LIFE)
    old.filter(_about(answered) | _about(withdrawn) & Q(outcome=CheckOutcome.WITHDRAWN)).delete()


def _about(subject_ids: set[UUID]) -> Q:
    return Q(effect__in=subject_ids) | Q(premise__in=subject_ids)


def note_failure(
    subject: Checkable, now: datetime, *, longest: timedelta, retry_after: timedelta | None
) -> None:
    subject.failures += 1
    pause = min(timedelta(seconds=2 ** min(subject.failures - 1, 20)), longest)
    subject.tried_at, subject.retry_at = now, now + max(pause, retry_after or pause)


def note_answer(subject: Checkable, now: datetime) -> None:
    subject.tried_at, subject.retry_at, subject.failures = now, None, 0


def hurry(subject: Checkable) -> None:
    """Skip what is left of the pause after a failure."""
    subject.retry_at = None
    subject.save_changes()
