from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from core import identities
from core.models import Role
from core.transactions import write_transaction


class Command(BaseCommand):
    help = "Create API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        summary = "Print a new token. The agent or operator, and the project, are created if needed."
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help=summary, description=summary)
        owner = create.add_mutually_exclusive_group(required=True)
        owner.add_argument("--agent", metavar="NAME", help="a token that runs agents and cannot decide")
        owner.add_argument("--operator", metavar="NAME", help="a person's token, which reads and decides")
        create.add_argument("--project", default=identities.DEFAULT_PROJECT, help="(default: %(default)s)")
        create.add_argument(
            "--role",
            choices=Role.values,
            help="the operator's role (default: operator, or the one they have)",
        )

    def handle(
        self, *args: Any, agent: str | None, operator: str, project: str, role: str | None, **options: Any
    ) -> str:
        if agent is not None and role:
            raise CommandError("An agent has no role; --role goes with --operator.", returncode=2)
        with write_transaction():
            tenant = identities.ensure_project(project)
            if agent is not None:
                return identities.issue_token(identities.ensure_agent(agent, tenant))
            membership = identities.ensure_operator(operator, tenant, Role(role) if role else None)
            return identities.issue_token(membership)
