from runs.models.findings import Finding
from runs.models.records import Checkpoint, Event, Step
from runs.models.run import Label, Run

__all__ = ["Checkpoint", "Event", "Finding", "Label", "Run", "Step"]
