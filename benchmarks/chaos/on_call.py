"""A scripted operator, who works the queue through the API and says what the provider shows."""

import contextlib
import uuid
from collections.abc import Callable
from typing import Any

from benchmarks.chaos.api import Api, Refused
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.schedule import PAYOUT, Name

# Any other finding has no honest cause here. It is left alone, and its run is reported as stuck.
_APPROVED = {
    *("premise_changed", "premise_unchecked", "crash_loop", "effect_contradicted"),
    *("replay_diverged", "effect_dropped"),
}


class OnCall:
    def __init__(self, api: Api, journal: Journal, look: Callable[[Name], str | None]) -> None:
        """`look` gives an effect's receipt, if the provider has one."""
        self._api, self._journal, self._look = api, journal, look

    def work_the_queue(self) -> None:
        waiting = (each["run_id"] for each in self._api.each("/escalations") if _is_ours(each))
        for run_id in dict.fromkeys(waiting):
            # The facts have moved, or settle time has not passed. The run stays in the queue.
            with contextlib.suppress(Refused):
                while self._decide(self._api.get(f"/runs/{run_id}")):
                    pass

    def _decide(self, run: dict[str, Any]) -> bool:
        path, findings = f"/runs/{run['id']}", {finding["code"]: finding for finding in run["findings"]}
        if unknown := findings.get("effect_unknown"):
            effects = {effect["id"]: effect for effect in self._api.each(f"{path}/effects")}
            if (effect := effects.get(unknown["effect_id"])) is None or effect["name"] == PAYOUT:
                return False
            # After the evidence was read, so that an effect that lands meanwhile makes it stale.
            receipt = self._look((effect["name"], *effect["key"]))
            found = {"outcome": "applied", "result": receipt} if receipt else {"outcome": "not_applied"}
            self._post(run, f"/effects/{effect['id']}/resolve", **found)
        elif approved := sorted(findings.keys() & _APPROVED):
            self._post(run, f"{path}/approve", findings=approved)
        elif "limit_reached" in findings:
            self._post(run, f"{path}/refuse", findings=["limit_reached"])
        elif "operator_hold" in findings:
            self._post(run, f"{path}/resume")
        else:
            return False
        return True

    def _post(self, run: dict[str, Any], path: str, **body: object) -> None:
        note = uuid.uuid4().hex
        self._api.post(path, evidence=run["evidence"], note=note, **body)
        self._journal.note("decision", run["id"], note=note)


def _is_ours(escalation: dict[str, Any]) -> bool:
    """Payouts are left to the provider's export."""
    if escalation["code"] == "effect_unknown":
        return bool(escalation["effect"]["name"] != PAYOUT)
    return bool(escalation["code"] != "unclaimed")
