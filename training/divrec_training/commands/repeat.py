"""Running a command again and again."""

import os
import signal
import subprocess
import sys
import time
from tempfile import TemporaryDirectory
from typing import NoReturn

import click


def repeat(command: list[str], seconds: float) -> NoReturn:
    """Start `command` every `seconds`, one run at a time, until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    while True:
        due = time.monotonic() + seconds
        try:
            status = _run(command)
            ending = f"was killed by signal {-status}" if status < 0 else f"ended with exit status {status}"
        except OSError as error:  # such as a full TMPDIR, which may have room again next time
            ending = f"could not start ({error})"
        wait = max(due - time.monotonic(), 0)
        click.echo(f"The run {ending}; the next starts in {wait:.0f} s.", err=True)
        time.sleep(wait)


def _run(command: list[str]) -> int:
    # With a process and a scratch folder of its own, a killed run leaves nothing behind.
    with (
        TemporaryDirectory(prefix="divrec-") as scratch,
        subprocess.Popen(command, env=os.environ | {"TMPDIR": scratch}) as run,
    ):
        try:
            return run.wait()
        finally:
            run.terminate()
