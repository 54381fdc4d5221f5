// The client and shorthand that the tests share. `../run` starts their server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { env } from "node:process";

import { SQS } from "@aws-sdk/client-sqs";

assert.match(env.AWS_ENDPOINT_URL ?? "", /^http:\/\/127\.0\.0\.1:\d+$/, "use ../run");

export const sqs = new SQS({ endpoint: env.AWS_ENDPOINT_URL, maxAttempts: 1 });

/**
 * @param {Record<string, string>} [attributes]
 * @returns {Promise<string | undefined>} its URL
 */
export async function createFifoQueue(attributes) {
  const Attributes = { FifoQueue: "true", ContentBasedDeduplication: "true", ...attributes };
  return (await sqs.createQueue({ QueueName: `${randomUUID()}.fifo`, Attributes })).QueueUrl;
}

/**
 * A body names its group: `A1` is the first message of group A.
 *
 * @param {string} QueueUrl
 * @param {string[]} bodies
 */
export async function send(QueueUrl, ...bodies) {
  for (const MessageBody of bodies) {
    await sqs.sendMessage({ QueueUrl, MessageBody, MessageGroupId: MessageBody[0] });
  }
}

/** @param {string} QueueUrl */
export async function attributesOf(QueueUrl) {
  return (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] })).Attributes;
}
