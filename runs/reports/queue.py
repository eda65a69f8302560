"""The escalation queue: open findings, most urgent first, grouped so that one outage reads as one problem."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Case, Count, F, Q, QuerySet, Value, When, Window
from django.db.models.functions import Coalesce, RowNumber

from core.db.text_search import mentions
from core.models import Membership
from core.text import digest_of
from effects.models.ledger import mcp_server_in
from runs.engine import holds
from runs.finding_codes import FindingCode
from runs.models import Finding
from runs.reports import search

PAGE_ROWS = 100
# So that one outage cannot push every other problem off the page.
ROWS_PER_GROUP = 10
URGENCY = Case(*(When(code=code, then=code.entry.urgency) for code in FindingCode), default=0)
_GROUPING = ("code", "about", "run__version")
_ORDER = ("can_wait", "urgency", "run__expires_at", "opened_at", "id")


@dataclass
class Group:
    code: str
    # The name of the effect or premise.
    about: str
    version: str
    size: int
    rows: list[Finding] = field(default_factory=list)

    @property
    def id(self) -> str:
        return digest_of(self.code, self.about, self.version)

    @property
    def can_be_reconciled(self) -> bool:
        return self.code == FindingCode.EFFECT_UNKNOWN and bool(self.about)


@dataclass(frozen=True)
class QueuePage:
    groups: list[Group]
    total: int
    has_more: bool
    # Those of its effects that are calls of MCP tools.
    tool_calls: list[UUID]


def views(member: Membership, now: datetime) -> dict[str, Q]:
    awake = Q(snoozed_to_at=None) | Q(snoozed_to_at__lte=now)
    return {
        "open": awake,
        "mine": awake & Q(assignee=member.operator_id),
        "unassigned": awake & Q(assignee=None),
        "snoozed": Q(snoozed_to_at__gt=now),
    }


def counts(member: Membership, now: datetime) -> dict[str, int]:
    return _open(member).aggregate(
        **{name: Count("id", filter=only) for name, only in views(member, now).items()}
    )


def escalations(
    member: Membership,
    now: datetime,
    *,
    view: str = "",
    code: str = "",
    about: str | None = None,
    version: str | None = None,
    q: str = "",
) -> QuerySet[Any]:
    found: QuerySet[Any] = _open(member).annotate(about=Coalesce("effect__name", "premise__name", Value("")))
    if view:
        found = found.filter(views(member, now)[view])
    if code:
        found = found.filter(code=code)
    if about is not None:
        found = found.filter(about=about)
    if version is not None:
        found = found.filter(run__version=version)
    if q:
        found = found.filter(mentions("message", q) | search.matching(member.project_id, q, "run__"))
    return found


def page_of(found: QuerySet[Any], number: int) -> QueuePage:
    sizes = {tuple(row[:-1]): row[-1] for row in found.values_list(*_GROUPING).annotate(size=Count("id"))}
    ranked = _ranked(found)
    if len(sizes) > 1:
        place = Window(RowNumber(), partition_by=[F(name) for name in _GROUPING], order_by=_ORDER)
        ranked = ranked.annotate(place=place).filter(place__lte=ROWS_PER_GROUP)
    start = (number - 1) * PAGE_ROWS
    listed = list(ranked.order_by(*_ORDER).values_list("id", *_GROUPING)[start : start + PAGE_ROWS + 1])
    rows = _with_details().annotate(sender=F("effect__function")).in_bulk([row[0] for row in listed])
    groups: dict[tuple[str, ...], Group] = {}
    for finding_id, code, about, version in listed[:PAGE_ROWS]:
        group = Group(code, about, version, sizes.get((code, about, version), 1))
        if finding_id in rows:
            groups.setdefault((code, about, version), group).rows.append(rows[finding_id])
    calls = [row.effect_id for row in rows.values() if row.effect_id and mcp_server_in(row.sender)]
    return QueuePage(list(groups.values()), sum(sizes.values()), len(listed) > PAGE_ROWS, calls)


def first_for(member: Membership, found: QuerySet[Any], now: datetime) -> Finding | None:
    """The first in the queue's order that is neither snoozed nor somebody else's."""
    shown = views(member, now)
    free = _ranked(found.filter(shown["mine"] | shown["unassigned"]))
    first = free.order_by(*_ORDER).values_list("id", flat=True).first()
    return _with_details().filter(id=first).first() if first else None


def in_groups(found: QuerySet[Any], group_ids: Collection[str]) -> QuerySet[Any]:
    """The ids of every row of those groups, oldest first."""
    wanted = Q(id__in=[])
    for key in found.values_list(*_GROUPING).distinct():
        if digest_of(*key) in group_ids:
            wanted |= Q(**dict(zip(_GROUPING, key, strict=True)))
    ids: QuerySet[Any] = found.filter(wanted).order_by("opened_at", "id").values_list("id", flat=True)
    return ids


def hold_sentences(run_ids: Iterable[UUID]) -> dict[str, str]:
    """Who holds each of these runs, and why, by its id as text. Runs that no person holds are left out."""
    return {str(run_id): str(holds.sentence(each)) for run_id, each in holds.of_runs(run_ids).items()}


def _ranked(found: QuerySet[Any]) -> QuerySet[Any]:
    can_wait = Case(When(run__warned_at=None, then=1), default=0)
    ranked: QuerySet[Any] = found.annotate(can_wait=can_wait, urgency=URGENCY)
    return ranked


def _open(member: Membership) -> QuerySet[Finding]:
    return Finding.objects.filter(project=member.project_id, closed_at=None)


def _with_details() -> QuerySet[Finding]:
    rows = Finding.objects.select_related("run__agent", "assignee", "wait")
    return rows.defer("payload", "run__input", "run__result", "run__error")
