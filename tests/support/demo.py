"""A running `safepoint demo`, reached only through what it printed."""

import re
from collections import Counter
from typing import Any

from examples.loopback import call
from tests.support.server import Server, eventually


class Demo(Server):
    def __init__(self, **env: str) -> None:
        super().__init__(**env)
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        self.env["TMPDIR"] = str(self.temporary)

    def start(self, *command: str) -> None:
        super().start("demo")
        printed = eventually(lambda: re.search(r"happened: (\S+)\n.*token: (\S+)\n", self.output))
        self.shop_url, self.operator_token = printed.groups()

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        status, answer = self.api(self.operator_token, path, body)
        assert status == 200, answer
        return answer

    def run(self, key: str) -> dict[str, Any]:
        [run] = self.ask(f"/runs?key={key}")["results"]
        return self.ask(f"/runs/{run['id']}")

    def once(self, key: str, status: str) -> dict[str, Any]:
        """The run, once it has that status."""
        return eventually(lambda: (run := self.run(key))["status"] == status and run)

    def decide(self, key: str, path: str, **body: Any) -> Any:
        """Look at the run, then decide. `{run}` in the path stands for the run's own."""
        run = self.run(key)
        return self.ask(path.format(run=f"/runs/{run['id']}"), {"evidence": run["evidence"], **body})

    def records(self, kind: str, order_id: str) -> list[dict[str, Any]]:
        return [record for record in call(f"{self.shop_url}/{kind}") if record["order_id"] == order_id]

    def counts(self, order_id: str) -> Counter[str]:
        """How often each thing happened to an order, by the shop's records."""
        kinds = ("pickups", "refunds", "emails", "cancellations")
        return Counter({kind: len(self.records(kind, order_id)) for kind in kinds})
