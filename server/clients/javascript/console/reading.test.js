// Finding and reading messages, groups and queues.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { NARROW } from "./harness.js";
import {
  SUITE, browser, button, confirm, deadLetter, hold, inTab, lists, reports, row, search, serverFor,
  shows, submit,
} from "./tabs.js";

/** @typedef {import("playwright-core").Page} Page */

const queue = "orders";
const FIND = "ID, dedup ID or text";

/** @param {Page} page */
const bodies = (page) => page.locator("#messages pre");

/** @type {(count: number, prefix: string) => string[]} */
const numbered = (count, prefix) => Array.from({ length: count }, (_, at) => `${prefix}${at}`);

describe("a reader", SUITE, () => {
  it("finds a message by either ID or its text, or learns where it went", async (test) => {
    const server = await serverFor(test);
    await deadLetter(server, queue, "lost", "no VAT");
    const [lost] = (await server.call("peek", { queue: "dead" })).messages;
    const messages = ["one", "two", "Three"].map((body, number) => ({
      body,
      group: "ann",
      dedup_id: `txn-${number}`,
    }));
    const { results } = await server.call("send", { queue, messages });
    await inTab(server.page({ queue }), async (page) => {
      for (const [text, body] of [[results[0].id, "one"], ["txn-1", "two"], [" thr ", "Three"]]) {
        await search(page, FIND, text);
        await lists(bodies(page), [body]);
      }
      await shows(page.locator(".progress"), "Searched 3 messages.");
      await search(page, FIND, lost.id);
      await page.getByRole("link", { name: "Find it in dead" }).click();
      await lists(bodies(page), ["lost"]);
    });
  });

  it("sees a search's progress, and can stop it and go on", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    await server.send(queue, "ann", ...Array(10_000).fill("hay"));
    await server.send(queue, "ann", "needle");
    // A context shares one clock, which this test sets.
    const context = await browser.newContext();
    test.after(() => context.close());
    const visit = async (/** @type {Page} */ page) => {
      await page.route("**/search", (route) =>
        route.request().postDataJSON().after < 100 ? route.continue() : undefined,
      );
      await search(page, FIND, "needle");
      await shows(page.locator(".progress"), "Searching: 10,000 of 10,001 messages");
      await button(page, "Stop").click();
      await shows(page.locator(".progress"), "Stopped after 10,000 of 10,001 messages");
      await page.unroute("**/search");
      await button(page, "Search on").click();
      await lists(bodies(page), ["needle"]);

      // This stands for a queue that has no end.
      const json = { messages: [], scanned: 10_000, next: 1 };
      await page.route("**/search", (route) => route.fulfill({ json }));
      await search(page, FIND, "nothing");
      await shows(page.locator(".progress"), "Stopped after 100,000");

      await page.route("**/search", () => {});
      await page.clock.setFixedTime(Date.now() + 60_000);
      await shows(page.locator("#messages .badge"), "not live");
    };
    await inTab(server.page({ queue }), visit, context);
  });

  it("never sees a list as live that is older than the counts", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    await server.send(queue, "ann", "one", "two", "three");
    const ack = async () => server.call("ack", { queue, receipts: await server.receive(queue) });
    await inTab(server.page({ queue }), async (page) => {
      const stale = page.locator("#messages header .badge");
      await lists(bodies(page), ["one", "two", "three"]);
      // After so slow a read, a list that rested would outlast the patience of the test.
      await page.route("**/search", (route) => sleep(4000).then(() => route.fallback()));
      await ack();
      await lists(stale, ["not live"]);
      await lists(bodies(page), ["two", "three"]);
      await ack();
      await lists(bodies(page), ["three"]);
      await lists(stale, []);
    });
  });

  it("finds a group that has only scheduled messages", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    const messages = [{ group: "ann", body: "later", enqueue_at: new Date(Date.now() + 600_000) }];
    await server.call("send", { queue, messages });
    await inTab(server.page({ queue }), async (page) => {
      const lanes = page.locator("#lanes");
      await shows(lanes, "The queue has only scheduled messages");
      await search(page, "Look up a group", "an");
      await shows(lanes, "One that has only scheduled messages needs its exact name.");
      await search(page, "Look up a group", " ann ");
      await shows(lanes, "ann has only scheduled messages");
      await lists(bodies(page), ["later"]);
    });
  });

  it("is told that a form goes on below a phone's screen", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    const context = await browser.newContext({ viewport: NARROW, hasTouch: true, isMobile: true });
    test.after(() => context.close());
    const visit = async (/** @type {Page} */ page) => {
      await button(page, "Settings").click();
      await page.getByText("Scroll for more").waitFor();
      await page.getByRole("dialog").evaluate((form) => form.scrollTo(0, form.scrollHeight));
      await page.getByText("Scroll for more").waitFor({ state: "hidden" });
    };
    await inTab(server.page({ queue }), visit, context);
  });

  it("filters dead letters by reason and source", async (test) => {
    const server = await serverFor(test);
    await deadLetter(server, queue, "ann", "Timeout");
    await deadLetter(server, queue, "bob", "no VAT");
    await deadLetter(server, "orders-eu", "cy", "timeout");
    await inTab(server.page({ queue: "dead" }), async (page) => {
      await search(page, "Reason", "time");
      await lists(bodies(page), ["ann", "cy"]);
      await search(page, "Source", "Orders");
      await lists(bodies(page), ["ann"]);
      await page.goBack();
      await lists(bodies(page), ["ann", "cy"]);
      assert.equal(await page.getByPlaceholder("Source").inputValue(), "");
    });
  });

  it("finds groups and queues by part of a name, in any case", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    await server.create("orders-eu");
    const messages = numbered(150, "Account-").map((group) => ({ group, body: group }));
    await server.call("send", { queue, messages });
    await inTab(server.page({ queue: "ord" }), async (page) => {
      await lists(page.locator("#similar .name"), ["orders", "orders-eu"]);
      await page.goto(server.page({ queue: " ORDERS" }));
      const lanes = page.locator("#lanes");
      await shows(lanes.locator("footer"), "The first 100 of 150.");
      await search(page, "Look up a group", " aCCount-149 ");
      await lists(lanes.locator(".name"), ["Account-149"]);
      await search(page, "Look up a group", "count-");
      await shows(lanes, /Searched 150 groups.*The first 100 of 150\./);
      await search(page, "Look up a group", "nobody");
      await shows(lanes, "Found no group with “nobody” in its name.");
      await search(page, "Look up a group", " Account-1 ");
      await lists(bodies(page), ["Account-1"]);

      await server.create("Orders");
      await server.call("delete", { queue });
      await lists(page.locator("#similar .name"), ["Orders", "orders-eu"]);
      await page.waitForResponse("**/queues");
      await shows(page.getByRole("alert"), 'there is no queue named "orders"');
    });
  });

  it("reads a whole body, with every digit, and copies and downloads it", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    const [long, note] = ["1234567890123456789", `{[\\", ${"x".repeat(3000)}`];
    const body = `{"id":${long},"list":[1.10,{ }],"note":"${note}"}`;
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ permissions });
    test.after(() => context.close());
    await server.call("send", { queue, messages: [{ group: "ann", body_base64: "/wA=" }] });
    const visit = async (/** @type {Page} */ page) => {
      const download = async () => {
        const started = page.waitForEvent("download");
        await button(page, "Download").click();
        return readFile(await (await started).path());
      };
      await button(page, "Send message").click();
      await submit(page, { Body: body, Group: "ann", Attributes: `{"n": ${long}}` });
      await shows(page.locator("#messages .facts"), `n = ${long}`);
      await page.getByRole("link", { name: "Open" }).last().click();
      const lines = ["{", `  "id": ${long},`, '  "list": [', "    1.10,", "    {}", "  ],"];
      await lists(page.locator("pre"), [[...lines, `  "note": "${note}"`, "}"].join("\n")]);
      await button(page, "Show raw").click();
      await lists(page.locator("pre"), [body]);
      assert.equal(String(await download()), body);
      for (const hasClipboard of [true, false]) {
        await page.evaluate(async (hasClipboard) => {
          await navigator.clipboard.writeText("");
          if (!hasClipboard) navigator.clipboard.writeText = () => Promise.reject(new Error());
        }, hasClipboard);
        await button(page, "Copy").click();
        await reports(page, "Copied the body.");
        assert.equal(await page.evaluate(() => navigator.clipboard.readText()), body);
        await button(page, "Dismiss").click();
      }
      await page.goBack();
      await page.getByRole("link", { name: "Open" }).first().click();
      assert.deepEqual([...(await download())], [255, 0]);
    };
    await inTab(server.page({ queue }), visit, context);
  });

  it("sees a message's status, and cancels it", async (test) => {
    const server = await serverFor(test);
    await hold(server, "ann");
    await inTab(server.page({ queue }), async (page) => {
      await page.getByRole("link", { name: "Open" }).last().click();
      await shows(page.locator(".status"), /waiting.*1 message ahead of it/);
      await confirm(page, page.locator("#message"), "Cancel message");
      await shows(page.locator(".status"), "It has left the queue");
      assert.deepEqual(await server.bodies(queue), ["ann 1"]);
    });
  });

  it("sees messages change and leave, in a list and in a search", async (test) => {
    const server = await serverFor(test);
    await server.create(queue);
    await server.send(queue, "ann", "debit 1", "debit 2", "credit");
    await inTab(server.page({ queue }), async (page) => {
      await lists(bodies(page), ["debit 1", "debit 2", "credit"]);
      const receipts = await server.receive(queue);
      await lists(page.locator("#messages .badge"), ["in flight", "visible", "visible"]);
      await server.call("ack", { queue, receipts });
      await lists(bodies(page), ["debit 2", "credit"]);
      await search(page, FIND, "debit");
      await lists(bodies(page), ["debit 2"]);
      await server.call("ack", { queue, receipts: await server.receive(queue) });
      await shows(page.locator("#messages"), "Found no such message.");
    });
  });

  it("gets full pages whatever a body may weigh, and keeps the place", async (test) => {
    const server = await serverFor(test);
    const sent = numbered(50, "debit ");
    await server.create(queue, { max_body_bytes: 8 << 20 });
    await server.send(queue, "ann", ...sent);
    await inTab(server.page(), async (page) => {
      await page.getByLabel("Filter queues").fill("ord");
      await page.getByRole("link", { name: queue }).click();
      await lists(bodies(page), sent.slice(0, 20));
      await search(page, FIND, "debit");
      await shows(page.locator(".progress"), "Searched");
      await button(page, "Next").click();
      const isInPlace = async () => {
        await lists(bodies(page), sent.slice(20, 40));
        await page.waitForFunction(() => scrollY === 900);
        assert.equal(await page.getByPlaceholder(FIND).inputValue(), "debit");
      };
      await lists(bodies(page), sent.slice(20, 40));
      // Without the wheel, a page that is still loading would go on to scroll to its messages.
      await page.dispatchEvent("body", "wheel");
      await page.evaluate(() => scrollTo(0, 900));
      await page.reload();
      await isInPlace();
      await page.getByRole("link", { name: "Open" }).first().dispatchEvent("click");
      await lists(page.locator("pre"), ["debit 20"]);
      await page.goBack();
      await isInPlace();
      await page.evaluate(() => history.go(-3));
      assert.equal(await page.getByLabel("Filter queues").inputValue(), "ord");
    });
  });

  it("is scrolled to a page's section, unless the reader acts while it loads", async (test) => {
    const server = await serverFor(test);
    const sent = numbered(50, "debit ");
    await server.create(queue);
    await server.send(queue, "ann", ...sent);
    /** @type {(page: Page, act: () => Promise<void>) => Promise<number>} */
    const scrollAfter = async (page, act) => {
      /** @type {Promise<import("playwright-core").Route>} */
      const held = new Promise((resolve) => page.route("**/search", resolve, { times: 1 }));
      await page.evaluate((hash) => (location.hash = hash), `queue=${queue}&text=debit`);
      const request = await held;
      await act();
      await request.continue();
      await shows(page.locator(".progress"), "Searched");
      await page.waitForFunction(() => !document.getElementById("page")?.style.minHeight);
      return page.evaluate(() => scrollY);
    };
    /** @type {Record<string, (page: Page) => Promise<void>>} */
    const acts = {
      nothing: async () => {},
      wheel: (page) => page.dispatchEvent("body", "wheel"),
      key: (page) => page.keyboard.press("Home"),
      pointer: (page) => page.mouse.click(1, 200),
    };
    for (const [name, act] of Object.entries(acts)) {
      await inTab(server.page(), async (page) => {
        await page.getByRole("link", { name: queue }).waitFor();
        assert.equal((await scrollAfter(page, () => act(page))) > 0, name === "nothing", name);
      });
    }
  });

  it("is told within seconds that the server has hung", async (test) => {
    const server = await serverFor(test);
    await inTab(server.page(), async (page) => {
      await page.getByText("No queues yet").waitFor();
      /** @type {import("playwright-core").Route} */
      const hung = await new Promise((resolve) => page.route("**/report", resolve, { times: 1 }));
      await page.getByText("The server does not answer.").waitFor({ timeout: 10_000 });
      await shows(page.locator(".connection"), "Not live");
      await hung.continue();
      await shows(page.locator(".connection"), /^Live$/);
    });
  });

  it("has short names and large targets on a phone", async (test) => {
    const server = await serverFor(test);
    const long = "W".repeat(1000);
    await hold(server, "a", long);
    const context = await browser.newContext({ viewport: NARROW, hasTouch: true, isMobile: true });
    test.after(() => context.close());
    const visit = async (/** @type {Page} */ page) => {
      await row(page, long).waitFor();
      await shows(bodies(page), "a 1");
      const misfits = await page.locator("a, button, input").evaluateAll((targets) =>
        targets.flatMap((target) => {
          const { width, height } = target.getBoundingClientRect();
          return Math.min(width, height) < 44 || height > 80 ? [target.outerHTML] : [];
        }),
      );
      assert.deepEqual(misfits, []);
    };
    await inTab(server.page({ queue }), visit, context);
  });
});
