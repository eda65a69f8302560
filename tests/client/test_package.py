"""The package and its script, as an agent's environment sees them."""

import subprocess
import sys

import pytest

import safepoint
from tests.support.server import SAFEPOINT, clean_env


def test_importing_the_client_loads_nothing_beyond_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import safepoint, safepoint._cli, safepoint._worker_command;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )

    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()

    assert [name for name in loaded if not name.startswith("_sysconfigdata")] == ["safepoint"]


def test_every_halt_says_whether_trying_again_can_help():
    retryable = {halt.__name__: halt.retryable for halt in safepoint.Halted.__subclasses__()}

    assert retryable == {
        **dict.fromkeys(["Busy", "Suspended", "LeaseLost", "Replanned", "Unavailable"], True),
        **dict.fromkeys(["Held", "Finished", "Abandoned"], False),
    }


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("", ["missing"], "There is no module 'missing'"),
        ("", ["missing.py"], "There is no file missing.py"),
        ("", ["shop"], "No agent, effect or premise is declared by shop"),
        ("\nimport absent", ["shop"], "shop.py, line 2. ModuleNotFoundError: No module named 'absent'"),
        ("import safepoint\nsafepoint.agent(name='a')(lambda run: 1)", ["shop.py"], "No token"),
        ("", ["shop", "--concurrency", "0"], "must be a whole number, 1 or more"),
    ],
)
def test_a_worker_that_cannot_start_says_why_without_a_traceback(tmp_path, source, arguments, message):
    (tmp_path / "shop.py").write_text(source)

    done = subprocess.run(
        [*SAFEPOINT, "worker", *arguments], cwd=tmp_path, env=clean_env(), capture_output=True, text=True
    )

    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
