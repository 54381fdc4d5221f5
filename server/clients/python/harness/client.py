"""boto3 clients that reach only the loopback address, and check every exchange."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from . import shapes
from .server import TIMEOUT_SECONDS

Client = Any

CONTENT_TYPES = {"json": "application/x-amz-json-1.0", "query": "application/x-www-form-urlencoded"}
REPLY_CHECKS = {"json": shapes.check_json, "query": shapes.check_xml}


def isolate_environment() -> socket.socket:
    """Keeps this process and its children from the user's AWS account.

    A client that misses its endpoint would call Amazon. So botocore and libcurl get a proxy for all
    other hosts, which refuses every connection for as long as the returned socket is open.
    """
    dead_end = socket.socket()
    dead_end.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        http_proxy=proxy,
        https_proxy=proxy,
        no_proxy="127.0.0.1,localhost",
    )
    return dead_end


def connect(url: str, protocol: str, config: Config | None = None, **options: Any) -> Client:
    """A client that never retries, and fails a call that is not in `protocol`."""

    def check_request(request: Any, **_: Any) -> None:
        assert urlsplit(request.url).hostname in ("127.0.0.1", "localhost")
        assert request.headers["Content-Type"].decode().startswith(CONTENT_TYPES[protocol])

    def check_reply(http_response: Any, parsed: Any, model: Any, **_: Any) -> None:
        assert parsed["ResponseMetadata"]["RequestId"]
        if http_response.status_code == 200:
            REPLY_CHECKS[protocol](model, http_response.content)

    defaults = Config(retries={"total_max_attempts": 1}, read_timeout=TIMEOUT_SECONDS)
    config = defaults.merge(config or Config())
    client = boto3.client("sqs", endpoint_url=url, config=config, **options)
    client.meta.events.register("before-send", check_request)
    client.meta.events.register("after-call", check_reply)
    return client


@contextmanager
def refused(code: str, words: str = "", status: int = 400) -> Iterator[None]:
    """Expects an error that is the sender's fault, with `words` in its message."""
    with pytest.raises(ClientError) as caught:
        yield
    error, metadata = (caught.value.response[part] for part in ("Error", "ResponseMetadata"))
    assert (error["Code"], metadata["HTTPStatusCode"], error["Type"]) == (code, status, "Sender")
    assert words in error["Message"]
