"""What every node of one service must agree on."""

from django.db import models


class Deployment(models.Model):
    """One row, written by the first node that starts."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    key_digest = models.CharField(max_length=64)
