import csv
import hashlib
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from calibrateam import InputError
from calibrateam.experiments import _datasets as datasets
from calibrateam.experiments._downloads import DEFAULT_SOURCE, PinnedFile, fetch, resolve_cache, resolve_source

CONTENTS = {
    "owner/repo/abc/first.csv": b"a,b\n" + b"1,2\n" * 2000,
    "owner/repo/abc/more/second.csv": b"c\n3\n",
}
FILES = [PinnedFile(path, len(data), hashlib.sha256(data).hexdigest()) for path, data in CONTENTS.items()]


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        super().do_GET()

    def copyfile(self, source, output):
        output.write(self.server.spoil(source.read()))

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.asked, server.spoil = [], bytes
        server.address = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Keep every test off the real host and out of the user's cache, even if it forgets to name a source."""
    monkeypatch.setenv("CALIBRATEAM_DATA", str(tmp_path / "nothing"))
    monkeypatch.setenv("CALIBRATEAM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


def put_files(folder):
    for path, data in CONTENTS.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def folder(tmp_path):
    return put_files(tmp_path / "published")


@pytest.fixture
def server(folder):
    with serving(folder) as running:
        yield running


def test_a_file_downloads_once(server, cache):
    for _ in range(2):
        paths = fetch(FILES, source=server.address + "/")
        assert paths == [cache / path for path in CONTENTS]
        assert [path.read_bytes() for path in paths] == list(CONTENTS.values())
    assert server.asked == [f"/{path}" for path in CONTENTS]


def test_the_environment_names_the_source_and_arguments_outrank_it(server, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRATEAM_DATA", server.address)
    assert fetch(FILES, source=folder)[0].is_relative_to(folder)
    assert server.asked == []
    assert fetch(FILES, cache=tmp_path / "other")[0].is_relative_to(tmp_path / "other")
    assert len(server.asked) == 2


def test_empty_settings_mean_the_defaults(monkeypatch):
    monkeypatch.setenv("CALIBRATEAM_DATA", "")
    monkeypatch.setenv("CALIBRATEAM_CACHE", "")
    assert resolve_source(None) == DEFAULT_SOURCE
    assert "calibrateam" in resolve_cache(None).parts
    assert resolve_source("~/data") == Path.home() / "data"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:4096], "cut off after 4,096 of 8,004 bytes"),
        (lambda data: data.replace(b"1", b"7"), "corrupted"),
    ],
)
def test_a_spoiled_download_is_refused_leaves_nothing_and_can_be_retried(server, cache, spoil, cause):
    server.spoil = spoil
    with pytest.raises(InputError, match=cause):
        fetch(FILES, source=server.address)
    assert files_in(cache) == []
    server.spoil = bytes
    assert [path.read_bytes() for path in fetch(FILES, source=server.address)] == list(CONTENTS.values())


def test_a_damaged_cached_file_is_downloaded_again(server):
    first, _ = fetch(FILES, source=server.address)
    first.write_bytes(b"x" * FILES[0].size)
    assert fetch(FILES, source=server.address)[0].read_bytes() == CONTENTS[FILES[0].path]
    assert len(server.asked) == 3


def test_a_file_that_the_server_lacks_is_the_only_one_named(server, folder):
    (folder / FILES[1].path).unlink()
    with pytest.raises(InputError, match="status 404") as caught:
        fetch(FILES, source=server.address)
    assert "second.csv" in str(caught.value)
    assert "first.csv" not in str(caught.value)


def test_offline_the_message_says_which_file_to_put_where_and_that_works(folder, cache):
    with serving(folder) as stopped:
        pass
    with pytest.raises(InputError, match="offline") as caught:
        fetch(FILES, source=stopped.address)
    for path in CONTENTS:
        assert f"{DEFAULT_SOURCE}/{path}\n    as {str(cache / path)!r}" in str(caught.value)
    put_files(cache)
    assert fetch(FILES, source=stopped.address) == [cache / path for path in CONTENTS]


def test_a_local_folder_is_read_in_place_and_checked(folder, cache):
    first, second = fetch(FILES, source=str(folder))
    assert first == folder / FILES[0].path
    assert not cache.exists()
    first.write_bytes(b"x" * FILES[0].size)
    second.unlink()
    with pytest.raises(InputError, match=r"(?s)first.csv' \(now corrupted.*second.csv' \(missing"):
        fetch(FILES, source=folder)
    assert first.exists()


def test_a_cache_that_is_no_folder_is_named(server, cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match=r"Cannot use the cache folder.*CALIBRATEAM_CACHE"):
        fetch(FILES, source=server.address)


def test_a_source_of_another_kind_is_refused(folder):
    with pytest.raises(InputError, match="http or https address or the path of a folder"):
        fetch(FILES, source=folder.as_uri())


def test_every_loader_has_a_credit_with_its_licence():
    assert {f"load_{name}" for name in datasets.CREDITS} == {n for n in dir(datasets) if n.startswith("load_")}
    for credit in datasets.CREDITS.values():
        assert credit.authors in str(credit)
        assert credit.licence in str(credit)


def test_the_pins_are_those_of_the_manifest(shared):
    with (shared / "data/upstream/MANIFEST.tsv").open() as file:
        listed = {
            PinnedFile("{repository}/{commit}/{path}".format(**row), int(row["bytes"]), row["sha256"])
            for row in csv.DictReader(file, delimiter="\t")
        }
    assert listed == {
        datasets.IMAGENET_TRUTH,
        *datasets.IMAGENET_SCORES.values(),
        *datasets.IMAGENET_VOTES.values(),
        *datasets.CIFAR_TABLES.values(),
        datasets.HAM_METADATA,
        datasets.HAM_PIXELS,
        datasets.HAM_SCORES,
    }


@pytest.fixture
def upstream(shared):
    with serving(shared / "data/upstream") as running:
        yield running.address


def assert_same(loaded, expected):
    scores = pl.selectors.starts_with("p_")
    assert loaded.columns == expected.columns
    assert_frame_equal(loaded.drop(scores), expected.drop(scores))
    np.testing.assert_allclose(loaded.select(scores), expected.select(scores), rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("noise", [80, 95, 110, 125])
def test_imagenet16h_equals_the_prepared_log(shared, upstream, noise):
    expected = pl.read_parquet(shared / f"data/logs/imagenet16h-noise{noise}.parquet")
    assert_same(datasets.load_imagenet16h(noise, source=upstream), expected)


@pytest.mark.parametrize("model", ["resnet110", "weak"])
def test_cifar10h_equals_the_prepared_log(shared, upstream, model):
    loaded = datasets.load_cifar10h(model, source=upstream)
    expected = pl.read_parquet(shared / f"data/logs/cifar10h-{model}.parquet")
    assert_same(loaded.drop("^votes_.*$"), expected.drop("human"))
    # The prepared log holds one of each image's real votes, so that class's count cannot be 0.
    for row, vote in zip(loaded.iter_rows(named=True), expected["human"], strict=True):
        assert row[f"votes_{vote}"] > 0
    assert loaded.select("^votes_.*$").to_numpy().sum() == 511_000


def test_ham10000_equals_the_prepared_log_and_its_pixels_line_up(shared, upstream, cache):
    loaded = datasets.load_ham10000(source=upstream)
    assert_same(loaded.drop("^pixel.*$"), pl.read_parquet(shared / "data/logs/ham10000.parquet"))
    published = np.loadtxt(cache / datasets.HAM_PIXELS.path, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(loaded.select("^pixel.*$"), published[:, :64])
    assert len(set(zip(loaded["truth"], published[:, 64], strict=True))) == 7
