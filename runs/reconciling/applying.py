"""Turns a preview that a person has confirmed into a bulk job, with one decision for each effect."""

from collections.abc import Sequence
from functools import partial

from core.accounts import audit
from core.errors import Conflict
from core.models import Membership
from core.text import counted, printable
from runs.decisions import bulk_effects, bulk_jobs
from runs.decisions.bulk import BulkAction
from runs.finding_codes import FindingCode
from runs.models import Bulk, BulkItem, Finding
from runs.reconciling import rules
from runs.reconciling.previews import Line, Preview
from runs.reconciling.rules import Proof

_BATCH = 500


def apply(
    by: Membership, found: Preview, evidence: str, *, file_name: str, note: str = "", resume: bool = False
) -> Bulk | None:
    """`found` is a fresh preview, and `evidence` that of the one which was read. Call it in no transaction.

    There is no job if there is nothing to decide.
    """
    if evidence != found.evidence:
        message = "The file, the choices or the facts have changed since the preview, so nothing was done."
        raise Conflict("evidence_changed", message)
    source = f"{printable(file_name, 200) or 'a file'} (SHA-256 {found.digest})"
    lines = [line for line in found.results if line.outcome != Proof.UNKNOWN]
    items = [item for at in range(0, len(lines), _BATCH) for item in _items(lines[at : at + _BATCH], source)]
    if not items:
        return None
    counts = found.counts
    did = (
        f"reconciled {counted(len(items), 'effect')} named {lines[0].effect.name} with {source}: "
        f"{counts['applied']} happened, {counts['not_applied']} did not, "
        f"{counts['contradicted']} contradicted"
    )
    job = bulk_jobs.store(by, BulkAction.RECONCILE, items)
    tell = partial(audit.record, by, "reconciled", did, subject_id=job.id)
    return bulk_jobs.confirm(job.id, by, note, resume=resume, with_it=tell)


def _items(lines: Sequence[Line], source: str) -> list[BulkItem]:
    runs = {line.run.id for line in lines}
    disputed = [line.effect.id for line in lines if line.outcome == Proof.CONTRADICTED]
    raised = Finding.objects.filter(run__in=runs, effect__in=disputed, code=FindingCode.EFFECT_CONTRADICTED)
    said_before = {(finding.effect_id, finding.text.rpartition(". ")[2]) for finding in raised}
    items = []
    for line in lines:
        # Every later export would otherwise raise it again, after a person has dealt with it.
        if (line.effect.id, line.reason) in said_before:
            continue
        note = f"Reconciled with {source}, {rules.named(line.rows) if line.rows else 'no row'}. {line.reason}"
        items.append(bulk_effects.item(line.run, line.effect, line.outcome, note, line.result))
    return items
