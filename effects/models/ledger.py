"""Effects and their attempts. A run is known here only by its id."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import Q

from core.db.columns import DataColumn, PayloadColumn, TextColumn
from core.db.dirty_fields import Tracked
from core.models import Agent
from core.payloads import Payload
from effects import titles
from effects.choices import EffectState, Scope, Standing, Witness
from effects.models.checkable import Checkable
from safepoint._codec import shapes
from safepoint._declare.mcp_tools import ORIGIN

UNSETTLED = [EffectState.STARTED, EffectState.UNKNOWN]
# The effects that the gate has to think about.
OPEN = Q(state__in=UNSETTLED) | Q(owed=True) | Q(result_missing=True)
# Written with OR, because SQLite does not see that one state is among those of an IN.
_NOT_KNOWN_APPLIED = (
    Q(state=EffectState.STARTED) | Q(state=EffectState.UNKNOWN) | Q(state=EffectState.NOT_APPLIED)
)
# True of every effect, and a query must say it to use `effect_newest`. PostgreSQL would otherwise read that
# index in search of a common name too, and go through all that has happened since the name was last used.
BY_TIME_ALONE = Q(seq__gte=0)


def mcp_server_in(function: str) -> str:
    return function.removeprefix(ORIGIN) if function.startswith(ORIGIN) else ""


class EffectQuerySet(models.QuerySet["Effect"]):
    def of_run(self, run_id: UUID, *, shares: bool = True) -> "EffectQuerySet":
        """Those that the run asked for. Pass shares=False if none of them is project-wide."""
        if not shares:
            return self.filter(run_id=run_id)
        shared = list(Share.objects.filter(run_id=run_id).values_list("effect_id", flat=True))
        return self.filter(Q(run_id=run_id) | Q(id__in=shared))


class Effect(Checkable):
    identity = models.UUIDField(unique=True)
    scope = models.CharField(max_length=10, choices=Scope)
    repeat_of = models.ForeignKey("self", models.RESTRICT, null=True, related_name="+")
    # The run that sent it last, and the place of that send in the run's history.
    run_id = models.UUIDField()
    seq = models.BigIntegerField()
    created_at = models.DateTimeField()
    # Where the code that sent it is defined, by which a client tells two functions of one name apart.
    function = TextColumn[str](default="")

    # Copies by which the ledger is searched across runs: that run's agent, and the key and the resource in
    # forms that can be indexed. The agent has no constraint, for the same reason as the project.
    agent = models.ForeignKey(
        Agent, models.CASCADE, null=True, related_name="+", db_index=False, db_constraint=False
    )
    key_text = models.TextField(blank=True, default="")
    resource_digest = models.CharField(max_length=32, blank=True, default="")

    match = PayloadColumn[Payload | None](null=True)
    match_digest = models.CharField(max_length=32)
    link = TextColumn[str](default="")
    changes = DataColumn[list[str]](default=list)
    # The value that it gives each field in `changes`, where the code declares that.
    sets = PayloadColumn[Payload | None](null=True)
    idempotent_seconds = models.FloatField(null=True)
    settle_seconds = models.FloatField()
    undoable = models.BooleanField(default=False)
    # The shape of the result that its function declares, if it declares one. Read it through `shape`.
    returns = DataColumn[dict[str, Any] | None](null=True)

    state = models.CharField(max_length=12, choices=EffectState)
    in_flight = models.BooleanField(default=False)
    owed = models.BooleanField(default=False)
    attempt_count = models.IntegerField(default=0)
    # Attempt numbers that were passed over, because a restore may have forgotten who holds them.
    attempts_skipped = models.IntegerField(default=0)
    refusals = models.IntegerField(default=0)
    # Refusals in a row that will pass, and the time before which the last of them allows no send.
    deferrals = models.IntegerField(default=0)
    send_at = models.DateTimeField(null=True)
    result = PayloadColumn[Payload | None](null=True)
    result_missing = models.BooleanField(default=False)
    # Whose word the result is. Only a person's can be replaced.
    result_by = models.CharField(max_length=10, choices=Witness, blank=True, default="")
    # Why the code could not use the result that a person gave, which is then missing again.
    result_fault = TextColumn[str](default="")
    error = TextColumn[str](default="")
    applied_at = models.DateTimeField(null=True)

    idempotency_key = models.UUIDField(db_index=True)
    key_number = models.IntegerField(default=0)
    key_first_sent_at = models.DateTimeField(null=True)
    # The provider may replay an error under this key, so the next new send takes another.
    key_spent = models.BooleanField(default=False)
    resends_left = models.IntegerField(default=0)

    unknown_at = models.DateTimeField(null=True)
    settles_at = models.DateTimeField(null=True)
    # A look-up found nothing, but too early to count.
    seen_absent = models.BooleanField(default=False)

    # For the replay check, in runs.engine.expected_effects.
    standing = models.CharField(max_length=10, choices=Standing, default=Standing.MET)
    # A replay may leave it out, because another path is intended.
    loose = models.BooleanField(default=False)
    within = DataColumn[list[str] | None](null=True)
    # The event at which the code was given its result, and the digest of the request that the code then made.
    reached_seq = models.BigIntegerField(null=True)
    met_digest = models.CharField(max_length=32, blank=True, default="")
    # Once a person has said that a replay's call was this one: what may differ, and its other keys.
    may_differ = DataColumn[list[str]](default=list)
    other_keys = DataColumn[list[list[str]]](default=list)

    undone_at = models.DateTimeField(null=True)
    ticked_at = models.DateTimeField(null=True)

    objects = EffectQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["run_id", "seq"], name="effect_of_run"),
            models.Index(fields=["run_id"], condition=OPEN, name="effect_open"),
            models.Index(
                fields=["run_id", "name"], condition=Q(standing=Standing.EXPECTED), name="effect_expected"
            ),
            # One for each filter in runs.reports.ledger. Migration 0006 adds that of its search.
            models.Index(fields=["project", "created_at"], condition=BY_TIME_ALONE, name="effect_newest"),
            models.Index(fields=["project", "name", "created_at"], name="effect_by_name"),
            models.Index(fields=["agent", "created_at"], name="effect_by_agent"),
            models.Index(
                fields=["project", "state", "created_at"],
                condition=_NOT_KNOWN_APPLIED,
                name="effect_by_state",
            ),
            models.Index(
                fields=["resource_digest", "created_at"],
                condition=Q(resource_digest__gt=""),
                name="effect_by_resource",
            ),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(state__in=EffectState.values), name="effect_state"),
            models.CheckConstraint(
                condition=Q(owed=False) | Q(state=EffectState.NOT_APPLIED), name="effect_owed_is_not_applied"
            ),
            models.CheckConstraint(
                condition=~Q(state=EffectState.UNKNOWN)
                | Q(settles_at__isnull=False, unknown_at__isnull=False),
                name="effect_unknown_settles",
            ),
            models.CheckConstraint(
                condition=Q(undone_at=None) | Q(state=EffectState.APPLIED), name="effect_undone_was_applied"
            ),
        ]

    @property
    def mcp_server(self) -> str:
        """The server's name, if this is a call of an MCP tool. The effect's own name is then the tool's."""
        return mcp_server_in(self.function)

    @property
    def undo_title(self) -> str:
        return titles.of_undo(self.title)

    @property
    def shape(self) -> shapes.Shape | None:
        """An imported row may hold anything."""
        return self.returns if self.returns is not None and shapes.is_shape(self.returns) else None

    @property
    def attempt_number(self) -> int:
        """That of the attempt in flight."""
        return self.attempt_count + self.attempts_skipped

    @property
    def is_open(self) -> bool:
        """As OPEN."""
        return self.state in UNSETTLED or self.owed or self.result_missing

    @property
    def key_expires_at(self) -> datetime | None:
        if self.idempotent_seconds is None or self.key_first_sent_at is None:
            return None
        return self.key_first_sent_at + timedelta(seconds=self.idempotent_seconds)


