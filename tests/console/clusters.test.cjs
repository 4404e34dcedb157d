// One server with several clusters: a very large one, a small one, and one that does not answer.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { card, confirm, isIn, press, screenshot, sees, start } = require("./harness.cjs");

const DAY_MS = 86_400_000;
const range = (length, make) => Array.from({ length }, (_, at) => make(at));

/** 200,000 partitions on 100 brokers, half of them in one topic. */
function large() {
  const topic = (name, count, first) => ({
    name,
    partitions: range(count, (at) => ({
      partition: at,
      replicas: range(3, (offset) => (first + at + offset) % 100),
      size_bytes: 1e8 + at,
    })),
  });
  return {
    brokers: range(100, (id) => ({ id, rack: "abcd"[id % 4], disk_bytes: 2e12 })),
    topics: [topic("firehose", 100_000, 0), ...range(4000, (at) => topic(`stream-${at}`, 25, at))],
  };
}

const SMALL = {
  brokers: range(3, (at) => ({ id: at + 1, disk_bytes: 1e12 })),
  topic_defaults: {
    "min.insync.replicas": 1,
    "cleanup.policy": "delete",
    "retention.ms": 7 * DAY_MS,
    "retention.bytes": -1,
    "segment.bytes": 1e8,
  },
  topics: [
    {
      name: "logs",
      partitions: [
        { partition: 0, replicas: [1, 2], size_bytes: 5e9, end_offset: 5e6, bytes_in_per_sec: 1e4 },
      ],
    },
  ],
  groups: [],
};

const DISKS = {
  brokers: [
    {
      id: 1,
      log_dirs: [
        { path: "/roomy", total_bytes: 9e12, used_bytes: 1e9 },
        { path: "/tight", total_bytes: 2e11, used_bytes: 1.8e11 },
        { path: "/broken", offline: true },
      ],
    },
  ],
};

const config = (port) => `
policy_dir = "policies"

[clusters.large]
snapshot = "large.json"
sample_every = "1h"

[clusters.small]
snapshot = "small.json"
sample_every = "1s"

[clusters.disks]
snapshot = "disks.json"

[clusters.unplugged]
bootstrap_servers = "127.0.0.1:${port}"

[jobs.trim]
policy = "migrate"
cluster = "small"
approval = "manual"
grants = ["reassign", "throttle", "elect", "retention"]
settings = { retention = "6h", plan = { version = 1, partitions = [{ topic = "logs", partition = 0, replicas = [3, 2] }] } }
`;

let server;
const hangsUp = net.createServer((socket) => socket.destroy());
before(async () => {
  await once(hangsUp.listen(0, "127.0.0.1"), "listening");
  server = await start(config(hangsUp.address().port), {
    "large.json": JSON.stringify(large()),
    "disks.json": JSON.stringify(DISKS),
    "small.json": JSON.stringify(SMALL),
    "policies/ours.wasm": fs.readFileSync(path.join(__dirname, "../../policies/dist/fixtures/hostile.wasm")),
  });
});
after(async () => {
  await server?.stop();
  hangsUp.close();
});

test("no page of 200,000 partitions fetches more than it shows", async (t) => {
  const page = await server.open(t, "cluster?cluster=large");
  const sizes = [];
  page.on("response", (response) => sizes.push(Number(response.headers()["content-length"] ?? 0)));
  await sees(page, "in 4,001 topics");
  await screenshot(page, "large-cluster");
  await page.getByRole("link", { name: /^Broker 99/ }).click();
  await sees(card(page, "Topics"), "firehose");
  await page.getByRole("link", { name: "Topics", exact: true }).click();
  await sees(page, "1–50 of 4,001");
  await page.getByRole("link", { name: "firehose" }).click();
  await sees(page, "1–50 of 100,000");
  await press(page, "Size");
  await sees(page.getByRole("row").nth(1), "99999");
  await screenshot(page, "large-topic");
  const largest = Math.max(...sizes);
  assert.ok(largest > 1000 && largest < 100_000, `the largest answer had ${largest} bytes`);
});

