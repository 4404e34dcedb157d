// The pages for the server, leases, controllers, operations, a job and a rollout, and the navigation between them.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { TOKENS, card, confirm, press, screenshot, sees, start } = require("./harness.cjs");

const PHONE = { viewport: { width: 390, height: 844 } };
const SECRET = "s3cret-0123456789";
const COMPONENT = path.join(__dirname, "../../policies/dist/fixtures/hostile.wasm");
const RATE = "leader.replication.throttled.rate";

const snapshot = (id, more = {}) => ({
  cluster_id: id,
  brokers: ["a", "b", "c"].map((rack, at) => ({ id: at + 1, rack, disk_bytes: 1e13 })),
  topic_defaults: { "min.insync.replicas": 1 },
  topics: [{ name: "orders", partitions: [{ partition: 0, replicas: [1, 2], leader: 2, size_bytes: 1e6 }] }],
  quotas: [],
  ...more,
});

const STAGING = snapshot("staging", {
  quorum: { leader: 1, epoch: 1, voters: [1, 2, 3] },
  metadata_version: { finalized: 21, supported: 30 },
});
for (const name of ["shop.carts", "shop-carts"]) {
  STAGING.topics.push({ name, partitions: [{ partition: 0, replicas: [1], size_bytes: 2e6 }] });
}

const PROD = snapshot("prod", {
  cluster_configs: { [RATE]: 5e6 },
  quorum: { leader: 11, epoch: 7, voters: [11, 12, 13], lagging: [13], observers: [14], dynamic: true },
});

/** Another tool has started a move that will take days, and has throttled it. */
const BUSY = snapshot("busy", {
  zookeeper: true,
  brokers: [1, 2, 3].map((id) => ({ id, configs: { [RATE]: 1e6 } })),
  topics: [
    {
      name: "logs",
      configs: { "leader.replication.throttled.replicas": "0:1,0:2" },
      partitions: [
        {
          partition: 0,
          replicas: [3, 2, 1],
          leader: 1,
          isr: [1, 2],
          adding: [3],
          removing: [1],
          size_bytes: 1e12,
        },
      ],
    },
  ],
});

const FILES = Object.fromEntries(
  [STAGING, PROD, BUSY].map((it) => [`${it.cluster_id}.json`, JSON.stringify(it)]),
);

const config = (port) => `
policy_dir = "policies"
clusters.staging = { snapshot = "staging.json", default_jobs = false }
clusters.prod = { snapshot = "prod.json", default_jobs = false }
clusters.busy = { snapshot = "busy.json", default_jobs = false }
hooks.restart = { command = ["true", "{host}", "${SECRET}"] }
hooks.calendar = { url = "http://127.0.0.1:${port}/${SECRET}", read_only = true }
hooks.ansible = { manual = true }
webhooks.pager = { url = { file = "pager-url" }, events = ["freeze"] }
cruise_control = { cluster = "prod" }

[jobs.leaders]
policy = "leader-rebalance"
clusters = ["staging", "prod"]
approval = "second-person"

[jobs.heal]
policy = "rebalance"
cluster = "prod"
on_finding = ["broker-down"]
hold = "10m"
windows = ["Mon-Fri 02:00-05:00"]
grants = { reassign = ["orders*"], hooks = ["calendar"] }
settings = { heal_after = "10m", heal_only = true }
`;

let server, port;
const pager = http.createServer((_, response) => response.writeHead(500).end());
const serve = (files) =>
  start(config(port), { ...FILES, "pager-url": `http://127.0.0.1:${port}/${SECRET}`, ...files });
before(async () => {
  await once(pager.listen(0, "127.0.0.1"), "listening");
  port = pager.address().port;
  server = await serve({ "policies/.keep": "" });
});
after(async () => {
  await server?.stop();
  pager.close();
});

async function call(route, body, role = "admin") {
  const init = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const answer = await fetch(`${server.url}/v1${route}`, {
    ...init,
    headers: { authorization: `Bearer ${TOKENS[role]}` },
  });
  assert.ok(answer.ok, await answer.clone().text());
  return answer.json();
}

async function until(holds) {
  const deadline = Date.now() + 60_000;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `never: ${holds}`);
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

async function saved(page, act) {
  const [download] = await Promise.all([page.waitForEvent("download"), act()]);
  return fs.readFileSync(await download.path());
}

const dialog = (page) => page.getByRole("dialog").last();
const row = (page, name) => page.getByRole("row", { name });
const chosenCluster = (page) => page.getByRole("combobox", { name: "Cluster" }).inputValue();