class Attempt(Tracked):
    pk = models.CompositePrimaryKey("effect", "number")
    effect = models.ForeignKey(Effect, models.CASCADE, related_name="attempts", db_index=False)
    number = models.IntegerField()
    run_id = models.UUIDField()
    epoch = models.IntegerField()
    idempotency_key = models.UUIDField(db_index=True)
    match_digest = models.CharField(max_length=32, blank=True)
    sent_at = models.DateTimeField()

    outcome = models.CharField(max_length=12, choices=EffectState, default=EffectState.STARTED)
    witness = models.CharField(max_length=10, choices=Witness, blank=True)
    error = TextColumn[str](default="")
    ended_at = models.DateTimeField(null=True)
    # Where a refusal fell in the run's history, and the last epoch whose code has met it.
    refused_seq = models.BigIntegerField(null=True)
    refusal_epoch = models.IntegerField(null=True)
    # It was refused only for now, so the code never met the refusal.
    deferred = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["effect"], condition=Q(outcome=EffectState.STARTED), name="attempt_one_in_flight"
            ),
        ]

    @property
    def is_refused(self) -> bool:
        """By the provider, for good or for now."""
        return self.refused_seq is not None or self.deferred


class Share(models.Model):
    """A run asked for a project-wide effect, and is bound by its fate whoever sends it."""

    effect = models.ForeignKey(Effect, models.CASCADE, related_name="shares")
    run_id = models.UUIDField()
    # The run's premises have been told that the effect was applied.
    noted = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run_id", "effect"], name="share_once")]
