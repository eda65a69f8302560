"""How a parent's children are getting on, in a few queries however many they are."""

from dataclasses import dataclass

from django.db.models import Count, Exists, OuterRef, Q, Subquery

from runs.choices import Status
from runs.finding_codes import FindingCode
from runs.models import Finding, Run
from runs.models.run import FINDING_ORDER

LISTED = 10
LISTED_IN_NEED = 20


@dataclass(frozen=True, kw_only=True)
class Progress:
    total: int = 0
    completed: int = 0
    abandoned: int = 0
    running: int = 0
    held: int = 0
    not_begun: int = 0
    need_person: int = 0
    # 1 if the parent is suspended until one of them ends.
    is_awaited: int = 0
    # The first of those that need a person, each with why.
    in_need: tuple[tuple[Run, str], ...] = ()
    newest: tuple[Run, ...] = ()

    @property
    def ended(self) -> int:
        return self.completed + self.abandoned

    @property
    def listed(self) -> list[Run]:
        return [*(child for child, _ in self.in_need), *self.newest]

    @property
    def counts(self) -> list[tuple[int, str]]:
        waiting = self.total - self.ended - self.running - self.held - self.not_begun
        named = [
            (self.completed, "completed"),
            (self.running, "running"),
            (waiting, "waiting"),
            (self.not_begun, "not begun"),
            (self.held, "held"),
            (self.abandoned, "abandoned"),
        ]
        return [(count, name) for count, name in named if count]


def progress(run: Run) -> Progress:
    children = Run.objects.filter(parent=run.id).only("key", "status")
    still_open = Finding.objects.filter(run=OuterRef("id"), closed_at=None)
    in_need = Q(status=Status.ABANDONED, acknowledged_at=None) | Q(Exists(still_open))
    by_status = (Status.COMPLETED, Status.ABANDONED, Status.RUNNING, Status.HELD)
    counts = children.aggregate(
        total=Count("id"),
        not_begun=Count("id", filter=Q(epoch=0) & ~Q(status__in=by_status)),
        is_awaited=Count("id", filter=Q(id=run.awaited_id)),
        need_person=Count("id", filter=in_need),
        **{status.value: Count("id", filter=Q(status=status)) for status in by_status},
    )
    if not counts["total"]:
        return Progress()
    code = Subquery(still_open.order_by(*FINDING_ORDER).values("code")[:1])
    first = children.filter(in_need).annotate(code=code).order_by("created_at", "key")[:LISTED_IN_NEED]
    return Progress(
        **counts,
        in_need=tuple((child, _why(vars(child)["code"])) for child in first),
        newest=tuple(children.exclude(in_need).order_by("-created_at", "-key")[:LISTED]),
    )


def _why(code: str | None) -> str:
    return FindingCode(code).entry.wording.label if code else "Abandoned, to clean up"
