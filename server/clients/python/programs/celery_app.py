"""A Celery application on a FIFO queue, for a test and for the worker that it starts."""

from pathlib import Path

from celery import Celery

app = Celery()
app.conf.update(
    task_default_queue="celery.fifo",
    task_acks_late=True,
    worker_enable_remote_control=False,
    broker_transport_options={"region": "us-east-1", "wait_time_seconds": 1},
)


@app.task(name="note")
def note(path: str, line: str) -> None:
    with Path(path).open("a") as notes:
        print(line, file=notes)
