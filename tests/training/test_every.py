"""`divrec train --every`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from divrec_training.commands.train import train
from tests.service.servers import DIVREC, Site, eventually


def test_it_outlives_failed_and_killed_runs_and_stops_on_sigterm(tmp_path):
    def current_run():
        children = Path(f"/proc/{loop.pid}/task/{loop.pid}/children")
        return int(eventually(children.read_text))

    (scratch := tmp_path / "scratch").mkdir()
    variables, log = Site(tmp_path / "home", extra={"TMPDIR": scratch}).environment, tmp_path / "log"
    command = [*DIVREC, "train", "--interactions", tmp_path / "absent.csv", "--every", "1s"]
    with log.open("w") as errors, subprocess.Popen(command, env=variables, stderr=errors) as loop:
        try:
            os.kill(current_run(), signal.SIGKILL)
            eventually(lambda: "exit status 1" in log.read_text(), 120)
            run = current_run()
            eventually(lambda: b"never" in Path(f"/proc/{run}/cmdline").read_bytes())
        finally:
            loop.terminate()
    assert "killed by signal 9" in log.read_text()
    assert "no such file" in log.read_text()
    assert (loop.returncode, Path(f"/proc/{run}").exists(), list(scratch.iterdir())) == (0, False, [])


@pytest.mark.parametrize("period", ["6", "0h", "soon"])
def test_a_period_needs_a_length_and_a_unit(period):
    assert "such as 30m" in CliRunner().invoke(train, ["--every", period]).output
