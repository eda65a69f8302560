"""Plays the world's part in a crash test: sends signals, gives the answers that any run needs, tidies up."""

from collections.abc import Mapping
from typing import Any, Self

from safepoint._client import Client
from safepoint._codec.encoding import encode
from safepoint._crashtest.servers import Target
from safepoint._drivers import BLOCKING, drive
from safepoint._errors import UsageError
from safepoint._http.api import Json, Request, post


class StandIn:
    def __init__(self, target: Target, signals: Mapping[str, Any], answers: Mapping[str, Any]) -> None:
        self._agent = Client(target.url, target.agent_token)
        self._operator = Client(target.url, target.operator_token) if target.operator_token else None
        self._signals = signals
        self._answers = answers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._agent.close()
        if self._operator:
            self._operator.close()

    def end_leases(self, run_ids: list[str]) -> None:
        """Their holder is known to be dead. Short leases would do too, but lapse on a busy machine."""
        for run in self._runs(run_ids, "running"):
            body = {"epoch": run["epoch"], "error": "The crash test killed the process."}
            _post(self._agent, f"/runs/{run['id']}/release", body)

    def help_on(self, run_ids: list[str]) -> bool:
        """Give the runs what they wait for, where they would wait for it with no crash too."""
        helped = [self._help(run) for run in self._runs(run_ids, "suspended", "held")]
        return any(helped)

    def findings(self, run_ids: list[str]) -> str:
        return ", ".join(sorted({f["code"] for run in self._runs(run_ids, "held") for f in run["findings"]}))

    def divergence(self, run_ids: list[str]) -> str:
        """Why a replay was held, if one was. It is never approved: the code would need that at each crash."""
        found = [finding for run in self._runs(run_ids, "held") for finding in run["findings"]]
        return next((finding["message"] for finding in found if finding["code"] == "replay_diverged"), "")

    def tidy(self, run_ids: list[str]) -> None:
        """Leave no run for a worker of a shared server to carry on."""
        if self._operator:
            for run in self._runs(run_ids, "running", "suspended", "interrupted", "held", "ready"):
                for decision in ("abandon", "acknowledge"):
                    body = {"evidence": run["evidence"], "note": "A crash test has ended."}
                    answer = _post(self._operator, f"/runs/{run['id']}/{decision}", body)
                    run = answer.get("run", answer)

    def _help(self, run: Json) -> bool:
        waits = drive(self._agent._api.every_row(BLOCKING, f"/runs/{run['id']}/waits?limit=1000"))
        wait = next((wait for wait in waits if not wait["ended_at"]), None)
        if run["status"] == "suspended":
            if wait and (name := wait["signal"]):
                if name not in self._signals:
                    raise UsageError(f"The agent waits for a signal. Pass signals={{{name!r}: VALUE}}.")
                self._agent.send_signal(run["id"], name, self._signals[name])
            return True
        if any(finding["code"] != "approval_needed" for finding in run["findings"]):
            return False
        if self._operator is None:
            raise UsageError("The agent asks a person. Put an operator's token in SAFEPOINT_OPERATOR_TOKEN.")
        decision, body = "approve", {"evidence": run["evidence"]}
        if wait:
            answer = self._answers.get(wait["key"], wait["choices"][0] if wait["choices"] else True)
            decision, body = "answer", body | {"answer": encode(answer, f"the answer to {wait['key']!r}")}
        _post(self._operator, f"/runs/{run['id']}/{decision}", body)
        return True

    def _runs(self, run_ids: list[str], *statuses: str) -> list[Json]:
        runs = [self._get(f"/runs/{run_id}") for run_id in dict.fromkeys(run_ids)]
        return [run for run in runs if run["status"] in statuses]

    def _get(self, path: str) -> Json:
        return drive(self._agent._api.send(BLOCKING, Request(path))).body


def _post(client: Client, path: str, body: Json) -> Json:
    return drive(client._api.send(BLOCKING, post(path, body))).body
