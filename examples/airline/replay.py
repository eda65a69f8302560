"""Plays one conversation to its end, killing the agent's process at each write and starting it again."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from .airline import Airline, Moment
from .transcripts import Transcript

# A busy machine can cost a live agent its short lease.
_RETRIES = 3


@dataclass(frozen=True)
class Outcome:
    figures: Counter[str]
    faults: list[str]


class Replay:
    def __init__(self, transcript: Transcript, writes: Collection[str], moments: Collection[Moment]) -> None:
        self._transcript = transcript
        self._writes = writes
        self._calls = {position: call for position, call in transcript.calls.items() if call.tool in writes}
        self._planned = {(position, moment) for position in self._calls for moment in moments}
        self._kills = 0

    def play(self, key: str) -> Outcome:
        with Airline(self._transcript, self._writes, self._crash) as airline:
            failure = self._finish([key, self._transcript.title, airline.url, *self._writes])
        return self.outcome(Counter(write.position for write in airline.ledger), failure)

    def outcome(self, times: Counter[int], failure: str | None) -> Outcome:
        """`times` is how often the airline carried out the write at each position."""
        figures = Counter(conversations=1, finished=int(failure is None), kills=self._kills)
        faults = [failure] if failure else []
        for position, call in self._calls.items():
            kind, wanted = ("refused", 0) if call.refused else ("accepted", 1)
            figures[kind] += 1
            if times[position] == wanted:
                figures[f"{kind} right"] += 1
            else:
                faults.append(f"{call.tool} (message {position + 1}) took effect {times[position]} times.")
        return Outcome(figures, faults)

    def _finish(self, arguments: list[str]) -> str | None:
        """Say why, if the agent does not end with the recorded conversation."""
        command = [sys.executable, "-m", f"{__package__}.agent", *arguments]
        retries = 0
        while True:
            planned = len(self._planned)
            self._agent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            printed, errors = self._agent.communicate()
            status = self._agent.returncode
            if status == 0:
                # As text, because NaN does not equal itself.
                same = printed.decode().strip() == json.dumps(self._transcript.messages)
                return None if same else "The conversation differs from the recording."
            if status == -signal.SIGKILL and len(self._planned) < planned:
                self._kills += 1
            elif status == os.EX_TEMPFAIL and retries < _RETRIES:
                retries += 1
            else:
                last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
                return last_line or f"The agent exited with status {status}."

    def _crash(self, position: int, moment: Moment) -> bool:
        if (position, moment) not in self._planned:
            return False
        self._planned.remove((position, moment))
        agent = self._agent
        agent.kill()
        agent.wait()
        return True
