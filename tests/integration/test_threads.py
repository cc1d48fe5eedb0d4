"""How many threads CPU kernels use, in a process that shares its machine."""

import os

import pytest
import threadpoolctl

from pmat._process import threads
from tests.processes import output_of

V1, V2 = "3:cpuset:/other\n2:cpu,cpuacct:/pod/box\n0::/\n", "0::/pod/box\n"


def version_1(group, quota):
    folder = f"cpu,cpuacct/{group}"
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        (V2, {"pod/box/cpu.max": "150000 100000\n"}, [2]),
        (V2, {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "10000 100000\n"}, [1]),
        (V2, {"cpu.max": "300000 100000\n", "elsewhere/cpu.max": "100000 100000\n"}, [3]),
        (V1, {**version_1("pod/box", 400000), **version_1("pod", -1)}, [4]),
        (V1, version_1("", 50000), [1]),
        (V1, {}, []),
    ],
)
def test_quotas_are_read_from_both_versions_of_control_groups(tmp_path, groups, files, quotas):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        file = (tmp_path / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    assert list(threads.cpu_quotas(tmp_path)) == quotas
    assert not list(threads.cpu_quotas(tmp_path / "no such system"))


@pytest.mark.parametrize(
    ("own", "openmp", "quotas", "expected"),
    [
        ("", "", [], 8),
        ("", "1", [], 1),
        ("", " 3, 2", [], 3),
        ("", "64", [], 8),
        ("", "0", [], 8),
        ("", "many", [], 8),
        ("", "4", [6, 2], 2),
        ("12", "1", [2], 12),
    ],
)
def test_the_least_bound_counts_unless_pmat_has_its_own(monkeypatch, own, openmp, quotas, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(threads, "cpu_quotas", lambda: quotas)
    monkeypatch.setenv("PMAT_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(threads.limit, "value", threads.limit.value)
    assert threads.thread_count() == expected
    pools = threadpoolctl.ThreadpoolController().select(user_api="pmat")
    with pools.limit(limits=2):
        assert [pool["num_threads"] for pool in pools.info()] == [expected if own else min(expected, 2)]
    assert [pool["num_threads"] for pool in pools.info()] == [expected]


def test_threadpoolctl_binds_the_first_op_and_cached_plans():
    script = """
        import os, threadpoolctl, time
        os.sched_getaffinity, pmat._process.threads.cpu_quotas = lambda _: range(4), list
        def tasks():
            return set(os.listdir("/proc/self/task"))
        def wakings(workers):
            while any("(sleeping)" not in open(f"/proc/self/task/{each}/status").read() for each in workers):
                time.sleep(0.01)
            time.sleep(0.05)
            return [open(f"/proc/self/task/{each}/status").readlines()[-2:] for each in workers]
        x, before = PMAT(np.zeros((600, 600)), copy=False), tasks()
        for limit in (1, 2, None):
            with threadpoolctl.threadpool_limits(limit, user_api=None if limit == 1 else "pmat"):
                x.exp()
            print(len(tasks() - before))
        idle = wakings(workers := tasks() - before)
        with threadpoolctl.threadpool_limits(1):
            print(x.exp().sum().item(), wakings(workers) == idle)
        print(x.exp().sum().item(), wakings(workers) == idle)
    """
    printed = output_of(script, PMAT_NUM_THREADS="", OMP_NUM_THREADS="")
    assert printed.splitlines() == ["0", "1", "3", "360000.0 True", "360000.0 False"]
