"""The cache under faults, and extraction on several processes."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import visctx
from tests.images import class_folders, picture, save

GIST = ("--features", "gist64")


@pytest.fixture
def folder(tmp_path):
    return class_folders(tmp_path / "in", 4)


def extracted(cli, source, out, *options):
    outcome = cli("extract", source, "--out", out, "--json", *(options or GIST))
    return outcome.json["computed"], np.load(out)["features"], outcome.err


def test_a_broken_image_is_named_and_the_rest_is_kept(cli, folder, tmp_path):
    whole = (folder / "bar/0.png").read_bytes()
    (folder / "bar/0.png").write_bytes(whole[:3000])

    failed = cli("extract", folder, *GIST)
    (folder / "bar/0.png").write_bytes(whole)

    assert failed.status == 1 and str(Path("bar/0.png")) in failed.err
    assert extracted(cli, folder, tmp_path / "f.npz")[0] == 1


def test_the_cache_follows_content_not_names_or_dates(cli, folder, tmp_path):
    before = extracted(cli, folder, tmp_path / "f.npz")[1]
    status = (folder / "bar/1.png").stat()
    os.utime(
        save(folder / "bar/1.png", picture("ring", 50)), ns=(status.st_atime_ns, status.st_mtime_ns)
    )
    (folder / "ring/3.png").rename(folder / "ring/4.png")

    computed, after, _ = extracted(cli, folder, tmp_path / "f.npz")

    assert computed == 1 and np.flatnonzero((before != after).any(axis=1)).tolist() == [1]


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "header"])
def test_a_damaged_cache_is_computed_again(cli, folder, tmp_path, damage):
    options = "--features", "hmax128", "--patches", 400
    expected = extracted(cli, folder, tmp_path / "f.npz", *options)[1]
    for path in (tmp_path / "cache").rglob("*.np?"):
        content = bytearray(path.read_bytes())
        content[20 if damage == "header" else len(content) // 2] ^= 0x55
        path.write_bytes(content[: {"empty": 0, "cut": len(content) // 3}.get(damage)])

    computed, values, _ = extracted(cli, folder, tmp_path / "f.npz", *options)

    assert computed == 12 and extracted(cli, folder, tmp_path / "f.npz", *options)[0] == 0
    np.testing.assert_array_equal(values, expected)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(cli, folder, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")

    computed, _, notices = extracted(cli, folder, tmp_path / "f.npz")

    assert computed == 12 and notices.count("cannot be written") == 1
    assert cli("extract", folder, *GIST).status == 1  # here the cache is the only output


def test_a_full_disk_leaves_the_old_output_whole(cli, folder, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/f.npz").write_text("old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    outcome = cli("extract", folder, "--out", tmp_path / "out/f.npz", "--force", *GIST)

    assert outcome.status == 1 and "f.npz: No space left" in outcome.err
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["old"]


def test_a_table_of_features_has_its_settings_beside_it(cli, folder, tmp_path):
    cli("extract", folder, "--out", tmp_path / "f.csv", "--seed", 7, *GIST)

    settings = json.loads((tmp_path / "f.visctx.json").read_text("utf-8"))

    assert (settings["visctx_version"], settings["seed"]) == (visctx.__version__, 7)
    assert [feature["window"] for feature in settings["features"]] == [64]


def test_clearing_frees_only_our_own_files(cli, folder, tmp_path):
    cli("extract", folder, "--patches", 8)
    foreign = tmp_path / "cache/features/mine.npy"
    foreign.write_text("keep")

    assert cli("cache", "info", "--json").json["bytes"] > 12 * 544 * 4
    cli("cache", "clear")

    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == [foreign]


def command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A dataset that takes some seconds, and its features from one undisturbed process."""
    dataset = visctx.render_dataset(
        tmp_path_factory.mktemp("set"), classes=2, items=4, backgrounds=4, views=12
    )
    options = "--features", "hmax256,gist256", "--patches", 100
    alone = visctx.extract(
        dataset, features=options[1], patches=100, engine=visctx.Engine(cache=None)
    )
    return dataset.folder, options, alone.values


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
def test_an_interrupted_run_resumes(cli, drawn, tmp_path):
    source, options, expected = drawn

    def shards():
        return len(list(tmp_path.glob("cache/features/gist*/[0-9a-f]*.npy")))

    def heed_interrupts():  # a test run in a shell's background would pass on that it ignores them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    earlier, started = 0, {"stderr": subprocess.PIPE, "preexec_fn": heed_interrupts}
    for stop in (signal.SIGINT, signal.SIGKILL):
        run = command("visctx", "extract", source, *options, "--jobs", 1, **started)
        wait_for(lambda n=earlier, r=run: shards() > n or r.poll() is not None)
        run.send_signal(stop)
        assert b"Traceback" not in run.communicate()[1]
        assert run.returncode != 0, "the run ended before it could be interrupted"
        earlier = shards()

    computed, values, _ = extracted(cli, source, tmp_path / "f.npz", *options)

    assert 0 < computed < len(expected)
    np.testing.assert_array_equal(values, expected)


