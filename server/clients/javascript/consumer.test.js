// sqs-consumer, the usual polling loop of Node.js services.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Consumer } from "sqs-consumer";

import { attributesOf, createFifoQueue, send, sqs } from "./support.js";

// Runs three consumers until the queue is empty.
async function consume(queueUrl, options) {
  const errors = [];
  const consumers = [1, 2, 3].map(() =>
    Consumer.create({ sqs, queueUrl, suppressFifoWarning: true, ...options }),
  );
  for (const consumer of consumers) {
    consumer.on("error", (error) => errors.push(error));
    consumer.start();
  }
  try {
    for (let left = true; left && errors.length === 0; await sleep(20)) {
      const counts = await attributesOf(queueUrl);
      left = +counts.ApproximateNumberOfMessages + +counts.ApproximateNumberOfMessagesNotVisible;
    }
    assert.deepEqual(errors, []);
  } finally {
    consumers.forEach((consumer) => consumer.stop({ abort: true }));
  }
}

test("competing consumers handle each group once and in order", async () => {
  const queueUrl = await createFifoQueue();
  const sent = Array.from({ length: 90 }, (_, n) => `${"ABC"[n % 3]}${n}`);
  const handled = [];
  const handleMessageBatch = async (messages) => {
    await sleep(5);
    handled.push(...messages.map((message) => message.Body));
    return messages;
  };
  await send(queueUrl, ...sent);
  await consume(queueUrl, { batchSize: 4, handleMessageBatch });
  const byGroup = (bodies) => bodies.toSorted((a, b) => a[0].localeCompare(b[0]));
  assert.deepEqual(byGroup(handled), byGroup(sent));
});

test("a failing message is retried in place, and then dead-lettered", async () => {
  const dead = await attributesOf(await createFifoQueue());
  const policy = { deadLetterTargetArn: dead.QueueArn, maxReceiveCount: 3 };
  const queueUrl = await createFifoQueue({ RedrivePolicy: JSON.stringify(policy) });
  const handled = [];
  const handleMessage = async (message) => {
    handled.push(message.Body);
    if (message.Body === "A1") throw new Error("poison");
    return message;
  };
  await send(queueUrl, "A1", "A2");
  await consume(queueUrl, { terminateVisibilityTimeout: true, handleMessage });
  assert.deepEqual(handled, ["A1", "A1", "A1", "A2"]);
  const { ApproximateNumberOfMessages } = await attributesOf(dead.QueueArn.split(":").at(-1));
  assert.equal(ApproximateNumberOfMessages, "1");
});

// The heartbeat follows the client's clock, so this takes real time.
test("heartbeats keep a slow handler's message from the others", async () => {
  const queueUrl = await createFifoQueue();
  let runs = 0;
  const handleMessage = async (message) => {
    runs += 1;
    return sleep(2800, message);
  };
  await send(queueUrl, "A1");
  await consume(queueUrl, { visibilityTimeout: 2, heartbeatInterval: 0.5, handleMessage });
  assert.equal(runs, 1);
});
