// An operator's night on real Kafka, judged by Kafka's own tools. tests/e2e/nodes/console.rs prepares the cluster.

const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { promisify } = require("node:util");
const { card, confirm, isIn, press, screenshot, sees, start } = require("../harness.cjs");

const { CONFIG, TOPIC } = process.env;
const SCRIPT = path.join(__dirname, "../../../scripts/kafka");
const kafka = async (...args) => (await promisify(execFile)(SCRIPT, args)).stdout;

/** Each partition's replicas, once no move or throttle is left. */
async function settledReplicas() {
  const described = await kafka("tool", "topics", "--describe", "--topic", TOPIC);
  assert.doesNotMatch(described, /throttled|Adding Replicas: \d/);
  return [...described.matchAll(/\tReplicas: (\S+)/g)].map(([, replicas]) => replicas);
}

let server;
before(async () => (server = await start(CONFIG, {})));
after(() => server?.stop());

test("a migration is cancelled, finished and rolled back", async (t) => {
  const page = await server.open(t, "jobs");
  const partitions = [0, 1].map((partition) => ({ topic: TOPIC, partition, replicas: [4, 2] }));
  await press(page, "Run policy migrate");
  await page.getByLabel("plan", { exact: true }).fill(JSON.stringify({ version: 1, partitions }));
  await page.getByLabel("throttle", { exact: true }).fill("1.1MB/s");
  await page.getByLabel("max_moves_per_broker").fill("1");
  await page.getByLabel("canary", { exact: true }).fill("1");
  await page.getByLabel("canary_wait").fill("1s");
  await press(page, "Dry run");
  await sees(card(page, "Outcome"), "Would move 2 partitions");
  await confirm(page, "Run for real");
  await isIn(page, "awaiting approval");
  await confirm(page, "Approve");
  await sees(card(page, "Moves").getByRole("row", { name: `${TOPIC}-1` }), "copying");
  await screenshot(page, "kafka-copying");

  await confirm(page, "Cancel", "Cancel the run");
  await sees(card(page, "Outcome"), /It finished 1 move.*It cancelled 1 move/);
  await screenshot(page, "kafka-cancelled");
  assert.deepEqual(await settledReplicas(), ["4,2", "1,2"]);

  await confirm(page, "Finish the rest");
  await isIn(page, "awaiting approval");
  await press(page, "Throttle");
  await page.getByLabel("At least").fill("100MB/s");
  await press(page, "Set");
  await confirm(page, "Approve");
  await sees(card(page, "Outcome"), /Moved 1 partition .* 1 already in place/);
  assert.deepEqual(await settledReplicas(), ["4,2", "4,2"]);

  await confirm(page, "Roll back");
  await isIn(page, "awaiting approval");
  await confirm(page, "Approve");
  await isIn(page, "succeeded");
  assert.deepEqual(await settledReplicas(), ["4,2", "1,2"]);
  assert.doesNotMatch(await kafka("tool", "configs", "--describe", "--entity-type", "brokers"), /throttled/);
});

test("a broker is restarted from its page", async (t) => {
  const pid = await kafka("pid", "4");
  const page = await server.open(t, "brokers/4");
  page.setDefaultTimeout(600_000);
  await press(page, "Restart…");
  assert.equal(await page.getByLabel("Start it as").inputValue(), "roll");
  await screenshot(page, "kafka-restart");
  await press(page, "Run now");
  await sees(card(page, "Outcome"), "Restarted 1 node");
  await screenshot(page, "kafka-restarted");
  assert.notEqual(await kafka("pid", "4"), pid);
  assert.match(await kafka("tool", "topics", "--describe", "--topic", TOPIC), /Partition: 0\tLeader: 4\t/);
});
