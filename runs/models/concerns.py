from django.db import models
from django.db.models import Q

from core.models import Project
from runs.models.findings import Finding
from runs.models.run import Run


class Concern(models.Model):
    """Something that people should hear of, for as long as it lasts, and when they last did."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    finding = models.OneToOneField(Finding, models.CASCADE, null=True, related_name="+")
    # A finding's code, `expiring` or `expired`; and the name of the effect, premise or agent.
    code = models.CharField(max_length=30)
    name = models.CharField(max_length=200)
    # Equal for concerns that one alert can stand for.
    cause = models.CharField(max_length=32, db_index=True)
    since_at = models.DateTimeField()

    due_at = models.DateTimeField(null=True)
    told_at = models.DateTimeField(null=True)
    reminders = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["project", "due_at"], name="concern_due")]
        constraints = [
            models.UniqueConstraint(fields=["run", "code"], condition=Q(finding=None), name="concern_once")
        ]
