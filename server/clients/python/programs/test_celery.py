"""Celery. Its worker builds and signs its own receives, and sends them through libcurl."""

import subprocess
import sys
from pathlib import Path

import pytest
from celery_app import app, note

from harness.queue import Queue
from harness.server import TIMEOUT_SECONDS
from harness.waiting import until


@pytest.mark.flags("--access-key", "dummy:dummy")
def test_a_worker_runs_each_task_once_and_in_order(server, sqs, tmp_path):
    notes = tmp_path / "notes"
    notes.touch()
    app.conf.broker_url = f"sqs://dummy:dummy@127.0.0.1:{server.port}"
    lines = [f"{group}{number}" for number in range(12) for group in "AB"]
    for line in lines + lines[:5]:
        note.apply_async((str(notes), line), MessageGroupId=line[0], MessageDeduplicationId=line)
    queue = Queue(sqs, "celery.fifo")
    assert queue.counts() == (len(lines), 0, 0)

    celery = [sys.executable, "-m", "celery", "--app=celery_app", f"--broker={app.conf.broker_url}"]
    command = [*celery, "worker", "--concurrency=1", "--without-mingle", "--without-gossip"]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as worker:
        try:
            until(lambda: worker.poll() is not None or queue.counts() == (0, 0, 0))
        finally:
            worker.terminate()
            worker.wait(TIMEOUT_SECONDS)
    done = notes.read_text().split()
    assert sorted(done, key=lambda line: line[0]) == sorted(lines, key=lambda line: line[0])
