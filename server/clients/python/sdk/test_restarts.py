"""What a client was told is still true after `kill -9`."""

import itertools
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from botocore.exceptions import BotoCoreError, ClientError

from harness.queue import Queue, bodies, receive_count
from harness.server import TIMEOUT_SECONDS
from harness.waiting import long_poll, until


def crash(server):
    server.kill()
    server.start()


def test_settings_ids_and_handles_survive(server, sqs):
    dead = Queue(sqs, "dead.fifo", KmsMasterKeyId="alias/jobs")
    queue = Queue(sqs, "jobs.fifo", VisibilityTimeout=600, ReceiveMessageWaitTimeSeconds=1)
    queue.configure(RedrivePolicy=dead.as_dead_letter_queue(3))
    queue.tag_queue(Tags={"team": "billing"})
    queue.add_permission(Label="send", AWSAccountIds=["111122223333"], Actions=["SendMessage"])
    Queue(sqs, "gone").delete_queue()
    first = queue.send("A1")
    queue.drain()
    queue.send_all("A2", "A3")
    leased = queue.receive(1, ReceiveRequestAttemptId="try")
    before = queue.attributes(), dead.attributes()

    crash(server)
    assert sqs.list_queues()["QueueUrls"] == [dead.url, queue.url]
    assert (queue.attributes(), dead.attributes()) == before
    assert queue.list_queue_tags()["Tags"] == {"team": "billing"}
    assert queue.send("A1")["MessageId"] == first["MessageId"]
    assert queue.receive(1, ReceiveRequestAttemptId="try") == leased
    queue.delete(*leased)
    [message] = queue.receive()
    assert (message["Body"], receive_count(message)) == ("A3", 1)


def test_a_move_task_goes_on(server, sqs):
    dead = Queue(sqs, "dead.fifo")
    queue = Queue(sqs, "jobs.fifo", RedrivePolicy=dead.as_dead_letter_queue(3))
    sent = [f"A{n}" for n in range(20)]
    dead.send_all(*sent)
    sqs.start_message_move_task(
        SourceArn=dead.arn, DestinationArn=queue.arn, MaxNumberOfMessagesPerSecond=20
    )
    crash(server)
    until(lambda: dead.counts() == (0, 0, 0))
    assert bodies(queue.drain()) == sent


def test_sigterm_answers_a_long_poll(server, standard):
    standard.counts()
    poll = long_poll(standard, WaitTimeSeconds=20)
    server.stop()
    assert poll.result() == []
    server.start()


class Load:
    """Producers that never resend what was acknowledged, and consumers that note each delete."""

    def __init__(self, queue):
        self.queue = queue
        self.stopping = Event()
        self.sent = defaultdict(list)
        self.received = []
        self.deleted = set()
        self.undead = []

    def persist(self, call, *arguments, **options):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                return call(*arguments, **options)
            except BotoCoreError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def produce(self, group, batch_size):
        numbers = itertools.count()
        while not self.stopping.is_set():
            batch = [f"{group}{next(numbers)}" for _ in range(batch_size)]
            self.persist(self.queue.send_all, *batch)
            self.sent[group] += batch

    def consume(self):
        while not self.stopping.is_set():
            deleted_before = self.deleted.copy()
            messages = self.persist(self.queue.receive, VisibilityTimeout=1)
            self.undead += [m for m in messages if m["MessageId"] in deleted_before]
            self.received += messages
            try:
                for message in messages:
                    self.persist(self.queue.delete, message)
                    self.deleted.add(message["MessageId"])
            except ClientError as error:
                if "has expired" not in str(error):
                    raise

    def await_progress(self):
        sent, deleted = sum(map(len, self.sent.values())), len(self.deleted)
        until(lambda: sum(map(len, self.sent.values())) > sent + 50)
        until(lambda: len(self.deleted) > deleted + 20)


def test_nothing_acknowledged_is_lost_under_load(server, queue):
    load = Load(queue)
    with ThreadPoolExecutor(6) as threads:
        batch_sizes = {"A": 1, "B": 1, "C": 3, "D": 10}
        workers = [threads.submit(load.produce, *producer) for producer in batch_sizes.items()]
        workers += [threads.submit(load.consume) for _ in range(2)]
        try:
            for _ in range(4):
                load.await_progress()
                crash(server)
            load.await_progress()
        finally:
            load.stopping.set()
            for worker in workers:
                worker.result()
    left = []
    until(lambda: left.extend(queue.drain()) or queue.counts() == (0, 0, 0))

    received = load.received + left
    assert set(bodies(received)) == set(itertools.chain(*load.sent.values()))
    assert load.undead + [m for m in left if m["MessageId"] in load.deleted] == []
    # A standard queue keeps both copies of a send that was repeated for want of a reply.
    if queue.is_fifo:
        first_deliveries = {message["MessageId"]: message["Body"] for message in received}
        for group, sent in load.sent.items():
            assert [body for body in first_deliveries.values() if body[0] == group] == sent
