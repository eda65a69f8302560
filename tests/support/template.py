"""A migrated, empty database to copy, because migrating is most of a server's first start.

It is named after the migrations, and kept for later test runs.
"""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import django
import psycopg

ROOT = Path(__file__).parents[2]
SQLITE_FILE = "safepoint.sqlite3"


def fill_sqlite(data_dir: Path, env: dict[str, str]) -> None:
    if (data_dir / SQLITE_FILE).exists():
        return
    folder = Path(tempfile.gettempdir(), f"safepoint-templates-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    template = folder / _name()
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not template.exists():
            with tempfile.TemporaryDirectory(dir=folder) as draft:
                _migrate(env | {"SAFEPOINT_DATA_DIR": draft})
                Path(draft, SQLITE_FILE).rename(template)
    data_dir.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(template, data_dir / SQLITE_FILE)


def fill_postgresql(url: str, database: str, env: dict[str, str]) -> None:
    with psycopg.connect(database_url(url, database)) as own:
        if own.execute("SELECT to_regclass('django_migrations')").fetchone()[0]:
            return
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("SELECT pg_advisory_lock(hashtext(%s))", [_name()])
        if not _exists(admin):
            with tempfile.TemporaryDirectory() as folder:
                _migrate(env | {"SAFEPOINT_DATA_DIR": folder})
            # Another test run, which holds its lock in another database, may have been quicker.
            if _exists(admin):
                return
            admin.execute(f"ALTER DATABASE {database} RENAME TO {_name()}")
        admin.execute(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
        admin.execute(f"CREATE DATABASE {database} TEMPLATE {_name()}")


def database_url(url: str, database: str) -> str:
    return urlsplit(url)._replace(path=f"/{database}").geturl()


def _exists(admin: psycopg.Connection) -> bool:
    return bool(admin.execute("SELECT 1 FROM pg_database WHERE datname = %s", [_name()]).fetchone())


@functools.cache
def _name() -> str:
    sources = [*sorted(ROOT.glob("*/migrations/*.py")), ROOT / "core" / "settings.py"]
    digest = hashlib.sha256(b"".join([django.__version__.encode(), *map(Path.read_bytes, sources)]))
    return f"safepoint_template_{digest.hexdigest()[:16]}"


def _migrate(env: dict[str, str]) -> None:
    done = subprocess.run([sys.executable, "-P", "-m", "safepoint", "migrate"], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
