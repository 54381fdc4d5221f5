"""Waiting for what happens on another thread or in another process."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from .queue import Queue, Reply
from .server import TIMEOUT_SECONDS


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def long_poll(queue: Queue, **options: Any) -> Future[list[Reply]]:
    """Starts a receive, and fails unless it waits."""
    thread = ThreadPoolExecutor(1)
    poll = thread.submit(lambda: queue.receive(**options))
    thread.shutdown(wait=False)
    assert not wait([poll], timeout=0.2).done, f"it returned {poll.result()}"
    return poll
