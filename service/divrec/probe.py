"""Trying a GPU in another process, because one that the libraries cannot use may abort or hang it."""

import subprocess
import sys

SECONDS = 120


def failure_of(code: str) -> str | None:
    """One line on why this Python code fails, or None if it runs."""
    command = [sys.executable, "-P", "-W", "ignore", "-c", f"import sys; sys.tracebacklimit = 0; {code}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return f"no answer in {SECONDS} s"
    if not done.returncode:
        return None
    return done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
