"""A seeded random life for one run, through the API. Refusals are part of it."""

import random

from tests.support.api import BY_AGENT


class Wanderer:
    def __init__(self, seed, agent, operator, clock):
        self.random, self.agent, self.operator, self.clock = random.Random(seed), agent, operator, clock
        self.run = agent.start(f"wander-{seed}", max_resumes=50, labels={"seed": str(seed)})
        self.orders, self.turns = [], []
        # The number of each acknowledged checkpoint's event -> its state.
        self.saved = {}
        self.checkpoint()

    def move(self):
        working = [
            self.checkpoint,
            self.checkpoint,
            self.step,
            self.read,
            self.intend,
            self.intend,
            self.pause,
        ]
        waiting = [self.claim, self.claim, self.answer, self.answer, self.decide, self.decide, self.rewind]
        moves = working if self.run.status == "running" else waiting
        self.random.choice([*moves, self.report, self.report, self.wait])()

    def pick(self, *choices):
        return self.random.choice(choices)

    def checkpoint(self):
        self.turns.append(self.random.randbytes(60).hex())
        state = {"turns": self.turns[self.pick(0, 0, 2) :]}
        if (saved := self.run.post("checkpoints", state=state)).status == 200:
            self.saved[saved["seq"]] = state

    def step(self):
        self.run.post("steps", key=self.pick(*"abcdef"), result=self.random.random())

    def read(self):
        self.run.post(
            "premises", name="order", key=self.pick("A", "B"), value=1, on_change=self.pick("hold", "replan")
        )

    def intend(self):
        means = self.pick({}, {"check": BY_AGENT}, {"idempotent_seconds": 900}, {"needs_approval": True})
        order = self.run.intend(key=self.pick(*"abcd"), scope=self.pick("run", "project"), **means)
        if order.get("action") == "send":
            self.orders.append(order)

    def report(self):
        if self.orders:
            self.run.report(self.pick(*self.orders[-3:]), self.pick("applied", "not_applied", "unknown"))

    def pause(self):
        self.run.post(
            "waits",
            key=self.pick(*"abc"),
            **self.pick({"kind": "sleep", "seconds": 1}, {"kind": "question", "question": "?"}),
        )

    def wait(self):
        self.clock.sweep_after(self.pick(1, 30, 90))

    def claim(self):
        self.run.claim()

    def answer(self):
        for check in self.agent.checks():
            found = (
                {"outcome": self.pick("applied", "not_applied")}
                if check["effect_id"]
                else {"value": self.pick(1, 1, 2)}
            )
            self.agent.answer(check, **self.pick(found, found, {"error": "503"}))

    def decide(self):
        for finding in self.run.get()["findings"]:
            if finding["code"] == "effect_unknown":
                outcome = self.pick("applied", "not_applied")
                self.operator.decide(
                    self.run, "resolve", {"id": finding["effect_id"]}, outcome=outcome, force=True
                )
        self.operator.decide(self.run, "approve")
        self.operator.decide(self.run, "resume")

    def rewind(self):
        if self.saved:
            self.operator.decide(self.run, "rewind", to=self.pick(*self.saved))
