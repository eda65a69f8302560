"""What this process knows of a live run, for as long as the run's stamp stays the same."""

import threading
from collections.abc import Iterable
from functools import cached_property
from uuid import UUID

from cachetools import LRUCache
from django.db.models import Model, QuerySet

from core.sql.queries import Query
from core.sql.writes import Batch, Detour, Shape
from effects.models import Attempt, Check, Effect, Premise
from runs.models import Checkpoint, Finding, Run, Step
from runs.rows import Rows
from runs.words import Status

MEMORY_BYTES = 16 * 2**20
_BYTES_PER_ROW = 4096
_NEW_STEP, _NEW_EFFECT = Shape(Step), Shape(Effect)


class Remembered(Rows):
    """Reads each kind of row once, and then follows the express path's own writes."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # Those that this process started, until they are settled.
        self._sent: dict[UUID, tuple[Effect, list[Attempt]]] = {}
        self._guessed: Shape | None = None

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

    def findings(self) -> list[Finding]:
        return self._findings

    def open_checks(self) -> list[Check]:
        # Checks are handed out with no lock on the run, so the stamp does not vouch for them.
        if self._has_checks:
            raise Detour
        return []

    def follow(self, written: Iterable[Model]) -> None:
        for row in written:
            match row:
                case Checkpoint():
                    row.fresh, self._checkpoint = b"", row
                case Effect() if not row.is_open:
                    self._sent.pop(row.id, None)
                    self._effects = self.open_effects()
                case Attempt() if row.ended_at is None:
                    self._sent[row.effect_id] = row.effect, [row]
                    self._effects.append(row.effect)
                    _keep_sender(row.effect_id, self.run.id)

    @property
    def size_bytes(self) -> int:
        held = [self.__dict__.get(name, ()) for name in ("_effects", "_premises", "_findings")]
        payloads = [part for effect, _ in self._sent.values() for part in (effect.request, effect.match)]
        if checkpoint := self.__dict__.get("_checkpoint"):
            payloads.append(checkpoint.__dict__.get("position"))
        rows = 2 + sum(map(len, held))
        return rows * _BYTES_PER_ROW + len(self.run.error) + sum(len(part.raw) for part in payloads if part)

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
    def _findings(self) -> list[Finding]:
        return super().findings()

    @cached_property
    def _has_checks(self) -> bool:
        return bool(super().open_checks())


_lock = threading.Lock()
_runs: LRUCache[UUID, Remembered] = LRUCache(MEMORY_BYTES, getsizeof=lambda known: known.size_bytes)
_senders: LRUCache[UUID, UUID] = LRUCache(MEMORY_BYTES // _BYTES_PER_ROW)


def take(run_id: UUID) -> Remembered:
    """It is the caller's alone, and is forgotten unless it is given back."""
    with _lock:
        known = _runs.pop(run_id, None)
    if known:
        return known
    run = _live.first(run_id)
    # Project-wide effects change under other runs' stamps.
    if run is None or run.has_shares:
        raise Detour
    return Remembered(run)


def give_back(known: Remembered) -> None:
    with _lock:
        try:
            _runs[known.run.id] = known
        except ValueError:
            # Larger than the whole cache.
            return


def sender_of(effect_id: UUID) -> UUID:
    with _lock:
        run_id = _senders.pop(effect_id, None)
    if run_id is None:
        raise Detour
    return run_id


def _keep_sender(effect_id: UUID, run_id: UUID) -> None:
    with _lock:
        _senders[effect_id] = run_id


@Query
def _live(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(id=run_id, status=Status.RUNNING).defer("input", "result")