/** Presses "Dry run", and gives the run that it has made, once that has ended. */
async function dryRun(page) {
  await press(dialog(page), "Dry run");
  await page.waitForURL(/#\/runs\/\d+/);
  const route = `/runs/${/runs\/(\d+)/.exec(page.url())[1]}`;
  await until(async () => (await call(route)).finished_at);
  return call(route);
}

test("the server's page shows its hooks and undelivered notices, and none of their secrets", async (t) => {
  await call("/clusters/staging/freeze", {});
  await call("/clusters/staging/unfreeze", {});
  await until(async () => (await call("/server")).webhooks[0].failed_attempts > 0);
  const page = await server.open(t, "");
  await page.getByRole("link", { name: "Server" }).click();
  await sees(card(page, "About"), "SQLite");
  await sees(card(page, "About"), "for cluster prod");
  await sees(row(page, /^calendar Calls a URL Only reads/), "heal");
  await sees(row(page, /^ansible/), "Manual");
  await sees(row(page, /^pager/), /2 notices, \d+ failed/);
  assert.doesNotMatch(JSON.stringify(await call("/server")), new RegExp(`${SECRET}|127\\.0\\.0\\.1`));

  await press(page, "Upload…");
  await dialog(page).getByLabel("File").setInputFiles(COMPONENT);
  await press(dialog(page), "Upload");
  await row(page, /^hostile/).waitFor();
  await screenshot(page, "server");
  await confirm(page, "Forget staging", "Forget");
  await until(() => server.log().includes("forgot a cluster"));
  await confirm(page, "Remove hostile", "Remove");
  await sees(page, "There are only the built-in policies");
});

test("a refused reload is told on every page, and its cause only to an admin", async (t) => {
  const file = path.join(server.folder, "kastellan.toml");
  fs.writeFileSync(file, `no_such_key = 1\n${fs.readFileSync(file)}`);
  const page = await server.open(t, "jobs?cluster=prod");
  await page.getByRole("link", { name: "Why the new one was refused" }).click();
  await sees(page, "no_such_key");
  await screenshot(page, "refused-config");
  assert.equal((await call("/me", null, "viewer")).config_refusal.cause, null);
  await server.reload(config(port));
  await page.reload();
  await sees(card(page, "About"), "Version");
  assert.equal(await page.getByText("An older config is in use").count(), 0);
});

test("a downloaded backup starts a server, which waits until an admin lets it act", async (t) => {
  const first = await server.open(t, "server");
  const backup = await saved(first, () => confirm(first, "Download a backup…", "Download"));
  const restored = await serve({ "policies/.keep": "", "data/kastellan.db": backup });
  const page = await restored.open(t, "server");
  t.after(restored.stop);
  await page.locator(".banner").getByRole("link", { name: "staging" }).click();
  await sees(page, "and changes nothing here");
  await screenshot(page, "restored");
  await confirm(page, "Let this server act…", "Take over and unfreeze");
  await page.getByText("restored from a backup").waitFor({ state: "detached" });
});

test("another tool's move is cancelled, and only then its throttles are cleared", async (t) => {
  const page = await server.open(t, "leases?cluster=busy");
  await sees(row(page, /^logs-0/), "Another tool");
  await sees(row(page, /^topic logs/), "0:1,0:2");
  await screenshot(page, "other-tools");
  await press(page, "Clear…");
  await sees(dialog(page), "A move is in flight");
  assert.ok(await dialog(page).getByRole("button", { name: "Clear" }).isDisabled());
  await press(dialog(page), "Close");
  await confirm(page, "Cancel logs-0", "Cancel the move");
  await sees(page, "The moves were cancelled");
  await sees(page, "so these are left over");
  await confirm(page, "Clear…", "Clear");
  await sees(page, "No broker or topic has one");
  assert.deepEqual((await call("/clusters/busy/throttles?topics=logs")).items, []);
  assert.deepEqual((await call("/clusters/busy/placements")).items[0].replicas.toSorted(), [1, 2]);

  await page.getByRole("combobox", { name: "Cluster" }).selectOption("prod");
  await sees(row(page, /^cluster default/), /5.MB\/s/);
});

test("a run's own move and throttles are not taken for another tool's, and its leases are released", async (t) => {
  const plan = { version: 1, partitions: [{ topic: "logs", partition: 0, replicas: [3, 2] }] };
  const { id } = await call("/runs", { policy: "migrate", cluster: "busy", settings: { plan } });
  await until(async () => (await call("/clusters/busy/moves")).between_brokers.length > 0);
  const page = await server.open(t, "leases?cluster=busy");
  await sees(row(page, /^logs-0/), `Run ${id}`);
  await sees(page, "No broker or topic has one");
  assert.equal(await page.getByRole("button", { name: /^Cancel/ }).count(), 0);
  await screenshot(page, "leases");
  await confirm(page, "Release…", "Release");
  await sees(page.getByRole("dialog", { name: "What was done" }), `Run ${id} is paused`);
  await screenshot(page, "released");
  assert.deepEqual((await call("/clusters/busy/leases")).items, []);
});

test("the quorum shows who is behind, and its voters are changed", async (t) => {
  const page = await server.open(t, "controllers?cluster=prod");
  await sees(page, "Voters caught up: 2 of 3. The quorum cannot lose any of them.");
  await sees(row(page, /^13/), "behind or down");
  await screenshot(page, "controllers");
  await press(page, "Change voters…");
  await dialog(page).getByLabel("Voters", { exact: true }).fill("11, 12, 14");
  await dialog(page).getByLabel("Where each new voter listens").fill("14=controller-4:9093");
  await press(dialog(page), "Next");
  const { settings } = await dryRun(page);
  assert.deepEqual([settings.voters, settings.endpoints], [[11, 12, 14], { 14: "controller-4:9093" }]);

  await page.goto(`${server.url}/#/controllers?cluster=staging`);
  await sees(page, "Voters caught up: 3 of 3. The quorum can lose 1 of them.");
  await sees(card(page, "Metadata version"), "3.9-IV0 (level 21)");
  await press(page, "Finalize…");
  await dialog(page).getByLabel("hook", { exact: true }).fill("restart");
  await screenshot(page, "finalize");
  const finalizing = await dryRun(page);
  assert.deepEqual([finalizing.state, finalizing.settings.brokers], ["succeeded", []]);

  await page.goto(`${server.url}/#/controllers?cluster=busy`);
  await sees(card(page, "Voters"), "ZooKeeper");
});

test("a broker is safe to stop for a minute, and is not together with its partner or a needed voter", async (t) => {
  const page = await server.open(t, "safe-to-stop?cluster=prod&brokers=1");
  await press(page, "Check now");
  await page.getByRole("heading", { name: "Safe to stop", exact: true }).waitFor();
  await page.clock.setFixedTime(Date.now() + 61_000);
  await page.evaluate(() => dispatchEvent(new Event("refresh")));
  await sees(page, "Check again");
  await page.clock.setFixedTime(Date.now());

  await page.getByLabel("Broker 2").check();
  await page.getByLabel("Controller 12").check();
  await press(page, "Check now");
  await sees(page, "Not safe to stop");
  await sees(page, "only 1 of its 3 voters");
  await sees(page.locator(".fact-list"), "orders-0");
  await screenshot(page, "not-safe");
});

test("an operation asks what it must know, and a snapshot is downloaded", async (t) => {
  const page = await server.open(t, "operations?cluster=staging");
  const taken = JSON.parse(await saved(page, () => press(page, "Download a snapshot")));
  assert.equal(taken.cluster_id, "simulated-staging");
  await screenshot(page, "operations");
  await press(page, "Change replication factor…");
  await dialog(page).getByLabel("Topics").fill("orders");
  await dialog(page).getByLabel("Replication factor").fill("3");
  await press(dialog(page), "Next");
  const run = await dryRun(page);
  assert.deepEqual([run.state, run.preview.bytes_to_copy], ["succeeded", 1e6]);

  await page.goBack();
  await press(page, "Move topics…");
  await dialog(page).getByLabel("Topics").fill("shop.carts");
  await dialog(page).getByLabel("To brokers").fill("3");
  await press(dialog(page), "Next");
  const moved = await dryRun(page);
  assert.deepEqual([moved.state, moved.preview.bytes_to_copy], ["succeeded", 2e6]);

  await page.goBack();
  await press(page, "Limit a client…");
  await dialog(page).getByLabel("override.client_id").fill("noisy");
  await dialog(page).getByLabel("override.producer_byte_rate").fill("1MB/s");
  const limited = await dryRun(page);
  assert.deepEqual([limited.state, limited.settings.override.for], ["succeeded", "1h"]);
});

test("a job's or a run's page leads to its own cluster, and a rollout shows its stages", async (t) => {
  const page = await server.open(t, "jobs/heal?cluster=staging");
  await sees(card(page, "When it starts"), "An event must last 10m");
  await sees(card(page, "What it may do"), "elect (only orders*)");
  assert.equal(await chosenCluster(page), "prod");
  await screenshot(page, "job");

  await page.goto(`${server.url}/#/jobs/leaders?cluster=prod`);
  await sees(page, "A second person must give it");
  await press(page, "Run…");
  await page.getByLabel("Not only on prod").check();
  await press(dialog(page), "Run now");
  await page.waitForURL(/#\/runs\/\d+/);
  const [, id] = /runs\/(\d+)/.exec(page.url());
  await page.getByRole("link", { name: "part of a rollout" }).click();
  await sees(row(page, /^1 staging/), "awaiting approval");
  await sees(row(page, /^2 prod/), "queued");
  await screenshot(page, "rollout");
  await page.goto(`${server.url}/#/runs/${id}?cluster=prod`);
  await page.getByRole("heading", { level: 1, name: /^leaders #/ }).waitFor();
  assert.equal(await chosenCluster(page), "staging");
});

test("on a phone the bar is one line, and the menu leads to pages that fit", async (t) => {
  const page = await server.open(t, "menu?cluster=prod", PHONE);
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  await screenshot(page, "phone-menu");
  for (const name of ["Operations", "Controllers", "Leases and throttles", "Server"]) {
    await page.locator(".menu").getByText(name, { exact: true }).click();
    await page.getByRole("heading", { level: 1, name }).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390, name);
    assert.ok((await page.locator("#bar").boundingBox()).height < 56, name);
    await screenshot(page, `phone-${name.split(" ")[0].toLowerCase()}`);
    await page.getByRole("link", { name: "Menu" }).click();
  }
});
