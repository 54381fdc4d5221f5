"""Runs each file of JavaScript tests against a server of its own."""

import os
import subprocess
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parents[2] / "javascript"


@pytest.mark.flags("--access-key", "dummy:dummy")
@pytest.mark.parametrize("file", ["sdk.test.js", "consumer.test.js"])
def test_javascript(server, file):
    environment = os.environ | {"AWS_ENDPOINT_URL": server.url}
    subprocess.run(["node", "--test", file], cwd=DIRECTORY, env=environment, check=True, timeout=90)
