from core.models.access import Agent, Membership, Operator, Project, Role, SignInLink, Token
from core.models.service import Pulse, Reply

__all__ = ["Agent", "Membership", "Operator", "Project", "Pulse", "Reply", "Role", "SignInLink", "Token"]
