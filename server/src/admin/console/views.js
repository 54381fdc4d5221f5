// What the page looks like in a given state. Nothing here calls the server or changes the state.

/* exported pageView, outcomeView, confirmationView */

const MOST_ROWS = 100;
const FOLDED_ROWS = { findings: 4, lanes: 8 };

/** @type {Record<string, string>} */
const TONES = {
  held: "bad",
  held_group: "bad",
  dead_letters: "bad",
  dead_letter_queue_gone: "bad",
  disk_near_limit: "bad",
  disk_stalled: "bad",
  store_damaged: "bad",
  retention_drops: "bad",
  backing_off: "warning",
  paused: "warning",
  queue_paused: "warning",
  tenant_limited: "warning",
  in_flight: "busy",
};

/** @param {State} state */
function pageView(state) {
  const { route, report, failure } = state;
  const queue = report?.queues.find(({ name }) => name === route.queue);
  const content = report && (queue ? queuePage(state, report, queue) : overview(state, report));
  return [
    masthead(state),
    h(
      "main",
      { "data-key": route.queue, "data-stale": failure !== null },
      failure && failureView(failure, state),
      !report && !failure && h("p.empty", {}, "Loading…"),
      ...(content ?? []),
    ),
  ];
}

/** @param {State} state */
function masthead({ route, report, failure }) {
  const logo = svg(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: "M2 3h12M2 8h6M2 13h9" }),
  );
  const [tone, text] = failure ? ["bad", "Not live"] : report ? ["good", "Live"] : ["", "Loading"];
  return h(
    "header.masthead",
    {},
    h("a.brand", { href: "#", "aria-label": "laneq: all queues" }, logo, "laneq"),
    h("h1", { tabindex: -1 }, h("bdi", {}, route.queue ?? "Queues")),
    h("span.connection", { "data-tone": tone }, text),
  );
}

/**
 * @param {Error} failure
 * @param {State} state
 */
function failureView(failure, { report, updated }) {
  const isRefusal = failure instanceof Refusal;
  return h(
    "p.failure",
    { role: "alert" },
    h("b", {}, isRefusal ? failure.message : "The server cannot be reached."),
    !isRefusal && " The console keeps trying.",
    report && ` The figures below are from ${timeOfDay(updated)}.`,
  );
}

/**
 * @param {State} state
 * @param {BrokerReport} report
 */
function overview(state, report) {
  if (report.queues.length === 0) {
    const command = h("code", {}, "laneq create orders");
    const advice = h("p", {}, "Create one from your program, an SQS client, or ", command, ".");
    return [
      report.findings.length > 0 && findingsView(state, report),
      h("div.card.empty", {}, h("h2", {}, "No queues yet"), advice),
    ];
  }
  return [
    findingsView(state, report),
    chartsView(null),
    queuesView(state, report),
    report.disk && diskView(report.disk),
  ];
}

/**
 * @param {State} state
 * @param {BrokerReport} report
 * @param {Queue} queue
 */
function queuePage(state, report, queue) {
  const lanes = queue.groups && lanesView(state, queue, queue.groups);
  const messages = messagesView(state, queue);
  const isAboutMessages = state.route.group === null && hasDeadLetters(state, queue);
  return [
    findingsView(state, report),
    chartsView(queue.name),
    figuresView(state, queue),
    ...(isAboutMessages ? [messages, lanes] : [lanes, messages]),
  ];
}

/**
 * A queue's messages count too, because their source may have been deleted or set up anew.
 *
 * @param {State} state
 * @param {Queue} queue
 */
function hasDeadLetters({ sources, peeked }, { name }) {
  return sources?.has(name) || peeked?.messages.some((message) => message.dead_letter);
}

/** @param {string | null} queue */
function chartsView(queue) {
  return h("div.charts", {}, depthChart(trendOf(queue)), rateChart(trendOf(queue)));
}

/**
 * @param {State} state
 * @param {BrokerReport} report
 */
