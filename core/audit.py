"""Writes down what people do outside a run's history. `runs.audit_log` reads both as one log."""

from uuid import UUID

from core.models import AuditEntry, Membership
from core.text import printable
from core.transactions import write_transaction


def record(by: Membership, action: str, did: str, *, run_id: UUID | None = None) -> AuditEntry:
    """`did` follows the person's name, as in "revoked a token". Call it in the change's own transaction."""
    actor = by.operator.name
    with write_transaction():
        return AuditEntry.objects.create(
            project_id=by.project_id,
            actor=actor,
            action=action,
            message=printable(f"{actor} {did}."),
            run_id=run_id,
        )
