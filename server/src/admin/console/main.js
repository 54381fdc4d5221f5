// The state of the page, and all that changes it: the URL, polls and the operator.

/* exported hashOf */

const POLL_MS = { least: 1000, most: 10_000 };
const LOAD_TIMEOUT_MS = 20_000;
const PEEK = { messages: 20, bodyBytes: 2048 };

/**
 * @typedef {object} State
 * @property {{ queue: string | null, group: string | null }} route
 * @property {BrokerReport | null} report The report on the route's queue, or on all queues.
 * @property {Date} updated When the report came.
 * @property {Error | null} failure The error of the last poll.
 * @property {Map<string, string[]> | null} sources The queues that feed each dead-letter queue.
 * @property {Group[] | null} lookedUp The route's group, unless it is empty.
 * @property {{ messages: Message[], next: number | null, time: Date } | null} peeked
 * @property {boolean} wantsPeek Messages are read on demand, so that they hold still.
 * @property {number[]} cursors The last sequence number of each earlier page of messages.
 * @property {string} filter
 * @property {Set<string>} unfolded
 * @property {boolean} isRepairing
 */

/** @type {State} */
const state = {
  route: routeOf(location.hash),
  report: null,
  updated: new Date(),
  failure: null,
  sources: null,
  lookedUp: null,
  peeked: null,
  wantsPeek: true,
  cursors: [],
  filter: "",
  unfolded: new Set(),
  isRepairing: false,
};

const [pageElement, outcomeElement, dialog] = /** @type {[Element, Element, HTMLDialogElement]} */ (
  ["page", "outcome", "confirmation"].map((id) => document.getElementById(id))
);

const actions = {
  /** @param {string} text */
  filter(text) {
    state.filter = text;
    draw();
  },

  /** @param {string} list */
  fold(list) {
    if (!state.unfolded.delete(list)) state.unfolded.add(list);
    draw();
  },

  /** @param {number[]} cursors */
  peek(cursors) {
    state.cursors = cursors;
    state.wantsPeek = true;
    poll();
  },

  /** @param {number[]} cursors */
  turnPage(cursors) {
    // Until the new page of messages arrives, the buttons still belong to the previous page.
    if (state.wantsPeek) return;
    sectionToReveal = "messages";
    actions.peek(cursors);
  },

  /** @param {Repair} repair */
  async repair(repair) {
    if (repair.confirmation && !(await isConfirmed(repair))) return;
    state.isRepairing = true;
    draw();
    patch(outcomeElement, outcomeView({ text: `${repair.label}…`, tone: "busy" }));
    patch(outcomeElement, outcomeView(await attempt(repair)));
    state.isRepairing = false;
    draw();
    actions.peek([]);
  },

  dismiss() {
    patch(outcomeElement, outcomeView(null));
  },
};

/** @param {Repair} repair */
function isConfirmed(repair) {
  dialog.replaceChildren(confirmationView(repair));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    // The event is asynchronous, so it can belong to the previous confirmation.
    dialog.onclose = () => dialog.open || resolve(dialog.returnValue === "yes");
  });
}

/** @param {Repair} repair */
async function attempt({ operation, request, outcome }) {
  try {
    return { text: outcome((await call(operation, request)).count), tone: "good" };
  } catch (error) {
    const unknown = "The server did not answer, so this may or may not have been done.";
    return { text: error instanceof Refusal ? error.message : unknown, tone: "bad" };
  }
}

/** @param {string} hash */
function routeOf(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  return { queue: parameters.get("queue") || null, group: parameters.get("group") || null };
}

/**
 * @param {string} queue
 * @param {string | null} [group]
 */
function hashOf(queue, group = null) {
  return `#${new URLSearchParams(group === null ? { queue } : { queue, group })}`;
}

function navigate() {
  const route = routeOf(location.hash);
  const isAnotherPage = route.queue !== state.route.queue;
  if (isAnotherPage) Object.assign(state, { report: null, failure: null, unfolded: new Set() });
  Object.assign(state, { route, lookedUp: null, peeked: null });
  dialog.close();
  draw();
  if (isAnotherPage) document.querySelector("h1")?.focus();
  sectionToReveal = route.group === null ? null : "lanes";
  actions.peek([]);
}

