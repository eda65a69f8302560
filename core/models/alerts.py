"""Where alerts go, and the outbox."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.models.access import NAME_CHARS, Agent, Project


class ChannelKind(models.TextChoices):
    APPRISE = "apprise"
    WEBHOOK = "webhook"
    # A webhook that gets no alerts, but is told when a run of its agent needs a process.
    WAKE = "wake"


class Channel(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=NAME_CHARS)
    kind = models.CharField(max_length=10, choices=ChannelKind)
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="+")
    # As much of the address as may be shown: the service's name, or a webhook's host.
    target = models.TextField()
    # The URL, and a webhook's signing secret.
    encrypted_secrets = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="channel_name")]


class Delivery(models.Model):
    """One alert on its way to one channel. Its id is the webhook-id, the same at every try."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries", db_index=False)
    alert = models.JSONField()
    created_at = models.DateTimeField(db_index=True)
    # The next try. Null once it is delivered or given up.
    due_at = models.DateTimeField(null=True)
    tries = models.PositiveIntegerField(default=0)
    delivered_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="delivery_due"),
            models.Index(fields=["channel", "-created_at"], name="delivery_newest"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(due_at=None) | Q(delivered_at=None), name="delivery_done_or_due"
            )
        ]

    @property
    def state(self) -> str:
        return "delivered" if self.delivered_at else "waiting" if self.due_at else "failed"
