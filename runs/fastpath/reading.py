"""Reads a live run with no lock. The run comes first, so that its stamp vouches for all that follows."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Exists, Model, OuterRef, QuerySet, Subquery

from core.db.sql import writes
from core.db.sql.queries import Query
from core.db.sql.writes import Batch, Detour, Shape
from effects.models import Attempt, Check, Effect, Premise
from effects.models.ledger import OPEN
from runs.choices import Status
from runs.engine.rows import Rows
from runs.models import Finding, Run, Step

# All that a request needs if the gate does not judge it. Reading any other column is a detour.
_BRIEF = (
    *("project", "agent", "policy_fields", "status", "epoch", "stamp", "seq", "checkpoint_digest"),
    *("created_at", "lease_expires_at", "wake_at", "extended_to_at", "expires_at"),
)


class Unlocked(Rows):
    """Makes no query for a kind of row that the run was seen to have none of."""

    def __init__(self, run: Run | None) -> None:
        if run is None:
            raise Detour
        super().__init__(run)
        self._guessed: Shape | None = None
        self._open: list[Effect] | None = None
        if self._has_none(Finding):
            run.open_findings = []

    def step(self, key_digest: str) -> None:
        """If there is one after all, its unique key stops the commit."""
        self._guessed = Shape(Step)

    def effects_known_as(self, identities: Iterable[UUID]) -> list[Effect]:
        """As for a step. A resumed run asks again as a matter of course, so there it is worth a look."""
        if self.run.epoch > 1 and super().effects_known_as(identities):
            raise Detour
        self._guessed = Shape(Effect)
        return []

    def require_guess_tested(self, batch: Batch) -> None:
        """An answer that rests on a row's absence is safe only if the batch inserts that row."""
        if self._guessed and self._guessed not in [write.shape for write in batch]:
            raise Detour

    def sent(self, effect_id: UUID) -> tuple[Effect, list[Attempt]]:
        """The gate is to see this very copy of the effect, since its outcome will not be stored yet."""
        effect, attempts = super().sent(effect_id)
        others = [each for each in self.open_effects() if each.id != effect_id]
        self._open = sorted([*others, effect], key=lambda each: (each.seq, each.id))
        return effect, attempts

    def open_effects(self) -> list[Effect]:
        if self._open is not None:
            return [effect for effect in self._open if effect.is_open]
        return [] if self._has_none(Effect) else super().open_effects()

    def premises(self) -> list[Premise]:
        return [] if self._has_none(Premise) else super().premises()

    def foremost_premises(self) -> list[Premise]:
        return [] if self._has_none(Premise) else super().foremost_premises()

    def findings(self) -> list[Finding]:
        return [] if self._has_none(Finding) else super().findings()

    def open_checks(self) -> list[Check]:
        # Checks are handed out with no lock on the run, so the stamp does not vouch for them.
        if not self._has_none(Check):
            raise Detour
        return []

    def _has_none(self, model: type[Model]) -> bool:
        if batch := writes.open_batch():
            batch.require_unwritten(model)
        return self.is_new or not vars(self.run).get(f"has_{model.__name__}", True)


def brief(run_id: UUID) -> Unlocked:
    return Unlocked(_brief.first(run_id))


def for_gate(run_id: UUID) -> Unlocked:
    return Unlocked(_for_gate.first(run_id))


def of_sender(effect_id: UUID, attempt: int) -> Unlocked:
    """The run that has this attempt in flight."""
    return Unlocked(_sender.first(effect_id, attempt))


def _live() -> QuerySet[Run]:
    # Project-wide effects change under other runs' stamps.
    return Run.objects.filter(status=Status.RUNNING, has_shares=False)


def _with_kinds(runs: QuerySet[Run], effects: QuerySet[Effect]) -> QuerySet[Run]:
    kinds = effects.filter(OPEN), Premise.objects.relied_on(), Check.objects.filter(closed_at=None)
    found = {
        f"has_{rows.model.__name__}": Exists(rows.filter(run_id=OuterRef("id")))
        for rows in (*kinds, Finding.objects.all())
    }
    return runs.defer("input", "result").annotate(**found)


@Query
def _brief(run_id: UUID) -> QuerySet[Run]:
    return _live().filter(id=run_id).only(*_BRIEF)


@Query
def _for_gate(run_id: UUID) -> QuerySet[Run]:
    return _with_kinds(_live().filter(id=run_id), Effect.objects.all())


@Query
def _sender(effect_id: UUID, number: int) -> QuerySet[Run]:
    in_flight = Attempt.objects.filter(effect=effect_id, number=number, ended_at=None)
    runs = _live().filter(id=Subquery(in_flight.values("run_id")))
    return _with_kinds(runs, Effect.objects.exclude(id=effect_id))
