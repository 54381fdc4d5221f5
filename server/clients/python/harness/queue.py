"""Shorthand for one queue. A message's body names its group: `A1` is the first of group A."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from .client import Client

Reply = dict[str, Any]


class Queue:
    """It also has each call of its client, with `QueueUrl` filled in."""

    def __init__(self, sqs: Client, name: str, **attributes: object) -> None:
        self.sqs, self.name, self.is_fifo = sqs, name, name.endswith(".fifo")
        given = as_text({"FifoQueue": "true", **attributes} if self.is_fifo else attributes)
        self.url: str = sqs.create_queue(QueueName=name, Attributes=given)["QueueUrl"]
        self.arn = f"arn:aws:sqs:us-east-1:000000000000:{name}"

    def __getattr__(self, call: str) -> Any:
        return partial(getattr(self.sqs, call), QueueUrl=self.url)

    def entry(self, body: str) -> Reply:
        ids = {"MessageGroupId": body[0], "MessageDeduplicationId": body} if self.is_fifo else {}
        return {"MessageBody": body, **ids}

    def send(self, body: str, **options: Any) -> Any:
        return self.send_message(**self.entry(body) | options)

    def send_all(self, *bodies: str) -> None:
        for start in range(0, len(bodies), 10):
            entries = numbered(map(self.entry, bodies[start : start + 10]))
            assert len(self.send_message_batch(Entries=entries)["Successful"]) == len(entries)

    def receive(self, most: int = 10, **options: Any) -> list[Reply]:
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        reply = self.receive_message(MaxNumberOfMessages=most, **everything | options)
        return list(reply.get("Messages", []))

    def delete(self, *messages: Reply) -> None:
        for message in messages:
            self.delete_message(ReceiptHandle=message["ReceiptHandle"])

    def hide(self, message: Reply, seconds: int) -> None:
        handle = message["ReceiptHandle"]
        self.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=seconds)

    def drain(self) -> list[Reply]:
        """Receives and deletes until nothing comes."""
        drained = []
        while messages := self.receive():
            handles = numbered({"ReceiptHandle": message["ReceiptHandle"]} for message in messages)
            assert "Failed" not in self.delete_message_batch(Entries=handles)
            drained += messages
        return drained

    def attributes(self) -> Any:
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def configure(self, **attributes: object) -> None:
        self.set_queue_attributes(Attributes=as_text(attributes))

    def counts(self) -> tuple[int, ...]:
        """Visible, in flight and delayed."""
        attributes, states = self.attributes(), ("", "NotVisible", "Delayed")
        return tuple(int(attributes[f"ApproximateNumberOfMessages{state}"]) for state in states)

    def as_dead_letter_queue(self, receives: int) -> Reply:
        """The `RedrivePolicy` for a source."""
        return {"deadLetterTargetArn": self.arn, "maxReceiveCount": receives}


def as_text(attributes: dict[str, object]) -> dict[str, str]:
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in attributes.items()}


def numbered(entries: Iterable[Reply]) -> list[Reply]:
    return [{"Id": str(number), **entry} for number, entry in enumerate(entries)]


def bodies(messages: Iterable[Reply]) -> list[str]:
    return [message["Body"] for message in messages]


def receive_count(message: Reply) -> int:
    return int(message["Attributes"]["ApproximateReceiveCount"])
