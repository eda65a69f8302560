"""What this process knows of a live run, for as long as the run's stamp stays the same."""

from collections.abc import Iterable
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet

from core.db.sql.queries import Query
from core.db.sql.writes import Batch, Detour, Shape
from core.shelf import Shelf
from effects.models import Attempt, Check, Effect, Premise
from runs.choices import Status
from runs.engine.rows import Rows
from runs.models import Checkpoint, Finding, Run, Step

MEMORY_BYTES = 16 * 2**20
_BYTES_PER_ROW = 4096
_NEW_STEP, _NEW_EFFECT = Shape(Step), Shape(Effect)


class Remembered(Rows):
    """Reads each kind of row once, and then follows the fast path's own writes."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # Those that this process started, until they are settled.
        self._sent: dict[UUID, tuple[Effect, list[Attempt]]] = {}
        self._guessed: Shape | None = None
        self._position_bytes = 0

    def step(self, key_digest: str) -> None:
        """If there is one after all, its unique key stops the commit."""
        self._guessed = _NEW_STEP

    def effects_known_as(self, identities: Iterable[UUID]) -> list[Effect]:
        """As for a step. A resumed run asks again as a matter of course, so there it is worth a look."""
        if self.run.epoch > 1 and super().effects_known_as(identities):
            raise Detour
        self._guessed = _NEW_EFFECT
        return []

    def require_guess_tested(self, batch: Batch) -> None:
        """An answer that rests on a row's absence is safe only if the batch inserts that row."""
        if self._guessed and self._guessed not in [write.shape for write in batch]:
            raise Detour
        self._guessed = None

    def sent(self, effect_id: UUID) -> tuple[Effect, list[Attempt]]:
        if effect_id not in self._sent:
            raise Detour
        return self._sent[effect_id]

    def last_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint

    def open_effects(self) -> list[Effect]:
        return [effect for effect in self._effects if effect.is_open]

    def premises(self) -> list[Premise]:
        return self._premises

    def foremost_premises(self) -> list[Premise]:
        return self._foremost

    def findings(self) -> list[Finding]:
        return self._findings

    def open_checks(self) -> list[Check]:
        # Checks are handed out with no lock on the run, so the stamp does not vouch for them.
        if self._has_checks:
            raise Detour
        return []

    def follow(self, batch: Batch) -> None:
        written = {shape.model: row for shape, row, _ in batch}
        if isinstance(checkpoint := written.get(Checkpoint), Checkpoint):
            checkpoint.fresh, self._checkpoint = b"", checkpoint
            self._position_bytes = len(checkpoint.position.raw) if checkpoint.position else 0
        if isinstance(effect := written.get(Effect), Effect):
            attempt = written.get(Attempt)
            if not effect.is_open:
                self._sent.pop(effect.id, None)
                self._effects = self.open_effects()
            elif isinstance(attempt, Attempt) and attempt.ended_at is None:
                self._sent[effect.id] = effect, [attempt]
                self._effects.append(effect)
                _senders.put(effect.id, self.run.id)

    @property
    def size_bytes(self) -> int:
        held = self.__dict__.get
        rows = 2 + sum(len(held(name, ())) for name in ("_effects", "_premises", "_foremost", "_findings"))
        size = rows * _BYTES_PER_ROW + len(self.run.error) + self._position_bytes
        for effect, _ in self._sent.values():
            size += sum(len(part.raw) for part in (effect.request, effect.match) if part)
        return size

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        return super().last_checkpoint()

    @cached_property
    def _effects(self) -> list[Effect]:
        return super().open_effects()

    @cached_property
    def _premises(self) -> list[Premise]:
        return super().premises()

    @cached_property
    def _foremost(self) -> list[Premise]:
        return super().foremost_premises()

    @cached_property
    def _findings(self) -> list[Finding]:
        return super().findings()

    @cached_property
    def _has_checks(self) -> bool:
        return bool(super().open_checks())


_runs: Shelf[Remembered] = Shelf(MEMORY_BYTES)
# The run of each effect that is in flight.
_senders: Shelf[UUID] = Shelf(MEMORY_BYTES // _BYTES_PER_ROW)


def take(run_id: UUID) -> Remembered:
    """It is the caller's alone, and is forgotten unless it is given back."""
    if known := _runs.take(run_id):
        return known
    run = _live.first(run_id)
    # Project-wide effects change under other runs' stamps.
    if run is None or run.has_shares:
        raise Detour
    return Remembered(run)


def give_back(known: Remembered) -> None:
    _runs.put(known.run.id, known, known.size_bytes)


def sender_of(effect_id: UUID) -> UUID:
    if run_id := _senders.take(effect_id):
        return run_id
    raise Detour


@Query
def _live(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(id=run_id, status=Status.RUNNING).defer("input", "result")
