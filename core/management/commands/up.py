import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connection

from core import config, identities
from core.background import require_broker
from core.migrating import migrate
from core.models import Role
from core.startup import Address, port_number, reserved_port, sole_server
from core.supervisor import SAFEPOINT, Supervisor

ADMINISTRATOR = "admin"


class Command(BaseCommand):
    help = "Migrate, then run the web server and the task worker until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port",
            type=port_number,
            default=config.DEFAULT_PORT,
            help="the port to listen on; 0 picks a free one (default: %(default)s)",
        )
        parser.add_argument(
            "--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)"
        )

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        with sole_server(settings.DATA_DIR), reserved_port(host, port) as address, Supervisor() as children:
            require_broker()
            migrate()
            url = settings.PUBLIC_URL if os.environ.get("SAFEPOINT_URL") else address.url
            config.record_url(settings.DATA_DIR, url)
            link = _administrators_link(url)
            _start(children, address, url)
            children.wait_until(address.is_healthy, "the web server")
            self.stdout.write(f"Safepoint is running at {address.url}")
            self.stdout.write(f"Sign in as {ADMINISTRATOR} (the link works once): {link}")
            self.stdout.flush()
            children.run()


def _administrators_link(url: str) -> str:
    membership = identities.ensure_operator(ADMINISTRATOR, identities.ensure_project(), Role.ADMINISTRATOR)
    link = identities.issue_sign_in_link(membership.operator, url)
    connection.close()
    return link


def _start(children: Supervisor, address: Address, url: str) -> None:
    env = {**os.environ, "SAFEPOINT_DATA_DIR": str(settings.DATA_DIR), "SAFEPOINT_URL": url}
    children.start("web server", [*SAFEPOINT, "serve-web", address.ip, str(address.port)], env)
    children.start("task worker", [*SAFEPOINT, "serve-tasks"], env)
