"""Decoded pixels stay within the memory that a job was given."""

import pytest

from zarrtrail.files import memory
from zarrtrail.files.limits import MIB


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "500", "job/step/memory.max": "max"}),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "500"}),
    ],
    ids=["v2", "v1"],
)
def test_the_limit_of_a_cgroup_or_of_one_above_it(tmp_path, membership, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.cgroup_limits(membership, tmp_path).values()) == [500]


def test_the_lowest_limit_counts_unless_the_user_sets_a_budget(monkeypatch):
    monkeypatch.setattr(memory, "_limits_of_this_process", lambda: {"job": 1000 * MIB})
    assert (memory.memory_budget(), memory.memory_budget(400 * MIB)) == (400 * MIB, 100 * MIB)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    assert memory.memory_budget(400 * MIB) == 50 * MIB
    monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", "2000")
    assert memory.memory_budget(400 * MIB) == 2000 * MIB


@pytest.mark.parametrize(
    "counters", ["anon 300\nfile 9000\nshmem 100", "total_rss 300\ntotal_cache 9000\ntotal_shmem 100"]
)
def test_the_cache_of_files_does_not_count_against_what_is_left_of_a_cgroup(tmp_path, monkeypatch, counters):
    (tmp_path / "memory.stat").write_text(counters)
    monkeypatch.setattr(memory, "_limits_of_this_process", lambda: {tmp_path: 1000})
    assert memory.memory_left() == 600
