"""Writes premises. The caller holds the run's lock and owns the transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from core.db.sql.queries import Query
from core.payloads import NULL, Payload
from core.text import digest_of
from effects import changes, checks, compare
from effects.checks import CheckSpec
from effects.choices import EffectState, OnChange
from effects.models import Check, Effect, Premise, Share

FOREMOST = 8
_PAYLOADS = ("request", "value", "baseline", "latest")


@dataclass(frozen=True, kw_only=True)
class PremiseReading:
    """A premise as an agent reports it."""

    name: str
    key: list[str]
    value: Payload
    request: Payload = NULL
    summary: str = ""
    watch: Sequence[str] = ()
    resource: str = ""
    on_change: str = OnChange.HOLD
    check: CheckSpec = field(default_factory=CheckSpec)
    refresh: bool = False
    age_seconds: float = 0

    @property
    def identity(self) -> str:
        return digest_of(self.name, self.key)


@Query
def of_run(run_id: UUID) -> QuerySet[Premise]:
    """Those that it still relies on."""
    return _relied_on(run_id).order_by("seq")


@Query
def foremost(run_id: UUID) -> QuerySet[Premise]:
    """The first few to need attention: those that are not `is_calm`, and then those seen longest ago."""
    calm = Q(stale=False, failing_since_at=None, differences={})
    return _relied_on(run_id).annotate(is_calm=calm).order_by("is_calm", "checked_at")[:FOREMOST]


@Query
def _on_resource_or_none(run_id: UUID, digest: str) -> QuerySet[Premise]:
    return _relied_on(run_id).filter(Q(resource_digest=digest) | Q(resource_digest="")).order_by("seq")


def _relied_on(run_id: UUID) -> QuerySet[Premise]:
    return Premise.objects.filter(run_id=run_id).relied_on().defer(*_PAYLOADS)


def record(premise: Premise, reading: PremiseReading, *, seq: int, now: datetime) -> None:
    """Take a first reading, or one that the code asked to replace the last."""
    read_at = now - timedelta(seconds=reading.age_seconds)
    premise.identity, premise.name, premise.key = reading.identity, reading.name, reading.key
    premise.request, premise.watch, premise.on_change = (
        reading.request,
        list(reading.watch),
        reading.on_change,
    )
    premise.resource, premise.summary = reading.resource, reading.summary
    premise.resource_digest = changes.resource_digest(premise.project_id, reading.resource)
    reading.check.apply_to(premise)
    premise.seq, premise.read_at = seq, read_at
    premise.value = premise.baseline = premise.latest = reading.value
    premise.differences, premise.adopts_next = {}, False
    _forget_own_changes(premise)
    shown = changes.shown_by_reading(premise.resource_digest, premise.run_id, read_at)
    premise.accepted_change = premise.noticed_change = shown
    _note_checked(premise, read_at, now)


def observe(
    premise: Premise, value: Payload, *, looked_at: datetime, now: datetime, live_epoch: int | None
) -> None:
    """Take what a check saw. `live_epoch` is that of the run's lease, if it has one."""
    premise.latest = value
    if premise.adopts_next or premise.baseline is None:
        premise.value = premise.baseline = value
    found = compare.differences(premise.baseline.load(), value.load(), premise.watch)
    if premise.own_changes:
        at_once = live_epoch is not None and live_epoch == premise.own_change_epoch
        premise.unaccounted = [] if at_once else _unaccounted(premise, premise.baseline, value)
        if not premise.unaccounted and not compare.without(found, premise.own_changes):
            premise.baseline, found = value, {}
            _forget_own_changes(premise)
    premise.differences, premise.adopts_next = found, False
    _note_checked(premise, looked_at, now)


def _unaccounted(premise: Premise, baseline: Payload, value: Payload) -> list[str]:
    """A reading that comes after an interruption may show somebody else's edit, made on top of the run's."""
    fields = compare.compare(baseline.load(), value.load(), premise.watch)
    moved = [field for field in fields if field.watched and field.differs]
    left = {field.path for field in moved}
    left -= compare.without(dict.fromkeys(left, ""), premise.own_changes).keys()
    since = premise.own_changed_at or premise.read_at
    for effect in Effect.objects.of_run(premise.run_id).filter(applied_at__gte=since) if left else ():
        masks = compare.masks_of(effect.changes, effect, premise, [premise])
        given = [part.load() for part in (effect.request, effect.result) if part]
        left &= compare.unaccounted(moved, masks, given, effect.sets and effect.sets.load())
    return sorted(left)


def _forget_own_changes(premise: Premise) -> None:
    premise.own_changes, premise.unaccounted = [], []
    premise.own_changed_at = premise.own_change_epoch = None


def note_failure(
    premise: Premise, now: datetime, *, longest: timedelta, retry_after: timedelta | None
) -> None:
    checks.note_failure(premise, now, longest=longest, retry_after=retry_after)
    premise.failing_since_at = premise.failing_since_at or now
    premise.stale &= not premise.excused
    premise.save_changes()


