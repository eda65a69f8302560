"""The official MCP servers from npm, installed on first use into a folder that git ignores."""

import fcntl
import shutil
import subprocess
from pathlib import Path

VERSION = "2026.8.31"
FOLDER = Path(__file__).parents[2] / ".cache" / f"mcp-servers-{VERSION}"
_NAMES = ("filesystem", "memory", "everything")


def install() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "installed").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not (FOLDER / "installed").read_text():
            options = ["--prefix", str(FOLDER), "--no-save", "--no-package-lock", "--ignore-scripts"]
            packages = [f"@modelcontextprotocol/server-{name}@{VERSION}" for name in _NAMES]
            subprocess.run(
                ["npm", "install", "--no-audit", "--no-fund", "--loglevel=error", *options, *packages],
                stdout=subprocess.DEVNULL,
                check=True,
            )
            marker.write(VERSION)


def official(name: str, *arguments: object) -> list[str]:
    """The command that starts one on stdio."""
    install()
    script = FOLDER / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    return [shutil.which("node") or "node", str(script), *map(str, arguments)]


if __name__ == "__main__":
    install()
