"""The routes that show runs. An agent sees its own; a person sees their project's."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from core.errors import Invalid
from core.http.api.pages import past_cursor
from core.http.api.views import Listing, Reading
from core.http.limits import reads
from core.models import Role
from core.text import digest_of
from effects.models import Effect, Premise
from runs.api import escalation_facts, inputs, outputs, workers
from runs.api.base import RunRoute, for_listing
from runs.checkpoints import store
from runs.choices import Status
from runs.decisions import cleanup
from runs.models import Finding, Run
from runs.reports import ledger, queue, search
from runs.reports.briefing import briefing


class Runs(workers.StartRun, Listing):
    """GET lists runs, newest first. POST leaves one for a worker, unless its key has a run already."""

    filters, gives, order = inputs.RunsQuery, outputs.RunSerializer, ("-created_at", "id")
    payloads = ("result",)

    def needed_caller(self) -> Any:
        return Role.OPERATOR if self.request.method == "POST" and self.token.membership else "anyone"

    def order_for(self, query: dict[str, Any]) -> tuple[str, ...]:
        # Under a backlog, workers that took the newest first would never reach the oldest.
        return ("restart_at", "id") if query.get("due") else self.order

    def rows(self, query: dict[str, Any]) -> QuerySet[Run]:
        runs: QuerySet[Run] = Run.objects.visible_to(self.token.owner)
        if query.get("status"):
            runs = runs.filter(status__in=query["status"])
        if "agent" in query:
            runs = runs.filter(agent=ledger.agent_named(self.token.owner, query["agent"]))
        if query.get("entry"):
            runs = runs.filter(entry__in=query["entry"])
        if "key" in query:
            runs = runs.filter(key_digest=digest_of(query["key"]))
        if "parent_id" in query:
            runs = runs.filter(parent=query["parent_id"])
        if "thread" in query:
            runs = runs.filter(turns__thread_digest=digest_of(query["thread"]))
        if "label" in query:
            runs = runs.filter(label_rows__text=query["label"])
        if query.get("due"):
            runs = runs.filter(restart_at__lte=timezone.now())
        if query.get("unacknowledged"):
            runs = runs.filter(status=Status.ABANDONED, acknowledged_at=None)
        if "q" in query:
            runs = self._matching(runs, query)
        return for_listing(runs)

    def _matching(self, runs: QuerySet[Run], query: dict[str, Any]) -> QuerySet[Run]:
        project_id, text = self.token.owner.project_id, query["q"]
        if query.get("due"):
            return runs.filter(search.matching(project_id, text))
        unseen = past_cursor(self.request, runs, self.order)
        return search.newest(unseen, project_id, text, query["limit"] + 1).rows


class OneRun(RunRoute, Reading):
    """A run, with its open findings and the evidence token for a decision on them."""

    caller = "anyone"
    gives = outputs.WholeRunSerializer

    def read(self, query: dict[str, Any]) -> Run:
        return self.visible_run()


class Effects(workers.DeclareEffect, Listing):
    """GET lists the run's effects. POST asks to send one: make the call only on `send`, and at once."""

    lists, order = outputs.EffectSerializer, ("created_at", "id")
    payloads = reads.payloads_of(Effect)

    def needed_caller(self) -> Any:
        return "agent" if self.request.method == "POST" else "anyone"

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        return self.visible_run().effects


class Premises(workers.RecordPremise, Listing):
    """GET lists the run's premises. POST records one, and answers with the value that the code should use."""

    lists, order = outputs.CheckedPremiseSerializer, ("seq", "id")
    payloads = reads.payloads_of(Premise)

    def needed_caller(self) -> Any:
        return "agent" if self.request.method == "POST" else "anyone"

    def rows(self, query: dict[str, Any]) -> QuerySet[Premise]:
        return Premise.objects.filter(run_id=self.visible_run().id)


class Events(RunRoute, Listing):
    """The run's history, oldest first."""

    caller = "anyone"
    gives, order = outputs.EventSerializer, ("seq",)
    payloads = ("payload",)

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        return self.visible_run().events.all()


class State(RunRoute, Reading):
    """The run's checkpoint now, or just after the event `at`."""

    caller = "anyone"
    filters, gives = inputs.StateQuery, outputs.StateSerializer

    def read(self, query: dict[str, Any]) -> Any:
        run = self.visible_run()
        if query.get("at", 0) > run.seq:
            raise Invalid("at", f"The run's last event is {run.seq}.")
        return store.at(run, query.get("at")) or {}


class Briefing(RunRoute, Reading):
    """Plain text for a model: what is done, what is owed, what changed, what people said."""

    caller = "anyone"
    gives = outputs.BriefingSerializer

    def read(self, query: dict[str, Any]) -> Any:
        return {"text": briefing(self.visible_run())}


class Cleanup(RunRoute, Listing):
    """The effects that the run applied, newest first, and how far each has been dealt with."""

    caller = "anyone"
    gives, order = outputs.CleanupSerializer, ("-seq", "id")
    payloads = reads.payloads_of(Effect)

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        return cleanup.applied_effects(self.visible_run())


class Escalations(RunRoute, Listing):
    """Open findings, oldest first, each with the evidence and the facts for a decision on it."""

    caller = Role.VIEWER
    filters, gives = inputs.EscalationsQuery, escalation_facts.WholeEscalationSerializer
    order = ("opened_at", "id")
    payloads = ("effect__request", "wait__value")

    def rows(self, query: dict[str, Any]) -> QuerySet[Finding]:
        only = {name: query[name] for name in ("view", "code", "q") if name in query}
        found = queue.escalations(self.member, timezone.now(), **only)
        page = past_cursor(self.request, found, self.order).order_by(*self.order)[: query["limit"]]
        escalation_facts.judge_due(page)
        return escalation_facts.with_facts(found)
