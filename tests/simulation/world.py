"""One simulated life. Each public method that `play` names is a move, and any move is legal at any time."""

import itertools
import uuid
from collections import Counter, namedtuple
from contextlib import contextmanager
from copy import deepcopy
from datetime import UTC, datetime
from functools import partial
from unittest import mock

from django.db import OperationalError, connection

from core.db.sql import running
from core.models import Role
from runs import tasks
from runs.engine import restore_hold
from tests.simulation import backups, operators
from tests.simulation import scenario as s
from tests.simulation.checker import Checker
from tests.simulation.promises import require
from tests.simulation.provider import Provider
from tests.simulation.story import Exchange
from tests.simulation.workers import Worker
from tests.support.api import Agent, Person

PEOPLE = ("first", "second")
POLLER = "poller"
# The names of the runs that undo effects, in the order in which they begin.
UNDO_RUNS = "UVWXYZ"
HEARTBEAT_SECONDS = 25
# Two requests never share a moment, as they would on a stopped clock.
TICK_SECONDS = 0.001
ENDING_ROUNDS = 8
MOST_REQUESTS = 600
_FINISHED = ("completed", "abandoned")
_PATHS = {
    "claim": "/runs/claim",
    "changes": "/changes",
    "outcome": "/effects/{subject}/outcome",
    "resolve": "/effects/{subject}/resolve",
    "answer": "/checks/{subject}/answer",
    "undo": "/effects/{subject}/undo",
    "lift": "/restores/{subject}/lift",
    "pause": "/pauses",
    "unpause": "/pauses/{subject}/lift",
}
Undo = namedtuple("Undo", "key identity")


