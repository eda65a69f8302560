from typing import Any

from django.core.management import BaseCommand

from core import background, deployment


class Command(BaseCommand):
    help = "Carry out sweeps, probes and alerts until SIGTERM or Ctrl-C."

    def handle(self, *args: Any, **options: Any) -> None:
        deployment.require_shared_broker()
        deployment.join()
        background.work(with_beat=False)