test("the chosen cluster stays chosen, and one that does not answer says so on every page", async (t) => {
  const page = await server.open(t, "jobs");
  await page.getByRole("combobox", { name: "Cluster" }).selectOption("unplugged");
  await sees(page, "unplugged-audit");
  await page.getByRole("link", { name: "Cluster", exact: true }).click();
  await sees(page, "The cluster does not answer");
  await sees(card(page, "Brokers"), "has not been sampled yet");
  await screenshot(page, "unplugged");
  for (const name of ["Topics", "Consumers", "Quotas"]) {
    await page.getByRole("link", { name, exact: true }).click();
    await page.getByRole("heading", { level: 1, name: name.slice(0, -1) }).waitFor();
    await sees(page, "127.0.0.1");
  }
});

test("a custom policy gets a form, and its grants only when they are ticked", async (t) => {
  const page = await server.open(t, "jobs?cluster=small");
  const run = async (isGranted) => {
    await press(page, "Run policy ours");
    await page.getByRole("combobox", { name: /^then/ }).selectOption("succeed");
    await page.getByRole("textbox", { name: /^throttle/ }).fill("1000000");
    await page.getByLabel("Grant it throttle").setChecked(isGranted);
    await screenshot(page, "custom-form");
    await press(page, "Dry run");
  };
  await run(false);
  await isIn(page, "failed");
  await sees(page, 'grants = ["throttle"]');
  await page.goBack();
  await run(true);
  await isIn(page, "succeeded");
});

test("an approval marks what cannot be undone", async (t) => {
  const page = await server.open(t, "jobs?cluster=small");
  await confirm(page, "Run trim", "Run now");
  await sees(card(page, "What you would approve"), "This cannot be undone");
  await sees(page.getByRole("row", { name: /^Broker 3/ }), /0.B → 21\d.MB/);
  await screenshot(page, "irreversible");
  await press(page, "Approve");
  await sees(page.getByRole("dialog"), "This cannot be undone");
  await page.keyboard.press("Escape");
  await confirm(page, "Cancel", "Cancel the run");
  await isIn(page, "cancelled");
});

test("a cluster is frozen with a reason, and a broker is cordoned and restored", async (t) => {
  const page = await server.open(t, "cluster?cluster=small");
  await press(page, "Freeze");
  await page.getByLabel("Reason").fill("<b>sale</b> week");
  await press(page.getByRole("dialog"), "Freeze");
  await sees(page, "<b>sale</b> week");
  await confirm(page, "Unfreeze");
  await page.getByText("<b>sale</b> week").waitFor({ state: "detached" });

  await page.getByRole("link", { name: /^Broker 3/ }).click();
  await confirm(page, "Cordon…", "Cordon");
  await isIn(page, "cordoned");
  await confirm(page, "End cordon…", "End cordon");
  await page.getByText("cordoned", { exact: true }).waitFor({ state: "detached" });
});

test("a broker shows its fullest volume, and a failed directory by name", async (t) => {
  const page = await server.open(t, "cluster?cluster=disks");
  await isIn(page, "degraded");
  await sees(page, "Log directory /broken of broker 1 has failed");
  await sees(card(page, "Brokers"), "90%");
  await screenshot(page, "failed-dir");
  await page.getByRole("link", { name: /^Broker 1/ }).click();
  await sees(page.getByRole("row", { name: /^\/tight/ }), "90%");
  await sees(page.getByRole("row", { name: /^\/broken/ }), /failed/i);
  await screenshot(page, "volumes");
});

test("overrides that cannot be read are not shown as none", async (t) => {
  const page = await server.open(t, "jobs?cluster=small");
  const json = { detail: "the store does not answer" };
  await page.route(/\/leases$/, (route) => route.fulfill({ status: 503, json }));
  await page.getByRole("link", { name: "Quotas" }).click();
  await sees(card(page, "Overrides"), "The store does not answer");
});
