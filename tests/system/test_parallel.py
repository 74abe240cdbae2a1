"""Default thread counts, stopping threads, and the limit on BLAS."""

import os
import threading
from functools import partial

import numpy as np  # noqa: F401 (it loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ftstore.system import parallel


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and a function that lays out control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(
        parallel, "_cpu_quotas", partial(parallel._cpu_quotas, tmp_path / "self", str(tmp_path))
    )

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    parallel._ceiling.cache_clear()
    yield lay_out
    parallel._ceiling.cache_clear()


def test_omp_num_threads_caps_the_default_alone(machine, monkeypatch):
    assert parallel.thread_count(None) == 16
    for value, count in {"1": 1, " 3 ": 3, "4,2": 4, "64": 16, "": 16, "0": 16, "-2": 16, "all": 16}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert (parallel.thread_count(None), parallel.thread_count(5)) == (count, 5)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = set(threading.enumerate())
    assert set(parallel.run(lambda _: set(threading.enumerate()) <= before, range(50), None)) == {True}


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({"self": "0::/", "cpu.max": "200000 100000"}, 2),
        ({"self": "0::/", "cpu.max": "max 100000"}, 16),
        ({"self": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"self": "0::/", "cpu.max": "6400000 100000"}, 16),
        ({"self": "0::/pod/a:b", "pod/cpu.max": "250000 100000", "pod/a:b/cpu.max": "800000 100000"}, 3),
        ({"self": "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/", **version_1("cpu", 400_000)}, 4),
        ({"self": "1:cpu:/job", **version_1("cpu", -1), **version_1("cpu/job", 150_000)}, 2),
        ({"self": "2:cpuset:/job\n1:cpu:/", **version_1("cpu", -1), **version_1("cpu/job", 150_000)}, 16),
    ],
)
def test_a_cpu_quota_caps_the_default(machine, files, count):
    machine(files)
    assert parallel.thread_count(None) == count


def test_blas_is_restored_by_the_last_of_overlapping_blocks():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(3, "blas"):
        before = counts()
        assert 3 in before
        first, second = parallel.single_threaded_blas(), parallel.single_threaded_blas()
        first.__enter__()
        with pytest.raises(KeyError), second:
            first.__exit__(None, None, None)
            assert set(counts()) == {1}
            raise KeyError
        assert counts() == before


@pytest.mark.parametrize("step", ["start", "join"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_failure_between_the_items_leaves_no_thread_at_work(monkeypatch, step, error):
    real, failures = getattr(threading.Thread, step), [None, error]
    begun, stopped, ended = threading.Event(), threading.Event(), []

    def failing(thread):
        failure = failures.pop(0 if step == "start" else -1) if failures else None
        if failure is None:
            return real(thread)
        assert begun.wait(30)
        raise failure

    def work(_):
        if threading.current_thread() is threading.main_thread():
            return begun.wait(30)
        begun.set()
        ended.append(stopped.wait(30))

    before = set(threading.enumerate())
    monkeypatch.setattr(threading.Thread, step, failing)
    with pytest.raises(error):
        parallel.run(work, range(3), 3, stopped.set)
    assert ended and all(ended) and set(threading.enumerate()) <= before
