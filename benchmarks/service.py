"""The service beside a bare FastAPI route, under the same load, at several sizes of store. It needs `wrk`.

python benchmarks/service.py [--store URL] [--sizes 100000 1000000]

Each server has one worker, and the load comes from this computer. Every request holds new items, and is on disk
before it is answered.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from fastapi import FastAPI

import calibrateam as ct

LOADS = {"One item, 64 clients": (1, 64), "One item, one client": (1, 1), "1,000 items, 4 clients": (1000, 4)}
SCRIPT = """
local rows, sent = {%(rows)s}, 0
function request()
  local batch = {}
  for i = 1, %(size)d do
    sent = sent + 1
    batch[i] = '{"item":"' .. math.random(1e9) .. '-%(run)s-' .. sent .. '",' .. rows[sent %% #rows + 1]
  end
  local headers = {Authorization = "Bearer token", ["Content-Type"] = "application/json"}
  return wrk.format("POST", "/v1/items", headers, "[" .. table.concat(batch, ",") .. "]")
end
function done(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout
  io.write(string.format("\\n%%f %%f %%d", summary.requests / summary.duration * 1e6, latency:percentile(99), failed))
end
"""

bare = FastAPI()


@bare.post("/v1/items")
async def echo(items: list[dict]) -> list[dict]:
    return items


@contextmanager
def serving(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *map(str, command), "--port", str(port)]
    environment = os.environ | {"CALIBRATEAM_TOKEN": "token"}
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.5)
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.send_signal(signal.SIGINT)


def load(url, folder, rows, size, clients, seconds):
    """Items a second, and the 99th percentile of a request's time in milliseconds."""
    (script := folder / "load.lua").write_text(SCRIPT % {"rows": rows, "size": size, "run": time.time_ns()})
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "30s", "-s", script, url]
    rate, p99, failed = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert failed == "0", f"{failed} requests failed"
    return size * float(rate), float(p99) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", help="the URL of an empty PostgreSQL database; by default a SQLite file is used")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()
    policy = ct.plan(ct.simulate(), 0.2).policy
    items = ct.simulate(100_000, votes=0, seed=1).drop("item", "truth").with_columns(text=pl.lit("Some words. " * 8))
    rows = ",".join(f"'{json.dumps(row)[1:]}'" for row in items.head(5000).to_dicts())
    print("| Stored items | Load | Items a second | Bare route | Ratio | p99, ms | Bare p99, ms |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder, stored = Path(name), 0
        store = options.store or folder / "desk.db"
        for size in options.sizes:
            while stored < size:
                ids = pl.int_range(stored, stored := stored + len(items)).hash().cast(pl.String)
                policy.apply(items.with_columns(item=ids), store=store)
            plain = ("uvicorn", "service:bare", "--no-access-log")
            with serving("calibrateam", "serve", "--store", store) as ours, serving(*plain) as theirs:
                load(ours, folder, rows, 1, 8, 1)
                for title, shape in LOADS.items():
                    (rate, p99), (bare_rate, bare_p99) = (
                        load(url, folder, rows, *shape, options.seconds) for url in (ours, theirs)
                    )
                    figures = f"{rate:,.0f} | {bare_rate:,.0f} | {rate / bare_rate:.2f} | {p99:.0f} | {bare_p99:.1f}"
                    print(f"| {size:,} | {title} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
