"""However a command fails, it gives a message and status 2, and leaves no part of a file."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from commandline import run
from logs import make_log, unreviewed

import calibrateam as ct

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")

WITH_PLAN_REPLACED = """
import os, signal, sys, time
from calibrateam._base.files import replacing
from calibrateam.cli import _plan, program

def work(_):
    {}

_plan.check_folder = work
sys.argv[1:] = ["plan", "log.csv"]
program()
"""
WRITING = "with replacing('out.csv') as file: file.write(b'new'); print('writing', flush=True); time.sleep(60)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    make_log(200).write_csv(folder / "log.csv")
    ct.plan(folder / "log.csv", 0.2).save(folder)
    return folder


def started(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, **streams | options)


def assert_one_line_and_status_2(process, message):
    line, *more = process.communicate(timeout=120)[1].splitlines()
    assert not more, "\n".join([line, *more])
    assert process.returncode == 2
    assert line.startswith("Error: ")
    assert message in line


@pytest.mark.parametrize("command", ["--help", "audit log.csv", "audit log.csv --json", "apply policy.json log.csv"])
def test_a_full_standard_output(folder, command):
    with Path("/dev/full").open("w") as full:
        process = started("-m", "calibrateam", *command.split(), cwd=folder, stdout=full)
    assert_one_line_and_status_2(process, "No space left")


@pytest.mark.parametrize("command", ["--help", "apply policy.json log.csv"])
def test_a_closed_pipe(folder, command):
    reader, writer = os.pipe()
    os.close(reader)
    process = started("-m", "calibrateam", *command.split(), cwd=folder, stdout=writer)
    os.close(writer)
    assert_one_line_and_status_2(process, "pipe")


@pytest.mark.parametrize("command", ["estimate log.csv --json", "apply policy.json log.csv"])
def test_no_standard_output_at_all(folder, command):
    process = started("-m", "calibrateam", *command.split(), cwd=folder, stdout=None, preexec_fn=lambda: os.close(1))
    assert_one_line_and_status_2(process, "it is closed")


@pytest.mark.parametrize(
    "failure",
    [
        "bytearray(2**60)",
        "raise ImportError('libx.so: failed to map segment from shared object')",
        "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()",
        "os._exit(1)",
        "os.kill(os.getpid(), signal.SIGKILL)",
    ],
    ids=["Python", "loader", "polars", "OpenBLAS", "kernel"],
)
def test_each_way_in_which_a_lack_of_memory_ends_the_work(failure):
    assert_one_line_and_status_2(started("-c", WITH_PLAN_REPLACED.format(failure)), "memory")


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(0)", 0), ("sys.exit(1)", 1), ("1 / 0", 2)])
def test_only_the_command_itself_gives_status_1(ending, status):
    process = started("-c", WITH_PLAN_REPLACED.format(ending))
    process.communicate(timeout=120)
    assert process.returncode == status


def stopped_while_writing(code, name, folder):
    (folder / "out.csv").write_text("old")
    process = started("-c", code, cwd=folder)
    assert process.stdout.readline() == "writing\n"
    process.send_signal(getattr(signal, name))
    assert process.communicate(timeout=30) == ("", "")  # This waits for every process that holds the pipes.
    assert (folder / "out.csv").read_text() == "old"
    return process.returncode


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_part_file(tmp_path, name):
    code = f"import signal; signal.signal(signal.{name}, signal.SIG_DFL)" + WITH_PLAN_REPLACED.format(WRITING)
    assert stopped_while_writing(code, name, tmp_path) == -getattr(signal, name)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_sigterm_leaves_no_part_file_in_a_program_that_uses_the_library(tmp_path):
    code = f"import time\nfrom calibrateam._base.files import replacing\n{WRITING}"
    assert stopped_while_writing(code, "SIGTERM", tmp_path) == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_a_killed_command_does_not_work_on(tmp_path):
    assert stopped_while_writing(WITH_PLAN_REPLACED.format(WRITING), "SIGKILL", tmp_path) == -signal.SIGKILL


def test_work_that_cannot_answer_sigterm_is_ended_all_the_same(tmp_path):
    deaf = "signal.signal(signal.SIGTERM, signal.SIG_IGN); print('writing', flush=True); time.sleep(60)"
    code = "from calibrateam.cli import _failures; _failures._GRACE = 1" + WITH_PLAN_REPLACED.format(deaf)
    assert stopped_while_writing(code, "SIGTERM", tmp_path) == -signal.SIGTERM


def test_control_characters_in_ids_are_spelled_out_on_a_terminal_and_kept_in_a_pipe(folder, tmp_path):
    items = unreviewed(make_log(3, seed=1))
    items.with_columns(item="\x1b[2J\x07\x9b\r" + items["item"].cast(str)).write_csv(path := tmp_path / "items.csv")
    assert "\x1b[2J\x07\x9b" in run("apply", folder / "policy.json", path).out
    screen, terminal = os.openpty()
    process = started("-m", "calibrateam", "apply", folder / "policy.json", path, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert process.wait() == 0
    assert shown.count(rb"\x1b[2J\x07\x9b\r") == 3
    assert all(line.isprintable() for line in shown.decode().split("\r\n"))


def test_a_lost_dask_scheduler(tmp_path):
    distributed = pytest.importorskip("distributed")
    ct.simulate(100, votes=0).write_parquet(tmp_path / "0.parquet")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        process = started(
            "-m", "calibrateam", "estimate", tmp_path, "--dask", cluster.scheduler_address, env=environment
        )
        while not cluster.scheduler.tasks and process.poll() is None:
            time.sleep(0.1)
    assert_one_line_and_status_2(process, "was lost")
