from typing import Any

from django.core.management import BaseCommand

from core.background import work
from core.supervisor import exit_with_parent


class Command(BaseCommand):
    help = "The task worker that `up` starts. It exits when its standard input closes."

    def handle(self, *args: Any, **options: Any) -> None:
        exit_with_parent()
        work()
