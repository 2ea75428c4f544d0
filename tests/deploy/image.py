"""The Dockerfile without a Docker engine. To replay any target's install into a new folder:

python -m tests.deploy.image TARGET FOLDER [BUILD_ARGUMENT=VALUE ...]
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Image:
    """A target's instructions, after those of the stages that it builds on."""

    def __init__(self, target):
        stages = {}
        for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
            instruction, _, rest = line.partition(" ")
            if instruction == "FROM":
                parent, _, name = rest.split()
                steps = stages[name] = list(stages.get(parent, []))
            elif instruction.isupper():
                steps.append((instruction, rest))
        self.steps = stages[target]

    def all(self, wanted):
        return [rest for instruction, rest in self.steps if instruction == wanted]

    def variables(self, instruction="ENV"):
        return dict(pair.split("=", 1) for line in self.all(instruction) for pair in shlex.split(line))

    def command(self, instruction):
        """ENTRYPOINT, CMD or HEALTHCHECK."""
        text = "".join(self.all(instruction)[-1:]) or "[]"
        return json.loads(text[text.index("[") :])

    def copies(self):
        """(source in the checkout, destination under the working folder)"""
        for line in self.all("COPY"):
            *sources, destination = line.split()
            for source in map(Path, sources):
                yield source, Path(destination, source.name if destination.endswith("/") else "")

    def copy_into(self, app):
        app.mkdir(parents=True)
        for source, destination in self.copies():
            if (ROOT / source).is_dir():
                shutil.copytree(
                    ROOT / source, app / destination, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(ROOT / source, app / destination)

    def install(self, folder, **arguments):
        """Run its pip steps on its own copy of the files. Returns the new venv's folder of programs."""
        self.copy_into(folder / "app")
        venv.create(folder / "venv", with_pip=True)
        programs = folder / "venv" / "bin"
        variables = os.environ | self.variables("ARG") | arguments
        variables |= {"PATH": f"{programs}:{os.environ['PATH']}", "PIP_COMPILE": "false"}
        for step in self.all("RUN"):
            if step.startswith("pip "):
                subprocess.run(step, shell=True, cwd=folder / "app", env=variables, check=True)
        return programs


if __name__ == "__main__":
    target, folder, *pairs = sys.argv[1:]
    print(Image(target).install(Path(folder).absolute(), **dict(pair.split("=", 1) for pair in pairs)))