function draw() {
  const { queue } = state.route;
  document.title = queue === null ? "laneq" : `${printable(queue)} · laneq`;
  patch(pageElement, pageView(state));
}

let currentPoll = new AbortController();
let nextPoll = 0;
/** The ID of the section to scroll to once it has loaded. */
let sectionToReveal = state.route.group === null ? null : "lanes";

/** Drops the poll that is under way, and starts another unless the tab is hidden. */
async function poll() {
  currentPoll.abort();
  clearTimeout(nextPoll);
  if (document.hidden) return;
  const { signal } = (currentPoll = new AbortController());
  const start = performance.now();
  try {
    await load(AbortSignal.any([signal, AbortSignal.timeout(LOAD_TIMEOUT_MS)]));
  } catch (error) {
    if (signal.aborted) return;
    state.failure = /** @type {Error} */ (error);
    if (error instanceof Refusal && error.code === "not_found") state.report = null;
  }
  draw();
  if (sectionToReveal) reveal(sectionToReveal);
  sectionToReveal = null;
  // A server that is slow to report is asked less often.
  const pause = Math.max(POLL_MS.least, 3 * (performance.now() - start));
  nextPoll = setTimeout(poll, Math.min(pause, POLL_MS.most));
}

/** @param {string} id */
function reveal(id) {
  const section = document.getElementById(id);
  const top = section?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > innerHeight / 2) section?.scrollIntoView();
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const { queue, group } = state.route;
  const report = await call("report", { queue, recent: true }, signal);
  record(report, queue === null);
  const isFirst = state.report === null;
  Object.assign(state, { report, updated: new Date() });
  if (queue === null) {
    state.sources = sourcesOf(report);
  } else {
    if (isFirst) draw();
    const [subject] = report.queues;
    if (group !== null && subject.groups) {
      state.lookedUp = (await call("groups", { queue, group }, signal)).groups;
    }
    const depth = group === null ? depthOf(subject) : (state.lookedUp?.[0]?.depth ?? 0);
    const hasFilled = depth > 0 && state.cursors.length === 0 && !state.peeked?.messages.length;
    if (state.wantsPeek || hasFilled) await loadMessages(report, signal);
    if (!state.sources) {
      draw();
      state.sources = sourcesOf(await call("report", { recent: true }, signal));
    }
  }
  state.failure = null;
}

/**
 * @param {BrokerReport} report
 * @param {AbortSignal} signal
 */
async function loadMessages(report, signal) {
  /** @type {Message[]} */
  const found = [];
  // One extra message shows whether there is a next page. A server that is short of memory returns
  // fewer messages in each call.
  for (let limit = PEEK.messages + 1; limit > 0; ) {
    const after = found.at(-1)?.sequence ?? state.cursors.at(-1) ?? 0;
    const page = { after, limit, max_body_bytes: PEEK.bodyBytes };
    const { messages } = await call("peek", { ...state.route, ...page }, signal);
    found.push(...messages);
    limit = messages.length > 0 ? limit - messages.length : 0;
  }
  const messages = found.slice(0, PEEK.messages);
  const next = found.length > messages.length ? messages[messages.length - 1].sequence : null;
  // Ages go by the server's clock, and the report can be older than a message.
  const moments = [report.time, ...messages.map((message) => message.sent_at)].map(Date.parse);
  state.peeked = { messages, next, time: new Date(Math.max(...moments)) };
  state.wantsPeek = false;
}

/** @param {BrokerReport} report */
function sourcesOf({ queues }) {
  /** @type {Map<string, string[]>} */
  const sources = new Map();
  for (const { name, settings } of queues) {
    const target = settings.dead_letter_queue;
    if (target !== null && !sources.get(target)?.push(name)) sources.set(target, [name]);
  }
  return sources;
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", poll);
draw();
poll();
