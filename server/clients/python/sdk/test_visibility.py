"""Receipt handles, visibility timeouts, delays and retention."""

from harness.client import refused
from harness.queue import bodies, numbered, receive_count


def test_a_message_returns_when_its_timeout_ends(queue, clock):
    queue.send("A1")
    [first] = queue.receive()
    clock.advance(29.9)
    assert queue.receive() == []
    clock.advance(0.1)
    [second] = queue.receive()
    assert (second["MessageId"], receive_count(second)) == (first["MessageId"], 2)
    assert second["ReceiptHandle"] != first["ReceiptHandle"]


def test_a_stalled_fifo_consumer_cannot_touch_the_next_lease(fifo, clock):
    fifo.send("A1")
    [stale] = fifo.receive(VisibilityTimeout=1)
    clock.advance(1)
    [live] = fifo.receive()
    with refused("InvalidParameterValue", "receipt handle has expired"):
        fifo.delete(stale)
    with refused("InvalidParameterValue", "receipt handle has expired"):
        fifo.hide(stale, 0)
    assert fifo.counts() == (0, 1, 0)

    handles = numbered({"ReceiptHandle": message["ReceiptHandle"]} for message in (stale, live))
    reply = fifo.delete_message_batch(Entries=handles)
    assert [(f["Id"], f["Code"]) for f in reply["Failed"]] == [("0", "ReceiptHandleIsInvalid")]
    assert reply["Successful"] == [{"Id": "1"}]
    assert fifo.counts() == (0, 0, 0)


def test_a_late_handle_still_works_on_a_standard_queue(standard, clock):
    standard.send("a")
    [late] = standard.receive()
    clock.advance(31)
    standard.hide(late, 10)
    assert standard.receive() == []
    clock.advance(11)
    standard.delete(late)
    assert standard.counts() == (0, 0, 0)


def test_a_delete_can_be_repeated_but_not_undone(queue):
    queue.send("A1")
    [message] = queue.receive()
    queue.delete(message, message)
    with refused("InvalidParameterValue", "does not exist or is not available"):
        queue.hide(message, 10)


def test_a_timeout_of_zero_leaves_the_message_visible(queue):
    queue.send("A1")
    counts = [receive_count(queue.receive(VisibilityTimeout=0)[0]) for _ in range(3)]
    assert counts == [1, 2, 3]


def test_a_lease_ends_12_hours_after_its_receive_at_the_latest(queue, clock):
    queue.send("A1")
    clock.advance(3600)
    [message] = queue.receive()
    clock.advance(10)
    with refused("InvalidParameterValue", "beyond the limit"):
        queue.hide(message, 43_191)
    queue.hide(message, 43_190)


def test_a_repeated_attempt_gets_the_same_handles_and_a_new_timeout(fifo, clock):
    fifo.send_all("A1", "A2")
    first = fifo.receive(ReceiveRequestAttemptId="try")
    clock.advance(20)
    assert fifo.receive(ReceiveRequestAttemptId="try") == first
    clock.advance(20)
    assert fifo.receive(ReceiveRequestAttemptId="other") == []
    fifo.delete(*first)
    assert fifo.receive(ReceiveRequestAttemptId="try") == []


def test_a_standard_message_can_override_the_delay(standard, clock):
    standard.configure(DelaySeconds=10)
    standard.send("usual")
    standard.send("soon", DelaySeconds=5)
    standard.send("now", DelaySeconds=0)
    assert standard.counts() == (1, 0, 2)
    for body in ("now", "soon", "usual"):
        assert bodies(standard.drain()) == [body]
        clock.advance(5)


def test_a_fifo_message_cannot_override_the_delay(fifo, clock):
    fifo.configure(DelaySeconds=10)
    with refused("InvalidParameterValue", "not valid for this queue type"):
        fifo.send("A1", DelaySeconds=5)
    fifo.send("A1", DelaySeconds=0)
    assert fifo.receive() == []
    clock.advance(10)
    assert bodies(fifo.receive()) == ["A1"]


def test_retention_removes_a_message_after_four_days_even_in_flight(queue, clock):
    queue.send_all("A1", "B1")
    clock.advance(4 * 86_400 - 1)
    queue.receive(1)
    assert queue.counts() == (1, 1, 0)
    clock.advance(1)
    assert queue.counts() == (0, 0, 0)
