import json
import os
import signal
import socket

import numpy as np
import polars as pl
import pytest
from commandline import run
from logs import hide, unreviewed
from polars.testing import assert_frame_equal

import calibrateam as ct
from calibrateam._base.progress import listening
from calibrateam.data.log import _batches

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "memory_limit": 0}
    # Without a dashboard the scheduler still opens a port for its health checks.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=quiet, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_ROWS", 90)


@pytest.fixture(scope="module")
def reference():
    return ct.simulate(1000, votes=2)


@pytest.fixture(scope="module")
def policy(reference):
    return ct.plan(reference, 0.2, features="kind", strategy="consult").policy


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Partitions by kind, of which one is empty. A third of the items have two votes, which lie in any two files."""
    log, root = ct.simulate(600, votes=2, seed=1), tmp_path_factory.mktemp("items")
    item = np.arange(1200) // 2
    log = hide(log, "truth", item % 5 > 0).with_columns(day=pl.Series(19_000 + item % 9).cast(pl.Date))
    log = hide(log, "human", item % 3 > 0).filter((item % 3 == 0) | (np.arange(1200) % 2 == 0))
    for (kind,), rows in log.sample(fraction=1, shuffle=True, seed=0).group_by("kind"):
        (root / f"kind={kind}").mkdir()
        for number, part in enumerate([rows[::2], rows[:0], rows[1::2]]):
            part.drop("kind").write_parquet(root / f"kind={kind}" / f"{number}.parquet")
    return root


def killing_a_worker(client, at, killed):
    """A listener that kills the worker which holds most, on the second step of a stage. Its nanny starts another."""

    def listen(stage, done, _):
        if (stage, done) == (at, 1):
            held = client.has_what()
            worker = max(held, key=lambda address: len(held[address]))
            os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)
            killed.append(len(held[worker]))

    return listening(listen)


@pytest.mark.parametrize("terms", [{}, {"budget": 0.2, "explore": 0.05, "max_reviews": 3}, {"audit": 0.1}], ids=str)
def test_apply_gives_the_same_table(client, policy, folder, tmp_path, terms):
    policy.apply_to_file(folder, tmp_path / "out.parquet", client=client, **terms)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), policy.apply(folder, **terms), rel_tol=1e-12)


def test_ties_and_row_numbers_run_across_files_from_the_command_line(client, policy, tmp_path):
    items = unreviewed(ct.simulate(6, seed=2)).sample(400, with_replacement=True, seed=0).drop("item")
    for number, part in enumerate(items.iter_slices(150)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    policy.save(tmp_path / "policy.json")
    shared = (tmp_path / "part-*.parquet", "--dask", client.scheduler.address, "--json")
    done = run("apply", tmp_path / "policy.json", *shared, "--budget", 0.05, "--out", tmp_path / "out.csv")
    assert json.loads(done.out)["ask"] == 20
    assert_frame_equal(pl.read_csv(tmp_path / "out.csv"), policy.apply(items, 0.05))
    assert json.loads(run("estimate", *shared).out)["notes"] == ct.estimate(shared[0]).to_dict()["notes"]


def test_apply_loses_and_repeats_nothing_when_a_worker_dies_during_the_writing(client, policy, folder, tmp_path):
    with killing_a_worker(client, "Writing", killed := []):
        counts = policy.apply_to_file(folder, tmp_path / "out.parquet", 0.1, client=client)
    assert killed[0] > 0
    assert (counts["items"], counts["ask"]) == (600, 60)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), policy.apply(folder, 0.1), rel_tol=1e-12)


def test_estimate_gives_the_same_figures_even_when_a_worker_dies(client, policy, reference, folder):
    options = {"policy": policy, "time": "day", "by": "kind"}
    with killing_a_worker(client, "Estimating", killed := []):
        remote = ct.estimate(folder, reference, client=client, **options)
    local = ct.estimate(folder, reference, **options)
    assert killed[0] > 0
    assert_frame_equal(remote.table, local.table, rel_tol=1e-9)
    assert_frame_equal(remote.summary, local.summary, rel_tol=1e-9)
    assert_frame_equal(remote.prevalence, local.prevalence)
    assert remote.to_dict()["notes"] == local.to_dict()["notes"]
    chunked = ct.estimate(folder, chunk=170, client=client)
    assert_frame_equal(chunked.table, ct.estimate(folder, chunk=170).table, rel_tol=1e-9)


def test_bad_input_is_an_input_error_and_nothing_is_written(client, policy, tmp_path):
    items, out = unreviewed(ct.simulate(200)), tmp_path / "out.csv"
    items[:100].write_parquet(tmp_path / "a.parquet")
    hide(items[100:], "p_spam", np.arange(100) == 94).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(ct.InputError, match=r"b\.parquet.*row 95"):
        policy.apply_to_file(tmp_path, out, client=client)
    with pytest.raises(ct.InputError, match="every worker can read"):
        policy.apply_to_file(items, out, client=client)
    with pytest.raises(ct.InputError, match="must be a Dask Client"):
        ct.estimate(tmp_path, client="a name")
    assert not out.exists()


def test_a_scheduler_that_is_not_there_is_an_input_error(folder):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        closed.bind(("127.0.0.1", 0))
        failed = run("estimate", folder, "--dask", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert failed.status == 2
    assert "Cannot reach a Dask scheduler" in failed.err