function findingsView(state, { findings, queues }) {
  if (findings.length === 0) return h("p.card.healthy", {}, "The doctor finds nothing wrong.");
  const [shown, footer] = folded(state, "findings", findings);
  const items = shown.map((finding) => {
    const { kind, queue, group } = finding;
    const subject = queues.find(({ name }) => name === queue);
    return h(
      "li",
      { "data-key": JSON.stringify([kind, queue, group]) },
      h(
        "div.subject",
        {},
        badge(kind, TONES[kind] ?? "warning"),
        queue !== null && h("div", {}, link(queue), ...(group ? [" / ", link(queue, group)] : [])),
      ),
      h("div.account", {}, h("p", {}, finding.problem), h("p.quiet", {}, finding.remedy)),
      buttons(state, repairsOfFinding(finding, subject)),
    );
  });
  const heading = header("Findings", figure(findings.length));
  return section("findings", heading, h("ul.findings", {}, ...items), footer);
}

/**
 * @param {Finding} finding
 * @param {Queue | undefined} subject A report on one queue lacks its dead-letter queue.
 * @returns {(Repair | false)[]}
 */
function repairsOfFinding({ kind, queue, group, head_version: version }, subject) {
  if (kind === "dead_letters" && queue !== null) return [repairs.redriveAll(queue)];
  if (!subject) return [];
  const { name, settings, stats } = subject;
  if (group === null) return [kind === "paused" && stats.paused && repairs.resumeQueue(name)];
  const fails = kind === "held_group" || kind === "failing_group";
  return [
    (kind === "held_group" || kind === "paused") && repairs.resumeGroup(name, group, version),
    kind === "held_group" && stats.held_groups > 1 && repairs.resumeHeld(name),
    fails && settings.dead_letter_queue !== null && repairs.deadLetter(name, group, version),
    kind === "failing_group" && repairs.pauseGroup(name, group),
    kind === "long_lease" && repairs.revoke(name, group, version),
  ];
}

/**
 * @param {State} state
 * @param {BrokerReport} report
 */
function queuesView(state, { queues, findings }) {
  const troubled = new Set(findings.map((finding) => finding.queue));
  const filter = state.filter.toLowerCase();
  const matches = queues
    .filter(({ name }) => name.toLowerCase().includes(filter))
    .sort((a, b) => Number(troubled.has(b.name)) - Number(troubled.has(a.name)));
  const field = h("input", {
    type: "search",
    placeholder: "Filter queues",
    "aria-label": "Filter queues",
    value: state.filter,
    oninput: (event) => actions.filter(event.target.value),
  });
  const headings = [
    "Queue", "#Depth", "", "#Sent", "#Acked", "", "#In flight", "#Groups", "#Oldest",
  ];
  const rows = matches.slice(0, MOST_ROWS).map((queue) => queueRow(state, queue));
  const note = `The first ${MOST_ROWS} of ${figure(matches.length)}. Filter to find the others.`;
  return section(
    "queues",
    header("Queues", figure(queues.length), field),
    rows.length > 0 ? table(headings, rows) : h("p.empty", {}, "No queue's name has that in it."),
    matches.length > MOST_ROWS && h("footer", {}, note),
  );
}

/**
 * @param {State} state
 * @param {Queue} queue
 * @returns {Row}
 */
function queueRow({ sources }, queue) {
  const { name, settings, stats } = queue;
  const trend = trendOf(name);
  const title = h(
    "div.title",
    {},
    link(name),
    settings.kind !== "fifo" && badge(settings.kind),
    sources?.has(name) && badge("dead letters", ""),
    stats.held_groups > 0 && badge(`${figure(stats.held_groups)} held`, "bad"),
    stats.paused && badge("paused"),
    stats.closed && badge("closed"),
  );
  const cells = [
    title,
    figure(depthOf(queue)),
    sparkline(trend, "depth"),
    perSecond(trend.at(-1)?.sendRate),
    perSecond(trend.at(-1)?.ackRate),
    sparkline(trend, "sendRate", "ackRate"),
    figure(stats.in_flight),
    settings.kind === "fifo" ? figure(stats.groups) : "–",
    duration(stats.oldest_age_seconds),
  ];
  return { key: name, cells };
}

