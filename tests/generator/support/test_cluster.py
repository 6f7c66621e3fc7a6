import logging
import os
import signal
import socket
from functools import partial

import psutil
import pytest

from fractalgen.generator.support import cluster
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError


@pytest.fixture(scope="module")
def client():
    before = dict(os.environ)
    with cluster.cluster(workers=1) as client:
        yield client
    after = dict(os.environ)
    for environment in (before, after):
        environment.pop("PYTEST_CURRENT_TEST")
    assert after == before


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [
        each for process in processes for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_workers_leave_ctrl_c_to_the_client(client):
    assert list(cluster.results(client, [partial(signal.getsignal, signal.SIGINT)])) == [signal.SIG_IGN]


def test_only_a_window_of_tasks_is_ever_submitted(client):
    taken, found = [], []

    def tasks():
        for number in range(60):
            taken.append(number)
            yield partial(abs, -number)

    for result in cluster.results(client, tasks()):
        assert len(taken) - len(found) <= cluster.TASKS_PER_THREAD
        assert len(client.futures) <= 2 * cluster.TASKS_PER_THREAD
        found.append(result)
    assert sorted(found) == list(range(60))


def test_a_tasks_error_arrives_as_it_was_raised(client):
    def task():
        raise FractalgenError("a.laz is cut short")

    with pytest.raises(FractalgenError, match=r"^a\.laz is cut short$"):
        list(cluster.results(client, [task]))


def test_a_task_that_kills_its_workers_is_one_line(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(FractalgenError, match="lack of memory"):
        list(cluster.results(client, [partial(os._exit, 1)]))


def test_an_address_without_a_scheduler_is_one_line(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with (
            pytest.raises(FractalgenError, match="no Dask scheduler answers"),
            cluster.cluster(None, address),
        ):
            pass


def test_a_workers_notices_are_logged_by_the_caller(client, caplog):
    list(cluster.results(client, [partial(warn, "100% of a.txt was dropped")]))
    assert ("fractalgen", logging.WARNING, "100% of a.txt was dropped") in caplog.record_tuples


def test_a_slurm_job_uses_only_its_own_cores(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert (cluster.local_workers(None), cluster.local_workers(12)) == (8, 12)
