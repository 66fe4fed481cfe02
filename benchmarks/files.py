"""Time the readers beside polars, and measure the peak memory of streaming a simulated log of 12 columns."""

import argparse
import gzip
import multiprocessing
import resource
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from calibrateam.data import BATCH_ROWS, read_batches, read_table, table_writer

SCORES = [f"p_{k}" for k in range(10)]
PEERS = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}


def simulate(path, n_rows):
    if path.suffix == ".gz":
        simulate(plain := path.with_suffix(""), n_rows)
        with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
        plain.unlink()
        return
    rng = np.random.default_rng(0)
    with table_writer(path) as writer:
        for start in range(0, n_rows, BATCH_ROWS):
            size = min(BATCH_ROWS, n_rows - start)
            frame = pl.DataFrame(rng.dirichlet(np.ones(10), size).round(6), schema=SCORES)
            item = "item" + pl.int_range(start, start + size).cast(pl.String)
            writer.write(frame.with_columns(item=item, human=pl.Series(rng.choice(["cat", "dog"], size))))


def typed(table):
    columns = {name: table.text(name) for name in ("item", "human")}
    return pl.DataFrame({name: table.numbers(name) for name in SCORES} | columns)


def fastest(call):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def race(path):
    peer = PEERS[path.suffix[1:]]
    assert typed(read_table(path, "the log")).equals(peer(path))
    calls = (lambda: peer(path), lambda: read_table(path, "the log"), lambda: typed(read_table(path, "the log")))
    return [fastest(call) for call in calls]


def stream(path):
    count, out = 0, path.with_name(path.name.replace("log", "out").removesuffix(".gz"))
    with table_writer(out) as writer:
        for batch in read_batches(path, "the log"):
            writer.write(typed(batch))
            count += len(batch)
    out.unlink()
    return count, time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def alone(work, *arguments):
    """In a new process, whose peak memory is that of this work only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["speed", "memory"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", default=list(PEERS), help="for memory, also csv.gz")
    options = parser.parse_args()
    for suffix in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            alone(simulate, path := Path(folder, f"log.{suffix}"), options.rows)
            if options.work == "speed":
                theirs, read, parsed = alone(race, path)
                print(f"{suffix}: polars {theirs:.2f} s, read {read:.2f} s, with every column parsed {parsed:.2f} s")
            else:
                count, seconds, peak = alone(stream, path)
                assert count == options.rows
                print(f"{suffix}: {count:,} rows read and written in {seconds:.0f} CPU s, peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