/** @param {Disk} disk */
function diskView({ store_bytes, free_bytes, sync_time }) {
  return facts([
    `${bytes(store_bytes)} on disk`,
    free_bytes !== null && `${bytes(free_bytes)} free`,
    sync_time.count > 0 && `99% of syncs within ${duration(sync_time.p99_seconds)}`,
  ]);
}

/**
 * @param {State} state
 * @param {Queue} queue
 */
function figuresView(state, { name, settings, stats, totals, handling_time: handling }) {
  const timeout = settings.visibility_timeout_seconds;
  /** @param {number | null} seconds */
  const atMost = (seconds) => (seconds === null ? "–" : `≤ ${duration(seconds)}`);
  const figures = {
    Visible: figure(stats.visible),
    "In flight": figure(stats.in_flight),
    Delayed: figure(stats.delayed),
    ...(stats.scheduled > 0 && { Scheduled: figure(stats.scheduled) }),
    Oldest: duration(stats.oldest_age_seconds),
    Backlog: bytes(stats.backlog_bytes),
    "Handling, median": atMost(handling.p50_seconds),
    "Handling, 99%": atMost(handling.p99_seconds),
    Sent: figure(totals.sent),
    Acked: figure(totals.acked),
    Duplicates: figure(totals.duplicates),
    Redelivered: figure(totals.redelivered),
    "Leases expired": figure(totals.leases_expired),
    "Late acks": figure(totals.late_acks),
    "Dead-lettered": figure(totals.dead_lettered),
  };
  const { hold_after, dead_letter_after, dead_letter_queue: target } = settings;
  const after = dead_letter_after === null ? "" : ` after ${counted(dead_letter_after, "attempt")}`;
  const sources = state.sources?.get(name) ?? [];
  const summary = facts([
    settings.kind === "fifo" ? "FIFO" : "Standard",
    timeout === null ? "no visibility timeout" : `visibility timeout ${duration(timeout)}`,
    hold_after !== null && `holds a group after ${counted(hold_after, "attempt")}`,
    target !== null && h("span", {}, "dead letters go to ", link(target), after),
    sources.length === 1 && h("span", {}, "takes the dead letters of ", link(sources[0])),
    sources.length > 1 && `takes the dead letters of ${counted(sources.length, "queue")}`,
    stats.paused && badge("paused"),
    stats.closed && badge("closed"),
  ]);
  const entries = Object.entries(figures).map(([label, value]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value)),
  );
  const resume = buttons(state, [stats.paused && repairs.resumeQueue(name)]);
  return section("figures", header("Figures", summary, resume), h("dl.figures", {}, ...entries));
}

/**
 * @param {State} state
 * @param {Queue} queue
 * @param {Group[]} stuckFirst
 */
function lanesView(state, queue, stuckFirst) {
  const { name, stats } = queue;
  const { group } = state.route;
  const groups = group === null ? stuckFirst : state.lookedUp;
  const [shown, footer] = folded(state, "lanes", groups ?? []);
  const lookup = h(
    "form",
    {
      role: "search",
      onsubmit: (event) => {
        event.preventDefault();
        location.hash = hashOf(name, event.target.elements.group.value || null);
      },
    },
    h("input", {
      name: "group",
      type: "search",
      placeholder: "Look up a group",
      "aria-label": "Look up a group",
      autocomplete: "off",
    }),
  );
  const headings = ["Group", "State", "Why", "#Depth", "#Head's age", "#Attempts", ""];
  const nothing = group === null ? "No group has messages." : `${group} has no messages.`;
  const all = h("a", { href: hashOf(name) }, "Show all groups");
  return section(
    "lanes",
    header(
      "Lanes",
      group === null ? `${counted(stats.groups, "group")}, the most stuck first` : all,
      buttons(state, [group === null && stats.held_groups > 0 && repairs.resumeHeld(name)]),
      lookup,
    ),
    shown.length > 0
      ? table(headings, shown.map((lane) => laneRow(state, queue, lane)))
      : h("p.empty", {}, groups ? nothing : "Loading…"),
    footer,
  );
}

/**
 * @param {State} state
 * @param {Queue} queue
 * @param {Group} group
 * @returns {Row}
 */
