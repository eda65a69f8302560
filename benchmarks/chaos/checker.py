"""Compares what the provider counted and the journal says with what Safepoint shows. Pure.

It imports nothing of Safepoint's, so a wrong rule there cannot excuse itself here.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatch
from typing import Any

from benchmarks.chaos import schedule
from benchmarks.chaos.schedule import PAYOUT, UNSTABLE, VOUCHER, Name, effects_of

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
    # Those that still stand.
    pauses: list[Json]
    limit: Json
    # Of all the reconciliations.
    job_items: list[Json]

    @property
    def effects(self) -> dict[Name, Json]:
        """A call with an unstable key may have several records. The applied one stands for them."""
        return {_name_of(e): e for e in sorted(self.all_effects, key=lambda e: e["state"] == "applied")}

    @property
    def all_effects(self) -> list[Json]:
        return [effect for run in self.runs.values() for effect in run["effects"]]

    @property
    def ticket_runs(self) -> list[Json]:
        return [run for run in self.runs.values() if run["entry"] == "support"]

    def noted(self, *kinds: str) -> list[Json]:
        return [entry for entry in self.journal if entry["kind"] in kinds]

    def events(self, kind: str) -> list[Json]:
        return [event for run in self.runs.values() for event in run["events"] if event["kind"] == kind]


def duplicates(record: Record) -> Iterator[str]:
    """Even one that Safepoint reported fails, since this provider never delivers after settle time."""
    for name, receipts in record.receipts.items():
        if len(receipts) > 1:
            yield f"The provider applied {_said(name)} {len(receipts)} times."


def losses(record: Record) -> Iterator[str]:
    effects = record.effects
    for run, name, given in _final_receipts(record):
        if given is None and name[0] == VOUCHER and name not in record.receipts:
            continue
        if given not in record.receipts.get(name, ()):
            yield f"Run {run['key']} completed without the provider's receipt for {_said(name)}."
        elif effects.get(name, {}).get("state") != "applied":
            yield f"Run {run['key']} completed, and {_said(name)} is not applied in the ledger."


def _final_receipts(record: Record) -> Iterator[tuple[Json, Name, str | None]]:
    """A child's is in its parent's result."""
    errands = {entry["run_id"]: tuple(entry["name"]) for entry in record.noted("start") if "name" in entry}
    for run in (run for run in record.runs.values() if run["status"] == "completed"):
        if run["id"] in errands:
            yield run, errands[run["id"]], run["result"]
        elif run["entry"] == "support":
            for name, given in zip(effects_of(int(run["key"])), run["result"]["receipts"], strict=True):
                yield run, name, given


def missing_writes(record: Record) -> Iterator[str]:
    """By the history where it can be, since a later look-up or replay would mend the tables."""
    effects = record.effects
    names = {effect["id"]: _name_of(effect) for effect in record.all_effects}
    starts = Counter(names.get(event["details"]["effect"]) for event in record.events("effect_started"))
    outcomes = (event["details"] for event in record.events("effect_outcome"))
    reported = {details["effect"] for details in outcomes if details["outcome"] == "applied"}
    calls = Counter(tuple(entry["name"]) for entry in record.noted("intent"))
    for name, count in calls.items():
        if (stored := starts[name]) < count:
            yield f"{_said(name)} was cleared to be sent {count} times, and the history has {stored}."
    for entry in record.journal:
        if entry["kind"] not in ("intent", "pause", "outage"):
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
    for ticket in sorted(set(range(record.tickets)) - {int(run["key"]) for run in record.ticket_runs}):
        yield f"Ticket {ticket} has no run."
    for run in record.runs.values():
        if run["status"] != "completed" or run["findings"]:
            findings = ", ".join(finding["code"] for finding in run["findings"]) or "no finding"
            yield f"Run {run['key']} is {run['status']}, with {findings}."


def broken_pauses(record: Record) -> Iterator[str]:
    for pause in record.noted("pause"):
        for send in _sends_within(record, pause["span"], pause["covers"]):
            yield f"{_said(send['name'])} was cleared to be sent under a pause."
    for pause in record.pauses:
        if not pause["breaker"]:
            yield f"Pause {pause['id']} was lifted, and still stands."


def broken_breaker(record: Record) -> Iterator[str]:
    outages = record.noted("outage")
    if not any(outage["tripped"] for outage in outages):
        yield "The breaker did not trip in the outage."
    for outage in outages:
        for one, other in itertools.combinations(_sends_within(record, outage["span"], PAYOUT), 2):
            moments = one["span"] + other["span"]
            if max(moments) - min(moments) < schedule.TRIAL_SECONDS:
                yield f"The breaker let {_said(one['name'])} and {_said(other['name'])} through together."
    if any(pause["breaker"] and pause["effect"] == PAYOUT for pause in record.pauses):
        yield "The breaker still stands, though the provider answers."


def _sends_within(record: Record, span: list[float], pattern: str) -> list[Json]:
    """Those that were both asked for and cleared in that time."""
    covered = (send for send in record.noted("intent") if fnmatch(send["name"][0], pattern))
    return [send for send in covered if span[0] < send["span"][0] and send["span"][1] < span[1]]


def broken_limit(record: Record) -> Iterator[str]:
    given = sum(len(receipts) for name, receipts in record.receipts.items() if name[0] == VOUCHER)
    cents, used, at_most = given * schedule.VOUCHER_CENTS, record.limit["used"], record.limit["at_most"]
    if cents > float(at_most):
        yield f"The provider gave out {cents} cents, and the limit is {at_most}."
    if cents != float(used):
        yield f"The provider gave out {cents} cents, and the limit counts {used}."


def broken_jobs(record: Record) -> Iterator[str]:
    """A job's item and its decision must commit together. The other checks see a wrong decision."""
    if pending := sum(item["outcome"] == "pending" for item in record.job_items):
        yield f"A reconciliation has {pending} decisions left to make."
    done = Counter(item["effect_id"] for item in record.job_items if item["outcome"] == "done")
    decided = Counter(event["details"]["effect"] for event in record.events("resolved"))
    for effect in (effect for effect in record.all_effects if effect["name"] == PAYOUT):
        if (said := done[effect["id"]]) != (found := decided[effect["id"]]):
            yield f"Jobs decided {_said(_name_of(effect))} {said} times, and the history has {found}."


