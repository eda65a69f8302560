"""Real PgBouncer and nginx, on loopback."""

import os
import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.server import eventually

MANUAL = Path(__file__).parents[3] / "docs" / "operating" / "deploying.md"
# Each transaction gets another session, wiped clean, so whatever relies on a session fails at once.
PGBOUNCER = """
[databases]
* = host={url.hostname} port={upstream} user={url.username} {password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
server_round_robin = 1
server_reset_query_always = {wipes}
"""
NGINX = """
user {user} {group}; daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    log_format nodes '$upstream_addr $status'; access_log access.log nodes;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    {block}
}}
"""


def in_manual(language):
    [block] = re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.S)
    return block


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def listens(port):
    with socket.socket() as line:
        return line.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _serving(port, *command):
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(port))
            assert process.poll() is None
            yield
        finally:
            process.kill()


@contextmanager
def pgbouncer(folder, database_url, *, mode="transaction", wipes=True):
    """Yields the URL of the same database, through the pooler."""
    url, port, file = urlsplit(database_url), free_port(), folder / "pgbouncer.ini"
    password = f"password={url.password}" if url.password else ""
    given = {"upstream": url.port or 5432, "password": password, "mode": mode, "wipes": int(wipes)}
    file.write_text(PGBOUNCER.format(url=url, port=port, **given))
    # It refuses to run as root.
    with _serving(port, "pgbouncer", "--quiet", *(["--user=nobody"] if os.getuid() == 0 else []), file):
        yield url._replace(netloc=f"{url.username}@127.0.0.1:{port}").geturl()


@contextmanager
def nginx(folder, authority, port, nodes, *, without=None):
    """The manual's block, with only its addresses and files changed."""
    certificate, block = authority.issue_cert("127.0.0.1"), in_manual("nginx")
    certificate.cert_chain_pems[0].write_to_path(folder / "safepoint.pem")
    certificate.private_key_pem.write_to_path(folder / "safepoint.key")
    changes = {
        "10.0.0.11:8400": f"127.0.0.1:{nodes[0]}",
        "10.0.0.12:8400": f"127.0.0.1:{nodes[1]}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl": str(folder),
    }
    for old, new in (changes | ({without: "#"} if without else {})).items():
        assert old in block
        block = block.replace(old, new)
    (folder / "nginx.conf").write_text(NGINX.format(block=block, user=folder.owner(), group=folder.group()))
    with _serving(port, "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
        yield