class World:
    def __init__(self, scenario, clock):
        self.scenario, self.clock, self.now = scenario, clock, 1.0
        self.provider = Provider(scenario)
        self.trace, self.log, self.tally = [], [], Counter()
        self.checker = Checker(scenario, self.provider, self.tally)
        project = f"life-{uuid.uuid4().hex}"
        self.agent, self.people = Agent(project=project), {name: Person(name, project) for name in PEOPLE}
        self.people["admin"] = admin = Person("admin", project, Role.ADMINISTRATOR)
        if scenario.two_people:
            assert admin.post("/profiles", {"agent": "support", "second_person": scenario.two_people}).ok
        if scenario.breaker != s.USUAL_BREAKER:
            assert admin.post("/profiles", {"agent": "support", "breaker": scenario.breaker}).ok
        self.ids, self.names, self.statuses, self.undos = {}, {}, {}, {}
        # A slot such as "A1" -> its process, and a person -> what they are about to decide.
        self.workers, self.minds = {}, {}
        self.looks_fail = False
        self._words, self._replied, self._backup = Counter(), set(), None

    def play(self, move):
        self.trace.append(move)
        self.log.append(f"{self.now:9.3f} {move}")
        getattr(self, move[0])(*move[1:])
        self.checker.effects.count()

    def work(self, slot, until, temper="careful", fates=(), mishaps=()):
        """Let the slot's process go on, or start one. It then stays frozen until it is named again."""
        if slot[0] in UNDO_RUNS and slot[0] not in self.ids:
            return
        if slot not in self.workers:
            self.workers[slot] = Worker(self, None if slot == POLLER else slot[0], temper)
        worker = self.workers[slot]
        worker.fates, worker.mishaps = list(fates), list(mishaps)
        if not worker.go_on(until):
            del self.workers[slot]

    def drive(self, slot, until, temper="careful", fates=(), mishaps=()):
        """Like `work`, but each obstacle is cleared at the first moment that the server allows."""
        for _ in range(6):
            self.work(slot, until, temper, fates, mishaps)
            worker, mishaps = self.workers.get(slot), ()
            if worker and worker.point == until:
                return
            if worker and worker.point == "waiting":
                self._wait_out(worker)
            elif not worker and self.statuses.get(slot[0]) in (None, *_FINISHED):
                return
            elif not worker:
                self.help(slot[0], patient=True)
                self.wait(s.SLEEP_SECONDS if self.statuses[slot[0]] == "suspended" else 0)

    def kill(self, slot, orderly=False):
        if (worker := self.workers.pop(slot, None)) and orderly:
            worker.say("release")

    def wait(self, seconds, sweeps=0, beating=False):
        """Without `beating`, every process is frozen whole. A sweep may be lost, or delivered twice."""
        while beating and seconds > HEARTBEAT_SECONDS:
            seconds -= HEARTBEAT_SECONDS
            self._tick(HEARTBEAT_SECONDS)
            for worker in self.workers.values():
                worker.say("heartbeat")
        self._tick(seconds)
        for _ in range(sweeps):
            tasks.sweep()

    def look(self, person, run, wish="help"):
        self.minds[person] = operators.look(self, run, wish)

    def decide(self, person):
        decision = self.minds.pop(person, None)
        return decision and self.post(**decision, actor=person, once=self.new_word("key-"))

    def help(self, run, wish="help", patient=False):
        """A person does whatever the run needs, with no pause but for settle time."""
        people = itertools.cycle(PEOPLE)
        person = next(people)
        for _ in range(8):
            self.look(person, run, wish)
            reply = self.decide(person)
            if reply and reply.code == "not_settled" and patient:
                self.wait(reply["retry_after"])
            elif reply and reply.code == "second_person_needed":
                person = next(people)
            elif not reply or reply.code or wish not in ("help", "replan") or reply.get("status") == "ready":
                return

    def edit(self, reported):
        self.provider.total += 1
        if reported:
            self.post(None, "changes", {"resource": s.RESOURCE})

    def meddle(self):
        """Somebody else edits the very field that the effects change."""
        self.provider.status = self.new_word("edited ")

    def limit(self, per, sends, by_sum):
        """An administrator allows this many sends, or their usual sum. With no `per`, there is no limit."""
        amount = {"sum": "cents", "at_most": 100 * sends} if by_sum else {"at_most": sends}
        limits = [{"effect": "*", "per": per, **amount}] if per else []
        assert self.people["admin"].post("/profiles", {"agent": "support", "limits": limits}).ok
        self.checker.limits.limit = next(iter(limits), None)

    def back_up(self):
        self._backup = backups.copy(), self._copied((self.checker, self.ids, self.statuses, self._replied))

    def restore(self):
        """The server forgets all since the backup. The provider, the workers and the people do not."""
        if self._backup:
            rows, known = self._backup
            backups.put_back(rows)
            self._tick(TICK_SECONDS)
            restore_hold.mark()
            lost = self.checker
            self.checker, self.ids, self.statuses, self._replied = self._copied(known)
            self.checker.restored(lost)

    def lift(self, keep_held=False):
        for restore in self.get("/restores")["results"][:1]:
            body = {"note": "I have read the provider's records.", "keep_held": keep_held}
            self.post(None, "lift", body, subject=restore["id"], actor="admin")

    def pause(self, effect):
        """With no effect, the whole agent."""
        what = {"effect": effect} if effect else {"agent": "support"}
        self.post(None, "pause", {"note": "Something is wrong.", **what}, actor=PEOPLE[0])

    def unpause(self, most=None):
        """Lift the oldest pauses, the breaker's too. Once none stands, no run may still wait for one."""
        standing = self.get("/pauses")["results"]
        for pause in standing[:most]:
            self.post(None, "unpause", {}, subject=pause["id"], actor=PEOPLE[1])
        if standing and not standing[most or len(standing) :]:
            for run in self.get("/runs", status="suspended")["results"]:
                require(run["wake_at"], 4, f"run {run['key']} waits for a pause that is lifted")

    def break_looks(self, broken):
        self.looks_fail = broken

    def desert(self):
        """Every worker is gone. The sweep alone must put each run in front of a person."""
        self.workers.clear()
        for seconds in (s.SLEEP_SECONDS, self.scenario.settle_seconds, *[s.CHECK_WAIT_SECONDS] * 2):
            self.wait(seconds + 1, sweeps=1)
        queued = {finding["run_id"] for finding in self.get("/escalations")["results"]}
        at_rest = (*_FINISHED, "suspended") if self.get("/pauses")["results"] else _FINISHED
        for run, run_id in self.ids.items():
            told = run_id in queued or self.get(f"/runs/{run_id}")["status"] in at_rest
            require(told, 4, f"run {run} is stuck, and nobody is told")

    def end(self):
        """Nothing fails any more. Every run must come to an end, and then the books must agree."""
        self.looks_fail = False
        self._finish_runs()
        for slot in sorted(self.workers):
            self.work(slot, "end")
        # A thawed worker may have begun a run that a restore had forgotten.
        self._finish_runs()
        self.wait(self.scenario.settle_seconds + s.LEASE_SECONDS, sweeps=1)
        self._audit()

    def close(self):
        backups.wipe()

    def new_word(self, stem):
        self._words[stem] += 1
        return f"{stem}{self._words[stem]}"

    def listed(self, run, what):
        return self.get(f"/runs/{self.ids[run]}/{what}", limit=1000)["results"]

    def get(self, path, **query):
        self._tick(TICK_SECONDS)
        self.tally["requests"] += 1
        reply = (self.agent if path == "/checks" else self.people[PEOPLE[0]]).get(path, **query).ok
        self._note_run(reply)
        return reply

    def post(self, run, route, body, *, once=None, dies_at=None, run_id=None, **seen):
        """With `dies_at`, the server dies at that query of the request, which is then sent again."""
        self._tick(TICK_SECONDS)
        caller = self.people.get(seen.get("actor"), self.agent)
        path = _PATHS.get(route, f"/runs/{run_id or self.ids.get(run)}/{route}").format(**seen)
        reply = None
        if dies_at is not None:
            with _dying_at(dies_at):
                reply = caller.post(path, body, once=once)
        if reply is None or reply.status == 503:
            self.tally["server deaths"] += reply is not None
            reply = caller.post(path, body, once=once)
        said = reply.code or reply.get("action") or reply.get("outcome") or "ok"
        codes = [finding["code"] for finding in reply.get("findings", ())]
        brief = {
            name: body[name] for name in ("epoch", "request", "attempt", "outcome", "value") if name in body
        }
        self.log.append(f"{self.now:9.3f}     {run} {route} {brief} -> {said} {codes or ''}")
        # What a restore has forgotten cannot be found.
        is_forgotten = self.checker.records.restores and reply.status in (400, 404)
        assert reply.status in (200, 409) or is_forgotten, reply
        self.tally.update(["requests", f"{route}: {said}"])
        require(self.tally["requests"] < MOST_REQUESTS, 4, "the runs go round in circles")
        if route == "undo" and not reply.code:
            self._name_undo(reply["key"], self.checker.effects.identities[seen["subject"]])
        self._note_run(reply.get("run") or reply)
        if once not in self._replied:
            exchange = Exchange(run=run, route=route, body=body, reply=reply, at=self.now, **seen)
            if route == "claim" and not reply.code and reply["epoch"] > 1:
                exchange.replans = self._replans(run)
            if reply.code == "run_suspended" and route in ("steps", "checkpoints"):
                stored = [event["seq"] for event in self.listed(run, "events") if event["kind"] == route[:-1]]
                exchange.stored_seq = max(stored, default=None)
            self.checker.see(exchange)
        if once and not reply.code:
            self._replied.add(once)
        return reply

    def _finish_runs(self):
        self.unpause()
        for round_ in range(ENDING_ROUNDS):
            for run in self._unfinished():
                if round_:
                    self.help(run, patient=True)
                self.drive(f"{run} last", "end", self.scenario.last_temper)

    def _copied(self, known):
        return deepcopy(known, {id(lasting): lasting for lasting in (self.provider, self.tally)})

    def _name_undo(self, key, identity):
        if all(undo.key != key for undo in self.undos.values()):
            self.undos[UNDO_RUNS[len(self.undos)]] = Undo(key, identity)

    def _replans(self, run):
        """A policy may replan a run with no word to its worker, so the checker is shown the history's."""
        if "read" not in self.scenario.plan and not self.tally["rewind: ok"]:
            return []
        events = [event for event in self.listed(run, "events") if event["kind"] in ("replanned", "rewound")]
        ages = [(datetime.now(UTC) - datetime.fromisoformat(event["at"])).total_seconds() for event in events]
        return [event | {"at": self.now - age} for event, age in zip(events, ages, strict=True)]

    def _wait_out(self, worker):
        # The server cannot say when another worker's call, or a failing look, will end.
        unforeseen = worker.conflict["retry_after"] < 1 or self.looks_fail
        seconds = s.LEASE_SECONDS if unforeseen else worker.conflict["retry_after"]
        self.wait(4 * seconds if self.looks_fail else seconds, sweeps=int(unforeseen))

    def _note_run(self, shown):
        if "evidence" in shown:
            run = next((run for run, undo in self.undos.items() if undo.key == shown["key"]), shown["key"])
            self.ids[run], self.names[shown["id"]] = shown["id"], run
            if self.statuses.get(run) not in _FINISHED:
                self.statuses[run] = shown["status"]
            self.tally.update(f"finding: {finding['code']}" for finding in shown["findings"])

    def _unfinished(self):
        return [run for run in sorted(self.ids) if self.statuses[run] not in _FINISHED]

    def _tick(self, seconds):
        self.now += seconds
        self.clock.wait(seconds)
        self.provider.reassess_if_overdue(self.now)

    def _audit(self):
        self.checker.effects.count()
        for run in self.ids:
            self.checker.audit_end(run, self.statuses[run], self.now)
        effects = [effect for run in self.ids for effect in self.listed(run, "effects")]
        self.checker.effects.audit(effects, self.get("/escalations")["results"])
        self.checker.audit_histories({run: self.listed(run, "events") for run in self.ids})
        self.tally.update(lives=1, moves=len(self.trace), effects=len(self.provider.commits))


@contextmanager
def _dying_at(number):
    queries = itertools.count()

    def execute(run_query, *arguments, **options):
        if next(queries) >= number:
            raise OperationalError("The server has died.")
        return run_query(*arguments, **options)

    # Compiled SQL does not pass through Django's wrappers.
    compiled = mock.patch.object(running, "_executed", partial(execute, running._executed))
    with connection.execute_wrapper(execute), compiled:
        yield
