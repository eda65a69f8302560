"""The routes behind LangGraph's checkpointer. A thread is named by its key, which is unique for its agent."""

from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path

from core.errors import Invalid
from core.http.api.views import Action, Listing, Reading, Unmasked
from core.models import Agent, Role
from core.text import digest_of
from runs.api import thread_fields as fields
from runs.api.base import RunRoute
from runs.choices import EventKind
from runs.langgraph import reading, upkeep, writing
from runs.langgraph.locks import Writer
from runs.models import Thread, ThreadCheckpoint


class ThreadRoute(RunRoute):
    caller = "anyone"

    def threads(self, query: dict[str, Any]) -> QuerySet[Thread]:
        found = Thread.objects.visible_to(self.token.owner)
        if "agent" in query:
            found = found.filter(agent__name=query["agent"])
        elif not isinstance(self.token.owner, Agent):
            raise Invalid("agent", "Name the agent whose threads these are.")
        return found.filter(key_digest=digest_of(query["thread"])) if "thread" in query else found

    def checkpoints(self, query: dict[str, Any]) -> QuerySet[ThreadCheckpoint]:
        rows = reading.checkpoints(self.threads(query), query.get("namespace"), query.get("checkpoint"))
        return rows.select_related("thread")


class FencedAction(RunRoute, Action):
    """With `run_id` and `epoch`, answers 409 `lease_lost` once that lease has ended."""

    caller, gives = "agent", fields.DoneSerializer

    def act(self, data: dict[str, Any]) -> Any:
        return self.write(Writer(self.agent, data.pop("run_id", None), data.pop("epoch", 0)), data) or {}

    def write(self, writer: Writer, data: dict[str, Any]) -> Any:
        raise NotImplementedError


def _place(data: dict[str, Any]) -> writing.Place:
    return writing.Place(data.pop("thread"), data.pop("namespace"), data.pop("checkpoint"))


class Threads(ThreadRoute, Listing):
    """Threads, newest first; with `run_id`, those to which that run wrote."""

    filters, gives, order = fields.ThreadsQuery, fields.ThreadSerializer, ("-created_at", "id")

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        found = Thread.objects.visible_to(self.token.owner).select_related("agent")
        return found.filter(writers__run=query["run_id"]) if "run_id" in query else found


class ThreadCheckpoints(Unmasked, ThreadRoute, Listing):
    """Checkpoints without their values, newest first."""

    filters, gives, order = fields.CheckpointsQuery, fields.OutlineSerializer, ("-id",)
    payloads = ("metadata",)

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        rows = self.checkpoints(query).defer("data")
        return reading.before(rows, query["before"]) if "before" in query else rows


class ThreadState(Unmasked, ThreadRoute, Reading):
    """One checkpoint with its values and writes. `found` is null if there is none."""

    filters, gives = fields.CheckpointQuery, fields.FoundSerializer

    def read(self, query: dict[str, Any]) -> Any:
        row = self.checkpoints(query).first()
        return {"found": row and {"outline": row, **vars(reading.contents(row))}}


class ThreadHistory(Unmasked, ThreadRoute, Reading):
    """For each `channel`, its value at the nearest ancestor that has one, and the writes since."""

    filters, gives = fields.HistoryQuery, fields.ContentsSerializer

    def read(self, query: dict[str, Any]) -> Any:
        row = self.checkpoints(query).first()
        return reading.history(row, query["channel"]) if row else reading.CheckpointContents({}, [])


class SaveThread(FencedAction):
    """Store a checkpoint. Answers 409 `values_needed` if a channel comes without a value that is needed."""

    takes, gives = fields.ThreadCheckpointInput, fields.ThreadIdSerializer  # type: ignore[assignment]

    def write(self, writer: Writer, data: dict[str, Any]) -> Any:
        return writing.save_checkpoint(writer, _place(data), **data)


class SaveWrites(FencedAction):
    """Store what one task wrote after a checkpoint."""

    takes, gives = fields.WritesInput, fields.ThreadIdSerializer  # type: ignore[assignment]

    def write(self, writer: Writer, data: dict[str, Any]) -> Any:
        return writing.save_writes(writer, _place(data), **data)


class CopyThread(FencedAction):
    """Copy a thread to a new key. Answers 409 `thread_exists` if that is taken."""

    takes = fields.CopyInput

    def write(self, writer: Writer, data: dict[str, Any]) -> None:
        upkeep.copy(writer, data["thread"], data["to"])


class DeleteThreads(FencedAction):
    """Delete threads; or with `keep_latest`, what their latest checkpoints do not need."""

    takes = fields.DeleteInput

    def write(self, writer: Writer, data: dict[str, Any]) -> None:
        (upkeep.keep_latest if data["keep_latest"] else upkeep.delete)(writer, data["threads"])


class DeleteInvocations(FencedAction):
    """Delete the checkpoints of these invocations. Answers 409 `history_needed` if others rest on them."""

    takes = fields.InvocationsInput

    def write(self, writer: Writer, data: dict[str, Any]) -> None:
        upkeep.delete_invocations(writer, data["invocations"])


class EraseThread(RunRoute, Action):
    """Erase a thread. An unfinished run that wrote to it then gets 409 `thread_erased`."""

    caller, gives = Role.ADMINISTRATOR, fields.DoneSerializer

    def act(self, data: dict[str, Any]) -> Any:
        upkeep.erase(self.member, get_object_or_404(Thread.objects.visible_to(self.member), id=self.id))
        return {}


class Plan(RunRoute, Reading):
    """How often the run was replanned or rewound. State kept elsewhere is stale if this has risen."""

    caller, gives = "anyone", fields.PlanSerializer

    def read(self, query: dict[str, Any]) -> Any:
        return {
            "replans": self.visible_run()
            .events.filter(kind__in=[EventKind.REPLANNED, EventKind.REWOUND])
            .count()
        }


urlpatterns = [
    path("threads", Threads.as_view()),
    path("threads/checkpoints", ThreadCheckpoints.as_view()),
    path("threads/state", ThreadState.as_view()),
    path("threads/history", ThreadHistory.as_view()),
    path("threads/save", SaveThread.as_view()),
    path("threads/writes", SaveWrites.as_view()),
    path("threads/copy", CopyThread.as_view()),
    path("threads/delete", DeleteThreads.as_view()),
    path("threads/delete-invocations", DeleteInvocations.as_view()),
    path("threads/<uuid:id>/erase", EraseThread.as_view()),
    path("runs/<uuid:id>/plan", Plan.as_view()),
]
