"""The rows that a worker's requests and the gate read. The fast path can spare some of these queries."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q, QuerySet
from django.db.models.functions import Left

from core.db.sql.queries import Query
from effects import checks, ledger, premises
from effects.models import Attempt, Check, Effect, Premise
from effects.models.ledger import OPEN
from runs.choices import Closure
from runs.finding_codes import FindingCode
from runs.models import Checkpoint, Finding, Run, Step
from runs.models.records import INDEXED_DIGEST_CHARS
from runs.models.run import FINDING_ORDER

_PAYLOADS = ("request", "match", "result")


class Rows:
    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def is_new(self) -> bool:
        """The run is not stored yet, so it has no rows at all."""
        return self.run._state.adding

    def step(self, key_digest: str) -> Step | None:
        return _step.first(self.run.id, key_digest)

    def last_checkpoint(self) -> Checkpoint | None:
        """Set aside or not."""
        return _last_checkpoint.first(self.run.id)

    def has_checkpoint(self, digest: str) -> bool:
        return bool(_same_checkpoint(self.run.id, digest[:INDEXED_DIGEST_CHARS], digest))

    def effects_known_as(self, identities: Iterable[UUID]) -> list[Effect]:
        return [effect for identity in identities for effect in _effect_known_as(identity)]

    def sent(self, effect_id: UUID) -> tuple[Effect, list[Attempt]]:
        [effect] = _effect(effect_id)
        return effect, ledger.attempts_of(effect)

    def open_effects(self) -> list[Effect]:
        if self.run.has_shares:
            return list(_open(self.run.effects))
        return _own_open_effects(self.run.id)

    def in_flight(self) -> list[Effect]:
        return ledger.in_flight(self.run.id)

    def premises(self) -> list[Premise]:
        return premises.of_run(self.run.id)

    def foremost_premises(self) -> list[Premise]:
        return premises.foremost(self.run.id)

    def findings(self) -> list[Finding]:
        """Those that are open, and those that a person decided and that the run may meet again."""
        return _findings(self.run.id)

    def open_checks(self) -> list[Check]:
        return checks.open_checks(self.run.id)


def _open(effects: QuerySet[Effect]) -> QuerySet[Effect]:
    return effects.filter(OPEN).defer(*_PAYLOADS).order_by("seq", "id")


@Query
def _step(run_id: UUID, key_digest: str) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id, key_digest=key_digest, aside_seq=None)


@Query
def _last_checkpoint(run_id: UUID) -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(run=run_id).defer("fresh", "position").order_by("-seq")[:1]


@Query
def _same_checkpoint(run_id: UUID, start: str, digest: str) -> QuerySet[Checkpoint]:
    rows = Checkpoint.objects.alias(start=Left("digest", INDEXED_DIGEST_CHARS))
    return rows.filter(run=run_id, start=start, digest=digest, aside_seq=None).only("seq")[:1]


@Query
def _effect_known_as(identity: UUID) -> QuerySet[Effect]:
    return Effect.objects.filter(identity=identity)


@Query
def _effect(effect_id: UUID) -> QuerySet[Effect]:
    return Effect.objects.filter(id=effect_id)


@Query
def _own_open_effects(run_id: UUID) -> QuerySet[Effect]:
    return _open(Effect.objects.filter(run_id=run_id))


@Query
def _findings(run_id: UUID) -> QuerySet[Finding]:
    remembered = [code for code in FindingCode if code.entry.is_remembered]
    decided = Q(code__in=remembered, closure__in=[Closure.APPROVED, Closure.REFUSED])
    found = Finding.objects.filter(Q(closed_at=None) | decided, run=run_id)
    return found.defer("payload").order_by(*FINDING_ORDER)
