"""The manual's examples run, its commands exist and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from calibrateam.cli._app import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_in_order(page, tmp_path, monkeypatch):
    code = "\n".join(blocks(page, "python"))
    for extra in ("torch", "dask"):
        if re.search(rf"^(import|from) .*\b{extra}\b", code, re.MULTILINE):
            pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})


def test_the_commands_use_only_flags_that_exist():
    commands, n_lines = typer.main.get_command(app).commands, 0
    for page in PAGES:
        text = "\n".join(blocks(page, "sh|console|bash")).replace("\\\n", " ")
        for line in re.findall(r"^calibrateam .*", text, re.MULTILINE):
            _, name, *words = shlex.split(line, comments=True)
            command = commands[name].commands[words[0]] if name == "store" else commands[name]
            flags = {flag for option in command.params for flag in option.opts}
            assert {word for word in words if word.startswith("--")} <= flags, f"{page.name}: {line}"
            n_lines += 1
    assert n_lines > 10


@each(PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
