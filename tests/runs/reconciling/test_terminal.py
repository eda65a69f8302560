"""The manual's command, against a real server and a real client."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import safepoint
from safepoint._cli import main
from safepoint._declare import registry
from tests.support.server import eventually

PAGE = Path(__file__).parents[3] / "docs/operating/reconciling.md"


@pytest.mark.slow
def test_each_refund_happens_once_after_the_manuals_command(server, tmp_path, monkeypatch, capsys):
    for table in ("agents", "effects", "premises"):
        monkeypatch.setattr(registry, table, {})
    monkeypatch.setenv("SAFEPOINT_URL", server.url)
    monkeypatch.chdir(tmp_path)
    agent, operator = server.token(agent="reconciled"), server.token(operator="reconciles")
    provider, down, began = [], {"A1", "A2"}, datetime.now(UTC) - timedelta(seconds=5)

    @safepoint.effect(key="order", settle_seconds=1)
    def reconciled_refund(order: str) -> str:
        if order == "A1" or order not in down:
            provider.append((f"re_{order}", safepoint.current_effect().idempotency_key))
        if order in down:
            raise TimeoutError
        return f"re_{order}"

    @safepoint.agent
    def reconciled_support(run, order):
        return reconciled_refund(order)

    monkeypatch.setenv("SAFEPOINT_TOKEN", agent)
    for order in ("A1", "A2"):
        with pytest.raises(safepoint.Halted):
            reconciled_support(order, order)
    down.clear()
    settled_at = datetime.now(UTC) + timedelta(seconds=1)
    eventually(lambda: datetime.now(UTC) > settled_at or None)
    Path("refunds.csv").write_text("id,idempotency_key\n" + "".join(f"{a},{b}\n" for a, b in provider))
    command = shlex.split(re.search(r"^safepoint (reconcile .*)", PAGE.read_text(), re.M)[1])
    command[1] = "reconciled_refund"
    command += ["--from", began.isoformat(), "--to", datetime.now(UTC).isoformat()]

    monkeypatch.setenv("SAFEPOINT_TOKEN", operator)
    assert main.main(command) == 0
    assert "1 unknown, 0 not_applied, 1 applied" in capsys.readouterr().out
    command += ["--rows", "1"]
    assert main.main(command) == 0
    preview = capsys.readouterr().out
    assert "0 unknown, 1 not_applied, 1 applied" in preview
    assert main.main([*command, "--evidence", "stale"]) == 1
    assert main.main([*command, "--evidence", preview.split()[-1]]) == 0

    monkeypatch.setenv("SAFEPOINT_TOKEN", agent)
    assert [reconciled_support(order, order) for order in ("A1", "A2")] == ["re_A1", "re_A2"]
    assert [refund for refund, _ in provider] == ["re_A1", "re_A2"]