function laneRow(state, queue, { name, state: condition, reason, depth, head }) {
  const error = head?.last_error;
  const version = head?.version ?? null;
  const isStopped = condition === "held" || condition === "paused";
  // A head that is retried quickly keeps its version only while its group is paused.
  const wasTried = condition === "paused" && !!head?.attempts;
  const fails = condition === "held" || condition === "backing_off" || wasTried;
  const canDeadLetter = fails && queue.settings.dead_letter_queue !== null;
  const why = h(
    "div.why",
    {},
    error && !reason?.includes(error) && h("p.error", {}, error),
    reason && h("p.quiet", {}, reason, head && timingOf(state, head)),
  );
  const fixes = buttons(state, [
    isStopped && repairs.resumeGroup(queue.name, name, version),
    canDeadLetter && repairs.deadLetter(queue.name, name, version),
    depth > 0 && hasDeadLetters(state, queue) && repairs.redriveGroup(queue.name, name),
  ]);
  const cells = [
    link(queue.name, name),
    badge(condition),
    why,
    figure(depth),
    duration(head?.age_seconds),
    head ? figure(head.attempts) : "–",
    fixes,
  ];
  return { key: name, cells };
}

/**
 * @param {State} state
 * @param {Head} head
 */
function timingOf({ report }, { lease_age_seconds, blocked_until }) {
  if (lease_age_seconds !== null) return ` (leased ${duration(lease_age_seconds)} ago)`;
  if (!report || !blocked_until) return null;
  return ` (due in ${duration((Date.parse(blocked_until) - Date.parse(report.time)) / 1000)})`;
}

/**
 * @param {State} state
 * @param {Queue} queue
 */
function messagesView(state, queue) {
  const { route, peeked, cursors } = state;
  const isDead = hasDeadLetters(state, queue);
  const canRedrive = isDead && route.group === null && depthOf(queue) > 0;
  const items = peeked?.messages.map((message) => messageView(queue, message, peeked.time)) ?? [];
  const next = peeked?.next ?? null;
  const pager = h(
    "footer",
    {},
    button("Previous", cursors.length > 0, () => actions.turnPage(cursors.slice(0, -1))),
    `Page ${cursors.length + 1}`,
    button("Next", next !== null, () => actions.turnPage([...cursors, next ?? 0])),
  );
  return section(
    "messages",
    header(
      isDead ? "Dead letters" : "Messages",
      facts([route.group, "oldest first", peeked && `as of ${timeOfDay(peeked.time)}`]),
      buttons(state, [canRedrive && repairs.redriveAll(queue.name)]),
      button("Refresh", true, () => actions.peek(cursors)),
    ),
    items.length > 0
      ? h("ol.messages", {}, ...items)
      : h("p.empty", {}, peeked ? "No messages." : "Loading…"),
    (cursors.length > 0 || next !== null) && pager,
  );
}

/**
 * @param {Queue} queue
 * @param {Message} message
 * @param {Date} now
 */
function messageView(queue, message, now) {
  const { group, body, body_base64, dead_letter: death } = message;
  const receives = death?.receive_count ?? message.receive_count;
  const error = message.last_error ?? death?.reason;
  const shownBytes = body == null ? atob(body_base64 ?? "").length : new Blob([body]).size;
  const age = duration((now.getTime() - Date.parse(message.sent_at)) / 1000);
  const details = facts([
    message.id,
    body == null ? `${bytes(message.body_bytes)}, as Base64` : bytes(message.body_bytes),
    shownBytes < message.body_bytes && `cut to ${bytes(shownBytes)}`,
    !!receives && counted(receives, "receive"),
    death && h("span", {}, "from ", link(death.source)),
    message.tenant !== null && h("bdi", {}, `tenant ${message.tenant}`),
    message.dedup_id !== null && `dedup ID ${message.dedup_id}`,
    ...Object.entries(message.attributes).map(([name, value]) =>
      h("bdi", {}, `${name} = ${JSON.stringify(value)}`),
    ),
  ]);
  return h(
    "li",
    { "data-key": message.id },
    h(
      "div.subject",
      {},
      group !== null && (queue.groups ? link(queue.name, group) : h("bdi", {}, group)),
      h("div.title", {}, badge(message.state), h("time.quiet", { title: message.sent_at }, age)),
    ),
    h(
      "div.account",
      {},
      error && h("p.error", {}, error),
      h("pre", {}, body ?? body_base64),
      details,
    ),
  );
}