def give_up(run_id: UUID, check_ids: Sequence[UUID], now: datetime, *, check_wait: timedelta) -> None:
    """No answer can come, so the time that these checks are allowed counts as spent."""
    asked = Check.objects.filter(run_id=run_id, id__in=check_ids)
    for premise in Premise.objects.filter(id__in=asked.values("premise")):
        premise.failing_since_at = now - check_wait
        note_failure(premise, now, longest=check_wait, retry_after=None)


def note_unanswered(run_id: UUID, now: datetime) -> None:
    """A check that a worker took and never answered counts as a failed one, so that a person hears of it."""
    taken = Check.objects.filter(run_id=run_id, closed_at=None).exclude(handed_at=None)
    unanswered = Premise.objects.filter(id__in=taken.values("premise"), stale=True, failing_since_at=None)
    unanswered.update(failing_since_at=now)


def doubt(premises: Sequence[Premise], now: datetime) -> None:
    """Ask for a new look. Any that is under way began too early to count."""
    for premise in premises:
        premise.stale = True
        premise.save_changes()
    if premises:
        checks.withdraw(Check.objects.filter(premise__in=premises), now)


def note_interruption(premises: Sequence[Premise], open_checks: Sequence[Check], now: datetime) -> None:
    """As `doubt`, with no query of its own, so that many runs can lapse in one batch."""
    for premise in premises:
        if premise.excused:
            premise.excused, premise.failing_since_at = False, None
        premise.stale = True
        premise.save_changes()
    if under_way := [check.id for check in open_checks if check.premise_id]:
        checks.withdraw(Check.objects.filter(id__in=under_way), now)


def note_own_effect(
    run_id: UUID, effect: Effect, now: datetime, live_epoch: int | None, *, among: list[Premise] | None = None
) -> None:
    """The run's effect was applied, so the fields that it changes need a new baseline."""
    if not effect.changes:
        return
    attempts = list(effect.attempts.exclude(outcome=EffectState.NOT_APPLIED))
    touched, read = [], _within_reach(run_id, effect) if among is None else among
    for premise in read:
        # A later reading already shows what the effect did.
        is_older = effect.applied_at is None or premise.read_at <= effect.applied_at
        if is_older and (masks := compare.masks_of(effect.changes, effect, premise, read)):
            # Any of its attempts may be the one that was carried out, perhaps before an interruption.
            recent = (
                a.epoch == live_epoch if a.run_id == run_id else a.sent_at >= premise.checked_at
                for a in attempts
            )
            epoch = live_epoch if all(recent) else None
            if not premise.own_changes:
                premise.own_changed_at, premise.own_change_epoch = effect.applied_at, epoch
            elif premise.own_change_epoch != epoch:
                premise.own_change_epoch = None
            premise.own_changes = sorted({*premise.own_changes, *masks})
            touched.append(premise)
    doubt(touched, now)


def _within_reach(run_id: UUID, effect: Effect) -> list[Premise]:
    """Those that `masks_of` needs. Where either has no resource, it goes by the keys of all the others."""
    if effect.resource:
        near = _on_resource_or_none(run_id, changes.resource_digest(effect.project_id, effect.resource))
        if all(premise.resource for premise in near):
            return near
    return of_run(run_id)


def note_shared_effects(run_id: UUID, now: datetime, live_epoch: int | None) -> None:
    """A project-wide effect is the own doing of every run that asked for it, whichever of them sent it."""
    news = Share.objects.filter(run_id=run_id, noted=False, effect__state=EffectState.APPLIED)
    for share in news.select_related("effect"):
        note_own_effect(run_id, share.effect, now, live_epoch)
        share.noted = True
        share.save(update_fields=["noted"])


def notice(premise: Premise, change_number: int, now: datetime) -> None:
    """Somebody else changed its resource, so find out what it looks like now."""
    premise.noticed_change = change_number
    doubt([premise], now)


def accept(premise: Premise, *, replan: bool) -> None:
    """Compare with what was last seen from now on. With `replan`, give that to the code as well."""
    if replan:
        # Told only that its resource changed, the run has no new value yet.
        premise.value, premise.adopts_next = premise.latest, premise.stale and not premise.differences
    premise.baseline, premise.differences = premise.latest, {}
    premise.accepted_change = premise.noticed_change
    premise.unaccounted = []
    if not premise.stale:
        _forget_own_changes(premise)
    premise.save_changes()


def excuse(premise: Premise, now: datetime) -> None:
    premise.excused, premise.stale, premise.tried_at = True, False, now
    premise.save_changes()


def _note_checked(premise: Premise, looked_at: datetime, now: datetime) -> None:
    checks.note_answer(premise, now)
    premise.checked_at, premise.stale = looked_at, False
    premise.failing_since_at, premise.excused = None, False
    premise.save_changes()
