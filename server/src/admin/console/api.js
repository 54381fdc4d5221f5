// The admin API, as far as the console uses it. `../api.rs` defines these types in full.

/* exported call, Refusal, depthOf, repairs */

/**
 * @typedef {{ time: string, findings: Finding[], queues: Queue[], disk: Disk | null }} BrokerReport
 * @typedef {{ store_bytes: number, free_bytes: number | null, sync_time: Times }} Disk
 * @typedef {{ count: number, p50_seconds: number | null, p99_seconds: number | null }} Times
 * @typedef {{
 *   kind: string, queue: string | null, group: string | null, head_version: string | null,
 *   problem: string, remedy: string,
 * }} Finding
 * @typedef {{
 *   name: string, settings: Settings, stats: Stats, totals: Totals, handling_time: Times,
 *   groups?: Group[],
 * }} Queue
 * @typedef {{
 *   kind: string, visibility_timeout_seconds: number | null, hold_after: number | null,
 *   dead_letter_after: number | null, dead_letter_queue: string | null,
 * }} Settings
 * @typedef {{
 *   visible: number, in_flight: number, delayed: number, scheduled: number, groups: number,
 *   held_groups: number, oldest_age_seconds: number | null, backlog_bytes: number, paused: boolean,
 *   closed: boolean,
 * }} Stats
 * @typedef {{
 *   sent: number, duplicates: number, redelivered: number, acked: number, leases_expired: number,
 *   late_acks: number, dead_lettered: number,
 * }} Totals
 * @typedef {{
 *   name: string, state: string, reason: string | null, depth: number, head: Head | null,
 * }} Group
 * @typedef {{
 *   id: string, version: string, age_seconds: number, attempts: number, last_error: string | null,
 *   lease_age_seconds: number | null, blocked_until: string | null,
 * }} Head
 * @typedef {{
 *   id: string, sequence: number, group: string | null, dedup_id: string | null, state: string,
 *   body?: string, body_base64?: string, body_bytes: number, attributes: Record<string, unknown>,
 *   tenant: string | null, sent_at: string, receive_count: number | null, last_error: string | null,
 *   dead_letter: { source: string, reason: string | null, receive_count: number } | null,
 * }} Message
 * @typedef {{
 *   report: BrokerReport, groups: { groups: Group[] }, peek: { messages: Message[] },
 * } & Record<Repair["operation"], { count: number }>} Replies
 */

/**
 * @typedef {object} Repair
 * @property {string} label
 * @property {"pause" | "resume" | "redrive" | "dead-letter" | "revoke"} operation
 * @property {object} request
 * @property {(count: number) => string} outcome
 * @property {{ question: string, consequence: string }} [confirmation]
 */

// The origin is spelled out, since `fetch` refuses a base URL that has credentials in it.
const API = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/v1/`;

/** An error that the server reported. Any other error means that the server did not answer. */
class Refusal extends Error {
  /** @param {{ code: string, message: string }} problem */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @template {keyof Replies} Name
 * @param {Name} operation
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Replies[Name]>}
 */
async function call(operation, request, signal) {
  const response = await fetch(API + operation, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });
  if (response.ok) return response.json();
  // A proxy's error page is no refusal, because the call may have gone through.
  const reply = await response.json().catch(() => null);
  throw reply?.error?.message ? new Refusal(reply.error) : new Error(`HTTP ${response.status}`);
}

/** @param {Queue} queue */
function depthOf({ stats }) {
  return stats.visible + stats.in_flight + stats.delayed + stats.scheduled;
}

/**
 * `if_head` is the version of the head that the page showed. The server refuses any other.
 *
 * @satisfies {Record<string, (queue: string, group: string, if_head: string | null) => Repair>}
 */
const repairs = {
  resumeQueue: (queue) => ({
    label: "Resume queue",
    operation: "resume",
    request: { queue },
    outcome: () => `Resumed ${queue}.`,
  }),
  resumeHeld: (queue) => ({
    label: "Resume all held",
    operation: "resume",
    request: { queue, held: true },
    outcome: (count) => `Resumed ${counted(count, "held group")} of ${queue}.`,
  }),
  pauseGroup: (queue, group) => ({
    label: "Pause",
    operation: "pause",
    request: { queue, group },
    outcome: () => `Paused ${group}.`,
  }),
  resumeGroup: (queue, group, if_head) => ({
    label: "Resume",
    operation: "resume",
    request: { queue, group, if_head },
    outcome: (count) => (count ? `Resumed ${group}.` : `${group} was neither held nor paused.`),
  }),
  revoke: (queue, group, if_head) => ({
    label: "Revoke lease",
    operation: "revoke",
    request: { queue, group, if_head },
    outcome: (count) => `Revoked ${counted(count, "lease")} of ${group}.`,
    confirmation: {
      question: `Revoke the lease of ${group}?`,
      consequence: "Its message is offered again. If its consumer is still at work, it runs twice.",
    },
  }),
  deadLetter: (queue, group, if_head) => ({
    label: "Dead-letter head",
    operation: "dead-letter",
    request: { queue, group, if_head },
    outcome: () => `Moved the head of ${group} to the dead-letter queue.`,
    confirmation: {
      question: `Dead-letter the first message of ${group}?`,
      consequence: `It leaves ${queue}, even if it is in flight, and later messages overtake it.`,
    },
  }),
  redriveAll: (queue) => ({
    label: "Redrive all",
    operation: "redrive",
    request: { queue },
    outcome: (count) => `Moved ${counted(count, "message")} back from ${queue}.`,
    confirmation: {
      question: `Redrive every message in ${queue}?`,
      consequence: "Each joins the end of its group in the queue that it came from.",
    },
  }),
  redriveGroup: (queue, group) => ({
    label: "Redrive group",
    operation: "redrive",
    request: { queue, group },
    outcome: (count) => `Moved ${counted(count, "message")} of ${group} back from ${queue}.`,
    confirmation: {
      question: `Redrive the messages of ${group}?`,
      consequence: `They leave ${queue}, and join the end of their group where they came from.`,
    },
  }),
};
