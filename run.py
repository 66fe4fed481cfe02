"""Run the demo, the tests, the static checks or the docs in .venv, which is made on first use. Needs only Python.

python run.py demo [OPTIONS]    calibrateam demo; add --serve to review a queue in the browser
python run.py test [OPTIONS]    pytest; add -m slow for the simulations
python run.py check             ruff, mypy and the import directions
python run.py docs              build the manual into site/
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
BIN = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"demo": "", "demo-serve": "[serve]", "test": "[test]", "check": "[test,lint]", "docs": "[docs]"}
CHECKS = [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]]


def install(task):
    """Install what the task needs, unless that was done for this pyproject.toml in this place."""
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{task}"
    if stamp.exists() and stamp.read_text() == state:
        return
    print(f"Installing into {ENVIRONMENT}. This happens once, and takes a minute or two.", file=sys.stderr)
    if not any(BIN.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", "." + EXTRAS[task]], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; see pip's message above.")
    stamp.write_text(state)


def main(task="", *options):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("calibrateam needs Python 3.11 or later.")
    if task not in ("demo", "test", "check", "docs"):
        sys.exit(__doc__)
    install("demo-serve" if task == "demo" and "--serve" in options else task)
    if task == "demo":
        return subprocess.call([BIN / "python", "-m", "calibrateam", "demo", *options])
    if task == "test":
        return subprocess.call([BIN / "python", "-m", "pytest", "-n", "auto", "--maxprocesses=4", *options], cwd=ROOT)
    if task == "docs":
        return subprocess.call([BIN / "mkdocs", "build", "--strict", *options], cwd=ROOT)
    return max([subprocess.call([BIN / tool, *arguments], cwd=ROOT) for tool, *arguments in CHECKS])


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