def test_shards_that_run_at_once_fill_one_cache(cli, drawn, tmp_path):
    source, options, expected = drawn

    runs = [command("visctx", "extract", source, *options, "--shard", f"{k}/3") for k in range(3)]

    assert [run.wait() for run in runs] == [0, 0, 0]
    computed, values, _ = extracted(cli, source, tmp_path / "f.npz", *options)
    assert computed == 0
    np.testing.assert_array_equal(values, expected)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on this machine, and a function that starts a worker in another folder."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    alone = (
        "--nthreads 1 --no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    )
    (tmp_path / "worker").mkdir()
    workers = []
    with distributed.LocalCluster(n_workers=0, **local) as running:

        def add_worker(*options):
            arguments = running.scheduler_address, *alone.split(), *options
            workers.append(
                command("distributed.cli.dask_worker", *arguments, cwd=tmp_path / "worker")
            )
            wait_for(lambda: len(running.scheduler.workers) == len(workers))
            return workers[-1]

        yield running, add_worker
        for worker in workers:
            worker.kill()


def start_on(running, drawn, *more):
    """Start an extraction, and return once every worker is busy with it."""
    source, options, _ = drawn
    arguments = source, *options, "--scheduler", running.scheduler_address, *more
    run = command("visctx", "extract", *arguments, stderr=subprocess.PIPE, text=True)
    workers = running.scheduler.workers.values()
    wait_for(lambda: all(worker.processing for worker in workers) or run.poll() is not None)
    assert run.poll() is None
    return run


def test_a_cluster_survives_the_loss_of_a_worker(cluster, drawn, tmp_path):
    running, add_worker = cluster
    doomed, _ = add_worker(), add_worker()
    run = start_on(running, drawn, "--out", tmp_path / "f.npz")

    doomed.kill()

    assert run.wait() == 0
    np.testing.assert_array_equal(np.load(tmp_path / "f.npz")["features"], drawn[2])


def test_a_lost_scheduler_gives_a_message(cluster, drawn):
    running, add_worker = cluster
    add_worker()
    run = start_on(running, drawn)

    running.close()

    errors = run.communicate()[1]
    # What Dask's own threads log depends on the moment, so only visctx's part is checked.
    assert run.returncode == 1 and "error: The cluster at" in errors and "cluster.py" not in errors


def test_workers_find_relative_paths_and_must_have_our_version(
    cli, cluster, folder, tmp_path, monkeypatch
):
    running, add_worker = cluster
    add_worker()
    monkeypatch.chdir(tmp_path)
    remote = "--scheduler", running.scheduler_address

    assert extracted(cli, "in", tmp_path / "f.npz", *GIST, *remote)[0] == 12

    for change, cause in (
        ("import visctx; visctx.__version__ = '0.0'", "has visctx 0.0"),
        ("import sys; sys.modules['visctx'] = None", "cannot load visctx"),
    ):
        add_worker("--preload", change)
        assert cause in cli("extract", "in", "--features", "gist96", *remote).err
