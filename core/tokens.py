"""An administrator's view of a project's agents and tokens. Each change goes in the audit log."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet
from django.utils import timezone

from core import audit, identities
from core.errors import Conflict, Invalid, NotFound
from core.models import Agent, Membership, Token
from core.text import printable
from core.transactions import write_transaction


@dataclass(frozen=True)
class Issued:
    token: Token
    # Only its digest is stored, so this is the one chance to see it.
    secret: str


def of_project(by: Membership) -> QuerySet[Token]:
    ours = Q(agent__project=by.project_id) | Q(membership__project=by.project_id)
    return Token.objects.filter(ours).select_related("agent", "membership__operator")


def add_agent(by: Membership, name: str) -> Agent:
    with write_transaction():
        if name.isprintable() and Agent.objects.filter(project=by.project_id, name=name).exists():
            raise Conflict("agent_exists", f"There is already an agent called {name}.")
        agent = identities.ensure_agent(name, by.project)
        audit.record(by, "agent_added", f"added the agent {name}")
        return agent


def issue(by: Membership, agent: str | None = None) -> Issued:
    """For that agent, or else for the caller. Nobody makes a token that decides in another's name."""
    owner: Agent | Membership | None = by
    if agent is not None:
        owner = Agent.objects.filter(project=by.project_id, name=printable(agent)).first()
    if owner is None:
        raise Invalid("agent", f"There is no agent called {printable(agent or '', 200)}.")
    with write_transaction():
        secret = identities.issue_token(owner)
        token = identities.find_token(secret)
        assert token is not None
        audit.record(by, "token_created", f"created {_described(token)}")
        return Issued(token, secret)


def revoke(by: Membership, token_id: int) -> Token:
    with write_transaction():
        token = of_project(by).filter(id=token_id).first()
        if token is None:
            raise NotFound("There is no such token.")
        if Token.objects.filter(id=token.id, revoked_at=None).update(revoked_at=timezone.now()):
            audit.record(by, "token_revoked", f"revoked {_described(token)}")
        token.refresh_from_db(fields=["revoked_at"])
        return token


def _described(token: Token) -> str:
    owner = token.owner
    name = f"the agent {owner.name}" if isinstance(owner, Agent) else owner.operator.name
    return f"the token ending in {token.last_characters} for {name}"
