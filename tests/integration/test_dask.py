"""Each task makes 1,000 bytearrays, so every total follows from the number of tasks."""

import textwrap

from support import need_module, slow

PRELUDE = """
import os, signal, time
from distributed import Client, LocalCluster
from instrument.integrations.dask import AprofPlugin, collect
import work
def cluster(**options):
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options)
def one_task_each(client):
    client.gather([client.submit(work.make, workers=[address], pure=False) for address in client.nthreads()])
def seen(client):
    profile = collect(client)
    made = sum(row.count for row in profile.rows if (row.module, row.type) == ("work", "bytearray"))
    return made, [note.text for note in profile.notes if note.is_incomplete]
if __name__ == "__main__":
"""


def run(project, body):
    need_module("distributed")
    project.write("work.py", "KEPT = []\ndef make(): KEPT.append([bytearray(10_000) for _ in range(1000)])")
    project.write("app.py", PRELUDE + textwrap.indent(textwrap.dedent(body), "    "))
    project.python("app.py")


@slow
def test_workers_that_leave_or_die(project):
    run(
        project,
        """
        with cluster() as workers, Client(workers) as client:
            client.register_plugin(AprofPlugin(include=["work"]))
            one_task_each(client)
            client.retire_workers(list(client.nthreads())[:1])
            assert seen(client) == (2000, [])
            client.restart()
            client.wait_for_workers(1)
            assert seen(client) == (2000, [])
            one_task_each(client)
            assert seen(client) == (3000, [])
            # The first two processes held 1,000 each together. The third began after both had ended.
            rows = [row for row in collect(client).rows if (row.module, row.type) == ("work", "bytearray")]
            assert sum(row.peak_count for row in rows) == 2000, rows

            import _aprof.integrations.dask
            _aprof.integrations.dask.HANDOVER_SECONDS = 0.2
            ((address, pid),) = client.run(os.getpid).items()
            os.kill(pid, signal.SIGKILL)
            while address in client.nthreads(): time.sleep(0.02)
            client.wait_for_workers(1)
            made, (note,) = seen(client)
            assert made == 2000 and f"{address} died" in note and "retire_workers" in note, (made, note)
        """,
    )


@slow
def test_workers_that_share_a_process(project):
    run(
        project,
        """
        with cluster(processes=False, protocol="tcp") as workers, Client(workers) as client:
            one_task_each(client)
            made, notes = seen(client)
            assert made == 0 and "register_plugin" in notes[0]
            for registrations in (1, 2):
                client.register_plugin(AprofPlugin(include=["work"]))
                one_task_each(client)
                assert seen(client) == (2000 * registrations, [])
            workers.scale(1)
            while len(client.nthreads()) > 1: time.sleep(0.02)
            one_task_each(client)
            assert seen(client) == (5000, [])
            workers.scale(0)
            while client.nthreads(): time.sleep(0.02)
            assert seen(client) == (5000, [])
            workers.scale(1)
            client.wait_for_workers(1)
            one_task_each(client)
            assert seen(client) == (6000, [])
            assert collect(client).processes == 1
        """,
    )
