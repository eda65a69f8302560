from effects.models.checks import Check
from effects.models.ledger import Attempt, Effect, Share
from effects.models.premises import Change, Premise
from effects.models.probes import Probe

__all__ = ["Attempt", "Change", "Check", "Effect", "Premise", "Probe", "Share"]
