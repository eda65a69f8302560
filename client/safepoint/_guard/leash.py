"""A script that becomes the command in its arguments, and ends that command once its input is closed.

A guard that is killed can do nothing for its server, and not every server leaves at the end of its input.
"""

import os
import select
import signal
import sys
import time

_STEP_SECONDS = 0.02
_LEAVE_SECONDS, _TERMINATE_SECONDS = 2.0, 1.0


def _watch(server: int) -> None:
    os.close(1)
    os.close(2)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    for seconds, order in ((_LEAVE_SECONDS, signal.SIGTERM), (_TERMINATE_SECONDS, signal.SIGKILL)):
        deadline = time.monotonic() + seconds
        while _lives(server) and time.monotonic() < deadline:
            time.sleep(_STEP_SECONDS)
        # The SDK has made the server the leader of a group, which this process is in too.
        os.killpg(server, order)


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def _main(command: list[str]) -> None:
    server = os.getpid()
    if os.fork() == 0:
        # Twice, so that the server has no child that it did not start.
        if os.fork() == 0:
            _watch(server)
        os._exit(0)
    os.wait()
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"safepoint guard: {command[0]} cannot be started: {error.strerror}.")


if __name__ == "__main__":
    _main(sys.argv[1:])
