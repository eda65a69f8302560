"""A worker process that speaks the REST protocol. Wherever it yields, it can be frozen or killed."""

from tests.simulation import scenario as s
from tests.simulation.provider import Call

# A careful one settles each effect. An impatient one goes on past any that does not succeed at once, like a
# model that works around a failed tool. A forgetful one has a new plan, with no effect in it.
TEMPERS = ("careful", "impatient", "forgetful")
_WAITS = ("checks_needed", "effect_in_flight", "run_busy")


class Halt(Exception):
    pass


class Worker:
    def __init__(self, world, run=None, temper="careful"):
        self.world, self.scenario, self.run, self.temper = world, world.scenario, run, temper
        self.epoch = self.point = self.conflict = None
        self.cents, self.lease_lost = 100, False
        # What is to go wrong next, with its calls and with its requests.
        self.fates, self.mishaps = [], []
        self._life = self._work() if run else self._poll()

    def go_on(self, until):
        """Return whether it is still alive."""
        try:
            for point in self._life:
                self.point = point
                if until in (self.point, "next") or self.point in ("waiting", "reply lost"):
                    return True
        except Halt:
            pass
        return False

    def say(self, route):
        """A heartbeat or a release, which another thread sends."""
        if self.epoch and not self.lease_lost:
            self.lease_lost = bool(self.world.post(self.run, route, {"epoch": self.epoch}).code)

    def _work(self):
        policy = {"max_idle_seconds": self.scenario.idle_seconds, "lease_seconds": s.LEASE_SECONDS}
        policy |= {"fresh_seconds": s.FRESH_SECONDS, "check_wait_seconds": s.CHECK_WAIT_SECONDS}
        grant = yield from self._insist("claim", key=self.run, policy=policy)
        self.epoch = grant["epoch"]
        yield from self._resend(grant["resends"])
        for action in self.scenario.plan:
            if action not in s.EFFECTS:
                yield from self._record(action, grant)
            elif self.temper != "forgetful":
                yield from self._effect(action)
        yield from self._insist("complete")

    def _poll(self):
        yield from self._answer(self.world.get("/checks")["results"])

    def _record(self, action, grant):
        world = self.world
        if action == "read" and grant["premises"]:
            self.cents = grant["premises"][0]["value"]["total"]
        elif action == "read":
            fields = {"name": "order", "key": "1", "value": world.provider.order()}
            fields |= {"on_change": self.scenario.on_change, **self._resource()}
            self.cents = (yield from self._insist("premises", world.now, **fields))["value"]["total"]
            yield "read"
        elif action == "step" and not grant["steps"]:
            yield from self._insist("steps", key="draft", result=world.now)
        elif action == "checkpoint":
            yield from self._insist("checkpoints", state={"written_at": world.now})
        elif action == "sleep":
            yield from self._insist("waits", kind="sleep", key="nap", seconds=s.SLEEP_SECONDS)

    def _resource(self):
        return {"resource": s.RESOURCE} if self.scenario.names_resource else {}

    def _intent(self, name):
        scenario = self.scenario
        return {
            "name": name,
            "key": "1",
            "request": {"cents": self.cents},
            "scope": "project" if name == s.SHARED else "run",
            "changes": ["actions"],
            "settle_seconds": scenario.settle_seconds,
            "needs_approval": scenario.needs_approval,
            "check": {"by": "agent"} if name in scenario.looked_up else None,
            "idempotent_seconds": scenario.key_seconds if name in scenario.keyed else None,
            **self._resource(),
        }

    def _resend(self, effects):
        for name in sorted(effect["name"] for effect in effects):
            yield from self._effect(name, resend=True)

    def _effect(self, name, *, resend=False):
        impatient = self.temper == "impatient" and not resend
        failures = 0
        while failures < 2:
            posted_at = self.world.now
            order = yield from self._post("effects", self._intent(name) | {"resend": resend})
            if order.code:
                if impatient and order.code == "effect_in_flight":
                    return
                yield from self._clear(order, resends=not resend)
                continue
            if order["action"] != "send":
                return
            report = yield from self._call(name, order, posted_at)
            body = {"attempt": order["attempt"], **report}
            effect = yield from self._post("outcome", body, subject=order["id"])
            yield "reported"
            yield from self._answer(effect["checks"])
            if impatient or (effect["state"] != "unknown" and report.get("sent", True)):
                return
            failures += 1
        self.say("release")
        raise Halt

    def _call(self, name, order, posted_at):
        world = self.world
        yield "granted"
        decided_at = world.now
        if decided_at - posted_at >= s.SEND_WINDOW_SECONDS:
            return {"outcome": "not_applied", "sent": False}
        yield "calling"
        call = Call(
            identity=s.identity(self.run, name),
            attempt=order["attempt"],
            key=order["idempotency_key"] if name in self.scenario.keyed else None,
            cents=order["request"]["cents"] if order["resend"] else self.cents,
            decided_at=decided_at,
            made_at=world.now,
        )
        outcome = world.provider.call(call, self.fates.pop(0) if self.fates else "ok")
        yield "called"
        return {"outcome": outcome, **({"result": "receipt"} if outcome == "applied" else {"error": "No"})}

    def _answer(self, checks):
        world = self.world
        for check in sorted(checks, key=lambda check: (world.names[check["run_id"]], check["name"])):
            run, looked_at = world.names[check["run_id"]], world.now
            if world.looks_fail:
                found = {"error": "503"}
            elif check["kind"] == "premise":
                found = {"value": world.provider.order()}
            elif world.provider.shows(s.identity(run, check["name"]), looked_at):
                found = {"outcome": "applied", "result": "receipt"}
            else:
                found = {"outcome": "not_applied"}
            yield "looked"
            yield from self._post("answer", found, looked_at, subject=check["id"], run=run)

    def _insist(self, route, looked_at=None, **body):
        while (reply := (yield from self._post(route, body, looked_at))).code:
            yield from self._clear(reply)
        return reply

    def _clear(self, conflict, *, resends=True):
        if conflict.code not in _WAITS:
            raise Halt
        if due := [check for check in conflict.get("checks", ()) if check["due"]]:
            yield from self._answer(due)
        elif resends and conflict.get("resends"):
            yield from self._resend(conflict["resends"])
        else:
            self.conflict = conflict
            yield "waiting"

    def _post(self, route, body, looked_at=None, *, subject=None, run=None):
        """As in the Python client, only a request that must not take effect twice has an Idempotency-Key."""
        world = self.world
        repeatable = route in ("steps", "checkpoints", "premises", "answer")
        once = None if repeatable or body.get("outcome") == "applied" else world.new_key()
        if not subject and route != "claim":
            body = {"epoch": self.epoch, **body}
        while True:
            if route == "premises":
                body = body | {"age_seconds": round(world.now - looked_at, 3)}
            mishap = self.mishaps.pop(0) if self.mishaps else None
            options = {"subject": subject, "once": once, "looked_at": looked_at}
            dies_at = mishap if isinstance(mishap, int) else None
            reply = world.post(run or self.run, route, body, dies_at=dies_at, **options)
            if mishap != "reply lost":
                return reply
            yield "reply lost"
