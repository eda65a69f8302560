"""Runs a stdio server unchanged, and holds back one request or answer of `edit_file` when a test says so."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

folder = Path(sys.argv[1])
server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
(folder / "server.pid").write_text(str(server.pid))
is_editing = False


def hold(what):
    if (folder / f"hold-{what}").exists():
        (folder / f"hold-{what}").rename(folder / "held")
        while not (folder / "go").exists():
            time.sleep(0.02)


def requests():
    global is_editing
    for line in sys.stdin.buffer:
        if is_editing := b'"edit_file"' in line:
            hold("request")
        server.stdin.write(line)
    server.stdin.close()


def answers():
    for line in server.stdout:
        if is_editing:
            hold("answer")
        sys.stdout.buffer.write(line)
        sys.stdout.flush()


for work in (requests, answers):
    threading.Thread(target=work, daemon=True).start()
server.wait()
os._exit(0)
