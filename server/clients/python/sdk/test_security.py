"""Signatures as botocore makes them, and TLS."""

from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import trustme
from botocore import UNSIGNED
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import SSLError

from harness.client import refused
from harness.queue import Queue, bodies

SECRET = "not/a+real=secret"
KEY = {"aws_access_key_id": "worker", "aws_secret_access_key": SECRET}
with_keys = pytest.mark.flags("--access-key", f"dummy:dummy,worker:{SECRET}", "--log-level=debug")


@with_keys
@pytest.mark.parametrize(
    "options", [{}, {"region_name": "ap-south-1"}, {"aws_session_token": "token"}], ids=str
)
def test_a_signed_client_is_served_and_nothing_private_is_logged(server, connect, options):
    queue = Queue(connect(server.url, **KEY, **options), "jobs")
    queue.send("private \u00e9 & more")
    assert bodies(queue.drain()) == ["private \u00e9 & more"]
    log = server.log.read_text()
    assert "SendMessage" in log
    assert "private" not in log
    assert SECRET not in log


@with_keys
@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("SignatureDoesNotMatch", KEY | {"aws_secret_access_key": "wrong"}),
        ("InvalidClientTokenId", KEY | {"aws_access_key_id": "stranger"}),
        ("MissingAuthenticationToken", {"config": Config(signature_version=UNSIGNED)}),
    ],
)
def test_a_client_without_the_key_is_refused(server, connect, sqs, code, options):
    with refused(code, status=403):
        connect(server.url, **options).create_queue(QueueName="jobs")
    assert "QueueUrls" not in sqs.list_queues()


@with_keys
def test_a_body_that_changes_after_signing_is_refused(sqs, standard):
    def change(request, **_):
        text = request.body if isinstance(request.body, str) else request.body.decode()
        request.body = text.replace("pay-10", "pay-99").encode()

    sqs.meta.events.register("before-send.sqs.SendMessage", change)
    with refused("SignatureDoesNotMatch", status=403):
        standard.send("pay-10")
    assert standard.receive() == []


@with_keys
def test_a_presigned_url_does_only_what_was_signed(standard):
    parameters = {"Action": "SendMessage", "MessageBody": "pay 10 & more"}
    request = AWSRequest("GET", standard.url, params=parameters)
    SigV4QueryAuth(Credentials("worker", SECRET), "sqs", "us-east-1", 60).add_auth(request)
    urlopen(request.url).close()
    with pytest.raises(HTTPError, match="403"):
        urlopen(request.url.replace("more", "less"))
    assert bodies(standard.receive()) == ["pay 10 & more"]


def test_tls(start_server, connect, tmp_path):
    authority = trustme.CA()
    identity = authority.issue_cert("127.0.0.1")
    trusted, certificate, key = (str(tmp_path / name) for name in ("ca", "certificate", "key"))
    authority.cert_pem.write_to_path(trusted)
    identity.cert_chain_pems[0].write_to_path(certificate)
    identity.private_key_pem.write_to_path(key)
    flags = ["--tls-cert", certificate, "--tls-key", key, "--access-key", f"worker:{SECRET}"]
    server = start_server(*flags)

    queue = Queue(connect(server.url, verify=trusted, **KEY), "jobs")
    assert queue.url.startswith("https://")
    queue.send("x" * 500_000)
    assert bodies(queue.drain()) == ["x" * 500_000]
    with pytest.raises(SSLError):
        connect(server.url, **KEY).list_queues()
