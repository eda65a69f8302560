"""Compares what the provider counted and the journal says with what Safepoint shows. Pure.

It imports nothing of Safepoint's, so a wrong rule there cannot excuse itself here.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.chaos.schedule import Name, effects_of

Json = dict[str, Any]


@dataclass
class Record:
    """All that is known when the run is over."""

    tickets: int
    receipts: dict[Name, list[str]]
    journal: list[Json]
    # By id, as the API gives them, with their `effects`, `premises`, `events` and checkpoints' `states`.
    runs: dict[str, Json]
    audit_status: int
    audit_output: str
    server_errors: list[str]

    @property
    def effects(self) -> dict[Name, Json]:
        return {(e["name"], *e["key"]): e for run in self.runs.values() for e in run["effects"]}

    def events(self, kind: str) -> list[Json]:
        return [event for run in self.runs.values() for event in run["events"] if event["kind"] == kind]


def duplicates(record: Record) -> Iterator[str]:
    """Even one that Safepoint reported fails, since this provider never delivers after settle time."""
    for name, receipts in record.receipts.items():
        if len(receipts) > 1:
            yield f"The provider applied {_said(name)} {len(receipts)} times."


def losses(record: Record) -> Iterator[str]:
    effects = record.effects
    for run in record.runs.values():
        if run["status"] == "completed":
            for name, given in zip(effects_of(int(run["key"])), run["result"]["receipts"], strict=True):
                if given not in record.receipts.get(name, ()):
                    yield f"Run {run['key']} completed with a receipt for {_said(name)} that nobody issued."
                elif effects.get(name, {}).get("state") != "applied":
                    yield f"Run {run['key']} completed, and {_said(name)} is not applied in the ledger."


def missing_writes(record: Record) -> Iterator[str]:
    """By the history where it can be, since a later look-up or replay would mend the tables."""
    effects = record.effects
    starts = Counter(event["details"]["effect"] for event in record.events("effect_started"))
    outcomes = (event["details"] for event in record.events("effect_outcome"))
    reported = {details["effect"] for details in outcomes if details["outcome"] == "applied"}
    calls = Counter(tuple(entry["name"]) for entry in record.journal if entry["kind"] == "intent")
    for name, count in calls.items():
        if (stored := starts[effects.get(name, {}).get("id")]) < count:
            yield f"{_said(name)} was cleared to be sent {count} times, and the history has {stored}."
    for entry in record.journal:
        if entry["kind"] != "intent":
            run = record.runs.get(entry["run_id"])
            if run is None or not _is_kept(entry, run, effects, reported):
                yield f"This was acknowledged, and is not there: {entry}"


def _is_kept(entry: Json, run: Json, effects: dict[Name, Json], reported: set[str]) -> bool:
    match entry["kind"]:
        case "start":
            return bool(run["key"] == entry["key"])
        case "premise":
            return any((p["name"], p["value"]) == (entry["name"], entry["value"]) for p in run["premises"])
        case "step":
            # The result shows the value that the step gave in the end.
            is_stored = any(event["kind"] == "step" for event in run["events"])
            return is_stored and (run["result"] is None or run["result"]["draft"] == entry["value"])
        case "result" | "outcome":
            effect = effects.get(tuple(entry["name"]), {})
            is_stored = (effect.get("state"), effect.get("result")) == ("applied", entry["receipt"])
            return is_stored and (entry["kind"] == "result" or effect["id"] in reported)
        case "checkpoint":
            return any(state["mark"] == entry["mark"] for state in run["states"])
        case "decision":
            return any(event["details"].get("note") == entry["note"] for event in run["events"])
        case "completion":
            return (run["status"], run["epoch"]) == ("completed", entry["epoch"])
    raise ValueError(f"The journal has an entry of no known kind: {entry}")


def stuck_runs(record: Record) -> Iterator[str]:
    by_key = {run["key"]: run for run in record.runs.values()}
    for ticket in range(record.tickets):
        run = by_key.get(str(ticket))
        if run is None:
            yield f"Ticket {ticket} has no run."
        elif run["status"] != "completed" or run["findings"]:
            findings = ", ".join(finding["code"] for finding in run["findings"]) or "no finding"
            yield f"Run {ticket} is {run['status']}, with {findings}."


def audit_differences(record: Record) -> Iterator[str]:
    if record.audit_status:
        yield from record.audit_output.splitlines() or ["`safepoint audit` failed, and said nothing."]


CHECKS: dict[str, Callable[[Record], Iterator[str]]] = {
    "No duplicate": duplicates,
    "No loss": losses,
    "No acknowledged write missing": missing_writes,
    "No stuck run": stuck_runs,
    "History and tables agree": audit_differences,
    "No 500": lambda record: iter(record.server_errors),
}


def check(record: Record) -> dict[str, list[str]]:
    """What each check found wrong."""
    return {title: list(look(record)) for title, look in CHECKS.items()}


def _said(name: Name) -> str:
    return " ".join(name)
