import shutil
import subprocess
import sys
from pathlib import Path

import divrec
from tests.service.servers import environment

PROGRAM = "from divrec.doubled import doubled; print(doubled())"


def package_in(folder):
    (package := folder / "divrec").mkdir()
    shutil.copy(Path(divrec.__file__).with_name("compiled.py"), package)
    files = {
        "__init__": "",
        "constant": "VALUE = 1",
        "between": "from divrec.constant import VALUE",
        "doubled": "from divrec.compiled import compiled\nfrom divrec.between import VALUE\n"
        "@compiled\ndef doubled():\n    return 2 * VALUE",
    }
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    return package


def run(folder, **variables):
    variables = environment(PYTHONPATH=folder, PYTHONDONTWRITEBYTECODE=1, **variables)
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables, cwd=folder))


def test_cached_code_follows_a_constant_in_another_file(tmp_path):
    package = package_in(tmp_path)
    assert run(tmp_path) == 2
    assert list(package.glob("__pycache__/doubled*.nbc"))
    (package / "constant.py").write_text("VALUE = 4")
    assert run(tmp_path) == 8


def test_it_runs_where_nothing_can_be_written(tmp_path):
    # A file in a folder's place stops even root, whom permissions would not.
    (blocked := package_in(tmp_path) / "__pycache__").touch()
    assert run(tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked) == 2
