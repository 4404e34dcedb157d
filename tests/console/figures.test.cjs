// Figures that are stale or only partly known, and finding a topic or a group.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const http = require("node:http");
const { after, before, test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { TOKENS, card, press, screenshot, sees, start } = require("./harness.cjs");

const DAY_MS = 86_400_000;
const PHONE = { viewport: { width: 390, height: 844 } };
const LONG_TOPIC = `${"t".repeat(245)}.end`;
const LONG_GROUP = `../${"g".repeat(300)}?#/end`;
const range = (length, make) => Array.from({ length }, (_, at) => make(at));

/** Broker 4 is down, and `orders-2` with it. Every partition has the offsets 0 to 1,000. */
function shop() {
  const partition = (at, replicas) => ({ partition: at, replicas, size_bytes: 1e6, end_offset: 1000 });
  const topic = (name, ...replicas) => ({ name, partitions: replicas.map((own, at) => partition(at, own)) });
  const group = (id, ...commits) => ({
    id,
    state: "Stable",
    members: 1,
    committed: commits.map(([topic, partition, offset]) => ({ topic, partition, offset })),
  });
  return {
    brokers: range(4, (at) => ({ id: at + 1, alive: at < 3 })),
    topics: [
      topic("orders", [1], [2], [4]),
      topic("all-orders", [1]),
      topic("wide", [1, 4], ...range(239, () => [1, 2])),
      topic(LONG_TOPIC, [1]),
    ],
    groups: [
      group("archive", ["all-orders", 0, 950]),
      group("billing", ["orders", 0, 100], ["orders", 2, 0], ["all-orders", 0, 993]),
      group(LONG_GROUP, [LONG_TOPIC, 0, 877]),
    ],
    quotas: [{ entity: { "client-id": LONG_GROUP }, key: "producer_byte_rate", value: 5e6 }],
  };
}

/** 170 MB/s over four brokers. */
const busy = (isWhole) => ({
  brokers: range(4, (at) => ({ id: at + 1, alive: isWhole || at < 3, disk_bytes: 1e13 })),
  topics: [
    {
      name: "clicks",
      partitions: range(4, (at) => ({
        partition: at,
        replicas: [at + 1, ((at + 1) % 4) + 1],
        size_bytes: 1e9,
        end_offset: 1e6,
        bytes_in_per_sec: 42.5e6,
      })),
    },
  ],
});

const exporter = http.createServer(({ url }, response) =>
  response.writeHead(url === "/2" ? 500 : 200).end('kafka_server_produce_throttle_time{client_id="web"} 0\n'),
);

const config = (snapshot, more = "") => `
[clusters.shop]
snapshot = "shop.json"
sample_every = "1s"
prometheus = { ${[1, 2, 3].map((id) => `${id} = "http://127.0.0.1:${exporter.address().port}/${id}"`)} }

[clusters.busy]
snapshot = "${snapshot}"
sample_every = "1s"

[jobs.room]
policy = "capacity"
clusters = ["shop", "busy"]
settings = { broker_capacity = "60MB/s", duration = 1${more} }
`;

let server;
before(async () => {
  await once(exporter.listen(0, "127.0.0.1"), "listening");
  server = await start(config("whole.json"), {
    "shop.json": JSON.stringify(shop()),
    "whole.json": JSON.stringify(busy(true)),
    "short.json": JSON.stringify(busy(false)),
  });
});
after(async () => {
  await server?.stop();
  exporter.close();
});

async function api(path, body) {
  const headers = { authorization: `Bearer ${TOKENS.admin}` };
  const init = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${server.url}/v1${path}`, { headers, ...init });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

/** For what a server that has only just started on a snapshot cannot have. */
const amend = (page, url, change) =>
  page.route(url, async (route) => {
    const json = await (await route.fetch()).json();
    change(json);
    await route.fulfill({ json });
  });

const go = (page, place) => page.evaluate((place) => (location.hash = `#/${place}`), place);
const row = (place, at) => place.getByRole("row").nth(at);
const tile = (page, label) =>
  page.locator(".stats > div").filter({ has: page.getByText(label, { exact: true }) });

test("a group with an offline partition comes first, and its page says what is not counted", async (t) => {
  const page = await server.open(t, "groups?cluster=shop");
  await sees(row(page, 1), "billing");
  assert.match(await row(page, 1).innerText(), /at least 907\s+1 partition unknown\s+1 without a commit/);
  await screenshot(page, "groups");
  await page.getByRole("link", { name: "billing" }).click();
  await sees(page, "The lag of 1 partition is unknown.");
  const rows = await card(page, "Partitions").locator("tbody tr").allInnerTexts();
  assert.deepEqual(
    rows.map((text) =>
      text
        .split(/\s*\t\s*/)
        .slice(0, 3)
        .join(" "),
    ),
    ["orders 2 offline", "orders 0 900", "all-orders 0 7", "orders 1 no commit"],
  );
  await screenshot(page, "group");
});

test("a topic is found by its exact name, lists its groups, and finds them in the search", async (t) => {
  const page = await server.open(t, "topics?cluster=shop");
  await sees(page.getByRole("row", { name: /^wide/ }), "1 of 240");
  await screenshot(page, "topics");
  await page.getByLabel("Search topics").fill("orders");
  await page.getByRole("link", { name: "wide" }).waitFor({ state: "detached" });
  await row(page, 1).getByRole("link", { name: "orders", exact: true }).click();
  await sees(card(page, "Consumer groups").getByRole("row", { name: /^billing/ }), "at least 900");
  await sees(tile(page, "Size"), /at least 2.MB/);
  await screenshot(page, "topic");
  await go(page, "groups?cluster=shop&search=orders&sort=id");
  await page.getByRole("heading", { level: 1, name: "Consumer groups" }).waitFor();
  assert.deepEqual(await page.locator("td:first-child").allInnerTexts(), ["billing", "archive"]);
  const shown = await page.evaluate(async () => {
    const { percent } = await import("./console/format.js");
    return [0, 1, 239, 240].map((part) => percent((100 * part) / 240));
  });
  assert.deepEqual(shown, ["0%", "<1%", ">99%", "100%"]);
});

test("a page past the end leads to the first, and a cluster that is silent has its figures dated", async (t) => {
  const page = await server.open(t, "topics?cluster=shop&page=50,100");
  await page.getByRole("link", { name: "wide" }).waitFor();
  assert.doesNotMatch(page.url(), /page=/);
  await amend(page, /\/v1\/clusters$/, ({ items }) =>
    items.forEach((each) => {
      const sampled_at = new Date(Date.now() - 300_000);
      Object.assign(each, { error: "no broker answers", sampled_at, moving_partitions: null });
    }),
  );
  for (const place of ["capacity", "groups", "groups/billing", "quotas", "topics/orders", "topics"]) {
    await go(page, `${place}?cluster=shop`);
    await sees(
      page.locator(`[data-key*='"${place.replace("/", '","')}",']`),
      /These figures were sampled 5m/,
    );
  }
  await sees(page, "does not list its reassignments");
  await screenshot(page, "silent");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("while a broker's metrics fail, the console does not say that nobody is throttled", async (t) => {
  const page = await server.open(t, "quotas?cluster=shop");
  await sees(card(page, "Throttled now"), "cannot tell who is throttled on broker 2");
  await sees(card(page, "All quotas"), "unknown");
  assert.equal(await page.getByText("Nobody").count(), 0);
  await screenshot(page, "throttled");
});

test("the longest names leave their figure on the screen of a phone", async (t) => {
  const page = await server.open(t, "topics?cluster=shop", PHONE);
  const figures = [
    ["topics", "Topics", /^1.MB$/, "ttt"],
    ["groups", "Consumer groups", /^123$/, "ggg"],
    ["quotas", "Quotas", /^5.MB\/s$/, "ggg"],
    [`topics/${LONG_TOPIC}`, LONG_TOPIC, /^123$/, "ggg"],
    [`groups/${encodeURIComponent(LONG_GROUP)}`, LONG_GROUP, /^123$/, "ttt"],
  ];
  for (const [at, [place, name, figure, inRow]] of figures.entries()) {
    await go(page, `${place}?cluster=shop`);
    await page.getByRole("heading", { level: 1, name }).waitFor();
    const box = await page.getByRole("row").filter({ hasText: inRow }).getByText(figure).boundingBox();
    await screenshot(page, `phone-${at}`);
    assert.ok(box.x + box.width <= 390, `on ${place} it ends at ${box.x + box.width}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390, place);
  }
});

test("a forecast is read at the time under the pointer", async (t) => {
  const page = await server.open(t, "jobs?cluster=shop");
  await amend(page, /\/series\?/, ({ items }) => {
    const values = range(144, (hour) => 5e7 + hour * 3e5 + 5e6 * Math.sin(hour / 3.82));
    const start = new Date(Date.now() - 6 * DAY_MS);
    items[0] = { start, until: new Date(), step_ms: 3_600_000, values, measured: true, current: true };
  });
  await amend(page, /\/runs\/\d+\?actions=0/, ({ report }) =>
    Object.assign(report.regions[0], { peak_bytes_per_sec: 1e8, growth_bytes_per_sec_per_day: 1e7 }),
  );
  await go(page, "capacity?cluster=shop");
  await press(page, "Assess now");
  await sees(tile(page, "Traffic full in"), "8 days");
  const plot = page.getByRole("img", { name: /^The traffic/ });
  const { width } = await plot.boundingBox();
  // Six days back and three ahead, so this is one day ahead.
  await plot.hover({ position: { x: (width * 7) / 9, y: 50 } });
  assert.match(await page.locator("figcaption").innerText(), /Peak –\s+Forecast 110.MB\/s/);
  await screenshot(page, "forecast");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("the headroom follows the job's capacity and the live brokers, and outlasts other runs", async (t) => {
  const page = await server.open(t, "capacity?cluster=busy");
  await sees(page, /Capacity now 240.MB\/s/);
  await sees(page, /Produced \(estimated\) 1\d\d.MB\/s/);
  await press(page, "Assess now");
  await sees(tile(page, "Headroom"), /of 240.MB\/s used/);
  const [assessed, before] = (await api("/runs?job=room")).items;
  assert.deepEqual([assessed.cluster, assessed.id - before.id], ["busy", 1]);
  const peak = (await api(`/runs/${assessed.id}`)).report.regions[0].peak_bytes_per_sec / 1e6;
  const shows = async (label, megabytes) => {
    const text = await tile(page, label).locator(".value").innerText();
    assert.ok(Math.abs(parseFloat(text.replace("−", "-")) - megabytes) < 0.6, `${label} is ${text}`);
  };
  await shows("Headroom", 240 - peak);

  for (let count = 0; count < 21; count++) {
    const { id } = await api("/jobs/room/runs", { cluster: "busy", dry_run: true });
    while (!(await api(`/runs/${id}/summary`)).finished_at) await sleep(10);
  }
  await server.reload(
    config("short.json", ', reservations = [{ topic = "a", peak = "1MB/s", region = "moon" }]'),
  );
  await sees(page, /The capacity is now 180.MB\/s/);
  await shows("Headroom", 180 - peak);
  await shows("With one broker fewer", 120 - peak);
  await press(page, "Assess now");
  await sees(page, /The last assessment failed\. .*there is no region "moon"/);
  await sees(page, `run ${assessed.id}`);
  await screenshot(page, "capacity-short");
  await page.setViewportSize(PHONE.viewport);
  await screenshot(page, "capacity-phone");
});

test("the chart of a dead broker stops where its samples do", async (t) => {
  const page = await server.open(t, "brokers/4?cluster=busy");
  const figure = page
    .locator("figure")
    .filter({ has: page.getByRole("img", { name: "The broker's traffic" }) });
  await sees(figure, /Produced \(estimated\) – no sample since/);
  const [plot, line] = await Promise.all(
    ["svg", ".stroke"].map((part) => figure.locator(part).first().boundingBox()),
  );
  assert.ok(line.x + line.width < plot.x + plot.width * 0.99, JSON.stringify({ plot, line }));
  await screenshot(page, "dead-broker");
});
