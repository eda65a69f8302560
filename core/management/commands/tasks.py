from typing import Any

from django.core.management import BaseCommand

from core import background, clock, deployment
from core.supervisor import exit_after


class Command(BaseCommand):
    help = "Carry out sweeps, probes and alerts until SIGTERM or Ctrl-C."

    def handle(self, *args: Any, **options: Any) -> None:
        deployment.require_shared_broker()
        background.require_broker(may_be_down=True)
        deployment.join()
        exit_after(clock.wait_for_drift)
        background.work(with_beat=False)
