"""What Safepoint acknowledged, as written down by whoever was told. It outlives their SIGKILL."""

import json
import os
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def note(self, kind: str, run_id: str = "", **facts: object) -> None:
        # One appending write, so that the lines of several processes do not mix. A kill can still cut one
        # short at the edge of a page, and the next line must not be lost with it.
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, b"\n" + json.dumps({"kind": kind, "run_id": run_id, **facts}).encode())
        finally:
            os.close(file)

    def read(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.path.read_text().splitlines() if line.endswith("}")]