def wrong_children(record: Record) -> Iterator[str]:
    for run in (run for run in record.ticket_runs if run["status"] == "completed"):
        children = [child for child in record.runs.values() if child["parent_id"] == run["id"]]
        if len(children) != (asked := len(schedule.of_children(int(run["key"])))):
            yield f"Run {run['key']} asked for {asked} children, and has {len(children)}."
        if any(not child["finished_at"] or _end(child) > _end(run) for child in children):
            yield f"Run {run['key']} completed before one of its children."


def wrong_replay_holds(record: Record) -> Iterator[str]:
    answered = [entry for entry in record.noted("outcome", "result") if entry["name"][0] == UNSTABLE]
    keys = Counter(run_id for run_id, _ in {(entry["run_id"], entry["reference"]) for entry in answered})
    for run in record.runs.values():
        opened = {event["details"]["code"] for event in run["events"] if event["kind"] == "finding_opened"}
        if "replay_diverged" in opened and not any(effect["name"] == UNSTABLE for effect in run["effects"]):
            yield f"Run {run['key']} was held as `replay_diverged`, though its replay is stable."
        elif "replay_diverged" not in opened and keys[run["id"]] > 1:
            yield f"Run {run['key']} was answered under {keys[run['id']]} keys for one call, and never held."


def audit_differences(record: Record) -> Iterator[str]:
    if record.audit_status:
        yield from record.audit_output.splitlines() or ["`safepoint audit` failed, and said nothing."]


CHECKS: dict[str, Callable[[Record], Iterator[str]]] = {
    "No duplicate": duplicates,
    "No loss": losses,
    "No acknowledged write missing": missing_writes,
    "No stuck run": stuck_runs,
    "Pauses hold": broken_pauses,
    "The breaker trips, holds and lifts": broken_breaker,
    "The limit holds": broken_limit,
    "Jobs finish, and decide once": broken_jobs,
    "Each child runs once": wrong_children,
    "Just the unstable replays are held": wrong_replay_holds,
    "History and tables agree": audit_differences,
    "No 500": lambda record: iter(record.server_errors),
}


def check(record: Record) -> dict[str, list[str]]:
    """What each check found wrong."""
    return {title: list(look(record)) for title, look in CHECKS.items()}


def _name_of(effect: Json) -> Name:
    return (effect["name"], *effect["key"][:2])


def _end(run: Json) -> datetime:
    return datetime.fromisoformat(run["finished_at"])


def _said(name: Name) -> str:
    return " ".join(name)
