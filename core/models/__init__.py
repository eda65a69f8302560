from core.models.access import Agent, Membership, Operator, Project, Role, SignInLink, Token
from core.models.alerts import Channel, ChannelKind, Delivery
from core.models.audit import AuditEntry
from core.models.service import Pulse, Reply

__all__ = [
    "Agent",
    "AuditEntry",
    "Channel",
    "ChannelKind",
    "Delivery",
    "Membership",
    "Operator",
    "Project",
    "Pulse",
    "Reply",
    "Role",
    "SignInLink",
    "Token",
]
