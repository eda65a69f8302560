from effects.models.checks import Check
from effects.models.ledger import Attempt, Effect, Share
from effects.models.premises import Change, Premise

__all__ = ["Attempt", "Change", "Check", "Effect", "Premise", "Share"]
