"""Resident memory and libraries, in files and in sums."""

import json
import pickle
import zlib
from dataclasses import replace

import pytest
from native_job import JOB, MB, MEMORY, START, STEP

from _aprof.runtime.merge import reducing
from _aprof.runtime.merge.sums import Sum
from _aprof.runtime.profile.memory import Balance
from _aprof.runtime.storage import file as storage
from instrument import Profile, ProfileFileError, merge


def test_a_file_keeps_memory_and_libraries():
    assert pickle.loads(pickle.dumps(JOB)) == JOB
    assert (JOB.total_bytes, JOB.estimated_bytes, JOB.total_count) == (135 * MB, 180 * MB, 1000)


@pytest.mark.parametrize(
    "change",
    [
        {"pid": -1}, {"started_ns": 1.5}, {"native": 1}, {"start": 2**63}, {"peak": (1, 2)}, {"processes": 0},
        {"end": Balance(kept=-1)}, {"timeline": ((1, 2, 3),)}, {"timeline": ((1, "2"),)}, {"is_in_peak": None},
    ],
)  # fmt: skip
def test_a_bad_value_is_neither_read_nor_written(change):
    bad, data = MEMORY._replace(**change), JOB.to_bytes()
    document = json.loads(zlib.decompress(data[10:])) | {"memory": [bad]}
    with pytest.raises(ProfileFileError, match="damaged"):
        Profile.from_bytes(data[:10] + zlib.compress(json.dumps(document).encode()))
    with pytest.raises(ProfileFileError, match="cannot be saved"):
        replace(JOB, memory=(bad,)).to_bytes()


def test_many_processes_are_folded_with_exact_totals(monkeypatch):
    monkeypatch.setattr(storage, "MAX_MEMORY_RECORDS", 10)
    monkeypatch.setattr(storage, "MAX_MEMORY_POINTS", 20)
    records = tuple(MEMORY._replace(pid=n, peak=Balance(python=n), is_in_peak=n > 50) for n in range(1, 101))
    memory = Profile.from_bytes(replace(JOB, memory=records).to_bytes()).memory
    assert [record.pid for record in memory] == [100, 99, 98, 97, 96, 95, 0, 0]
    assert sum(record.processes for record in memory) == 100
    assert sum(record.peak.resident for record in memory if record.is_in_peak) == sum(range(51, 101))
    assert sum(len(record.timeline) for record in memory) <= 20
    assert sum(max(size for _, size in record.timeline) for record in memory) == 100 * 400 * MB


def test_folded_rows_keep_exact_and_estimated_bytes_apart():
    for kept in (0, 3):
        folded = reducing.with_fewer_rows(JOB, kept)
        assert (folded.total_bytes, folded.estimated_bytes) == (135 * MB, 180 * MB)
        assert all(bool(row.library) == (row.kind == "native") for row in folded.rows)


def test_processes_keep_a_record_each_and_windows_share_one():
    later = MEMORY._replace(
        started_ns=START + 9 * STEP, ended_ns=START + 10 * STEP, start=1, native=False,
        peak=Balance(5), end=Balance(4), timeline=((START + 10 * STEP, 5),),
    )  # fmt: skip
    assert merge([JOB, replace(JOB, memory=(later,))]).memory == (MEMORY, later)
    total = Sum()
    total.append(JOB)
    total.append(replace(JOB, memory=(later,)))
    assert total.profile().memory == (
        MEMORY._replace(
            ended_ns=later.ended_ns, native=False, end=later.end, timeline=MEMORY.timeline + later.timeline
        ),
    )
