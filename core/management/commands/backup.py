from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import connection

from core.backups import archive
from core.backups.saving import snapshot_of


class Command(BaseCommand):
    help = "Write a consistent copy of the database to a file. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a new file, or a backup to replace")

    def handle(self, *_: Any, file: Path, **__: Any) -> None:
        if file.exists() and not (file.is_file() and (file.stat().st_size == 0 or archive.is_backup(file))):
            raise CommandError(f"{file} exists and is not a backup, so it is left alone.")
        try:
            with snapshot_of(connection) as snapshot:
                archive.write(snapshot, file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        self.stdout.write(f"Wrote {file}. It lacks the secret key, so keep a copy of that too.")