/** @param {{ text: string, tone: string } | null} outcome */
function outcomeView(outcome) {
  if (!outcome) return [];
  const dismiss = button("Dismiss", true, actions.dismiss);
  return [h("div.card", { "data-tone": outcome.tone }, h("p", {}, outcome.text), dismiss)];
}

/** @param {Repair} repair */
function confirmationView({ label, confirmation }) {
  return h(
    "form",
    { method: "dialog" },
    h("h2", { id: "question" }, confirmation?.question),
    h("p.quiet", { id: "consequence" }, confirmation?.consequence),
    h("div.buttons", {}, h("button", {}, "Cancel"), h("button.primary", { value: "yes" }, label)),
  );
}

/**
 * @param {string} id
 * @param {Child[]} content
 */
function section(id, ...content) {
  return h("section.card", { id, "data-key": id }, ...content);
}

/**
 * @param {string} title
 * @param {Child} note
 * @param {Child[]} controls
 */
function header(title, note, ...controls) {
  const beside = [h("div.note", {}, note), h("div.controls", {}, ...controls)];
  return h("header", {}, h("h2", {}, title), ...beside);
}

/** @typedef {{ key: string, cells: Child[] }} Row */

/**
 * @param {string[]} headings `#` marks a column of figures.
 * @param {Row[]} rows
 */
function table(headings, rows) {
  const columns = headings.map((heading) => ({
    label: heading.replace("#", ""),
    kind: heading.startsWith("#") ? "number" : "text",
  }));
  const head = columns.map(({ label, kind }) => h(`${label ? "th" : "td"}.${kind}`, {}, label));
  const body = rows.map(({ key, cells }) =>
    h(
      "tr",
      { "data-key": key },
      ...columns.map(({ label, kind }, at) => h(`td.${kind}`, { "data-label": label }, cells[at])),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body));
}

/**
 * The first few of a list, and a footer that shows more.
 *
 * @template T
 * @param {State} state
 * @param {keyof typeof FOLDED_ROWS} list
 * @param {T[]} items
 * @returns {[T[], Child]}
 */
function folded({ unfolded }, list, items) {
  const [few, most] = [FOLDED_ROWS[list], Math.min(items.length, MOST_ROWS)];
  const label = unfolded.has(list) ? "Show fewer" : `Show ${most - few} more`;
  const footer = most > few && h("footer", {}, button(label, true, () => actions.fold(list)));
  return [items.slice(0, unfolded.has(list) ? most : few), footer];
}

/**
 * @param {State} state
 * @param {(Repair | false | undefined)[]} offered
 */
function buttons({ isRepairing }, offered) {
  /** @param {Repair} repair */
  const offer = (repair) =>
    // By the second click of a double click, another group's button can be under the pointer.
    button(repair.label, !isRepairing, ({ detail }) => detail < 2 && actions.repair(repair));
  return h("div.buttons", {}, ...offered.map((repair) => repair && offer(repair)));
}

/**
 * The button is never `disabled`, which would drop the focus. Its key keeps a redraw from turning
 * it into another button while it has the focus.
 *
 * @param {string} label
 * @param {boolean} isEnabled
 * @param {(event: MouseEvent) => void} action
 */
function button(label, isEnabled, action) {
  const state = isEnabled ? { onclick: action } : { "aria-disabled": true };
  return h("button", { type: "button", "data-key": label, ...state }, label);
}

/**
 * @param {string} queue
 * @param {string | null} [group]
 */
function link(queue, group = null) {
  return h("a.name", { href: hashOf(queue, group) }, group ?? queue);
}

/** @param {string} word */
function badge(word, tone = TONES[word] ?? "") {
  return h("span.badge", { "data-tone": tone }, word.replaceAll("_", " "));
}

/** @param {Child[]} items */
function facts(items) {
  return h("p.facts", {}, ...items.map((item) => item && h("span", {}, item)));
}
