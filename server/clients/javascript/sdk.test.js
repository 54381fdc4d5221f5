// The AWS SDK for JavaScript. Unlike botocore, it checks the MD5 of every body.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as aws from "@aws-sdk/client-sqs";

import { createFifoQueue, send, sqs } from "./support.js";

async function receive(QueueUrl) {
  const all = { MessageSystemAttributeNames: ["All"], MessageAttributeNames: ["All"] };
  return (await sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, ...all })).Messages;
}

test("a body and its attributes come back byte for byte", async () => {
  const QueueUrl = await createFifoQueue();
  const MessageBody = "a\r\nb <&> \u2028 \u{1F980}";
  const MessageAttributes = {
    bytes: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 1, 255) },
    count: { DataType: "Number.int", StringValue: "42" },
  };
  await sqs.sendMessage({ QueueUrl, MessageBody, MessageAttributes, MessageGroupId: "A" });
  const [message] = await receive(QueueUrl);
  assert.equal(message.Body, MessageBody);
  assert.deepEqual(message.MessageAttributes, MessageAttributes);
});

test("a duplicate with another body passes the MD5 check", async () => {
  const QueueUrl = await createFifoQueue();
  const ids = { MessageGroupId: "A", MessageDeduplicationId: "x" };
  const first = await sqs.sendMessage({ QueueUrl, MessageBody: "first", ...ids });
  const second = await sqs.sendMessage({ QueueUrl, MessageBody: "second", ...ids });
  const Entries = [{ Id: "0", MessageBody: "third", ...ids }];
  const [third] = (await sqs.sendMessageBatch({ QueueUrl, Entries })).Successful;
  assert.deepEqual([second.MessageId, third.MessageId], [first.MessageId, first.MessageId]);
  const bodies = (await receive(QueueUrl)).map((message) => message.Body);
  assert.deepEqual(bodies, ["first"]);
});

test("the SDK does check MD5", async () => {
  const MessageBody = "a";
  const input = { QueueUrl: await createFifoQueue(), MessageBody, MessageGroupId: "A" };
  const command = new aws.SendMessageCommand(input);
  const spoil = (next) => async (request) => {
    const result = await next(request);
    result.output.MD5OfMessageBody = "0".repeat(32);
    return result;
  };
  command.middlewareStack.add(spoil, { step: "build" });
  await assert.rejects(sqs.send(command), /InvalidChecksum/);
});

test("an aborted long poll takes no message", async () => {
  const QueueUrl = await createFifoQueue();
  const abortSignal = AbortSignal.timeout(200);
  const poll = sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 20 }, { abortSignal });
  await assert.rejects(poll, { name: "AbortError" });
  await send(QueueUrl, "A1");
  const [message] = await receive(QueueUrl);
  assert.equal(message.Attributes.ApproximateReceiveCount, "1");
});

test("errors have their classes", async () => {
  const QueueUrl = await createFifoQueue();
  await assert.rejects(sqs.getQueueUrl({ QueueName: "missing" }), aws.QueueDoesNotExist);
  await assert.rejects(sqs.sendMessageBatch({ QueueUrl, Entries: [] }), aws.EmptyBatchRequest);
  await assert.rejects(createFifoQueue({ DelaySeconds: "901" }), aws.InvalidAttributeValue);
  const madeUp = { QueueUrl, ReceiptHandle: "made-up" };
  await assert.rejects(sqs.deleteMessage(madeUp), aws.ReceiptHandleIsInvalid);
  await assert.rejects(sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 21 }), {
    Code: "InvalidParameterValue",
    $fault: "client",
  });
});

test("the paginator visits each queue once", async () => {
  const created = [];
  for (const QueueName of ["page-a", "page-b", "page-c"]) {
    created.push((await sqs.createQueue({ QueueName })).QueueUrl);
  }
  const pages = [];
  const paging = { client: sqs, pageSize: 2 };
  for await (const page of aws.paginateListQueues(paging, { QueueNamePrefix: "page-" })) {
    pages.push(page.QueueUrls);
  }
  assert.deepEqual(pages, [created.slice(0, 2), created.slice(2)]);
});
