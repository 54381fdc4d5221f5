"""Each test gets a server of its own: `laneq serve`, or the example if it asks for `clock`."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import client  # noqa: E402
from harness.queue import Queue  # noqa: E402
from harness.server import ManualClockServer, Server  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--protocol", choices=["json", "query"], help="what botocore must speak")


def pytest_configure(config):
    config.addinivalue_line("markers", "flags(*flags): more flags for the test's server")
    config.add_cleanup(client.isolate_environment().close)


@pytest.fixture
def protocol(request):
    return request.config.getoption("protocol")


@pytest.fixture
def connect(protocol):
    return partial(client.connect, protocol=protocol)


@pytest.fixture
def start_server(request, tmp_path_factory):
    kind = ManualClockServer if "clock" in request.fixturenames else Server
    binaries = Path(os.environ["LANEQ_BINARIES"])
    with ExitStack() as running:

        def start(*flags):
            server = kind(binaries, tmp_path_factory.mktemp("server"), flags)
            running.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(request, start_server):
    marker = request.node.get_closest_marker("flags")
    return start_server(*(marker.args if marker else ()))


@pytest.fixture
def clock(server):
    return server


@pytest.fixture
def sqs(server, connect):
    return connect(server.url)


@pytest.fixture
def fifo(sqs):
    return Queue(sqs, "jobs.fifo")


@pytest.fixture
def standard(sqs):
    return Queue(sqs, "jobs")


@pytest.fixture(params=["fifo", "standard"])
def queue(request):
    return request.getfixturevalue(request.param)
