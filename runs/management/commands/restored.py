from typing import Any

from django.core.management import BaseCommand

from core.text import counted
from runs import restores


class Command(BaseCommand):
    help = "Say that the database has gone back in time. Run it before the server starts again."

    def handle(self, *_: Any, **__: Any) -> None:
        self.stdout.write(advice(restores.mark()))


def advice(held: int) -> str:
    return (
        f"Held {counted(held, 'unfinished run')}. New runs are held too, until an administrator lifts the"
        " hold in the console.\n"
        "Effects sent since the backup are forgotten. Tokens revoked and payloads erased since then are back."
    )
