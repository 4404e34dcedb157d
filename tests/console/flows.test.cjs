// The console's main flows, as an operator goes through them.

const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { TOKENS, card, confirm, isIn, press, screenshot, sees, signIn, start } = require("./harness.cjs");

const MARKUP = '<img src=x id="injected"><b>bold</b>';

function snapshot() {
  const partition = (number, bytes) => ({
    partition: number,
    replicas: [1 + (number % 3), 1 + ((number + 1) % 3)],
    size_bytes: bytes,
    end_offset: bytes / 1000,
    bytes_in_per_sec: bytes / 5000,
  });
  const topic = (name, count, bytes) => ({
    name,
    partitions: Array.from({ length: count }, (_, at) => partition(at, bytes)),
  });
  const small = Array.from({ length: 120 }, (_, at) =>
    topic(`events-${String(at).padStart(3, "0")}`, 1, 1e6 + at * 1000),
  );
  return {
    brokers: ["a", "b", "c", "a"].map((rack, at) => ({ id: at + 1, rack, disk_bytes: 1e11 })),
    topics: [topic("orders", 6, 2e9), topic("tiny", 1, 1e6), ...small],
    topic_defaults: { "min.insync.replicas": 1 },
    quorum: { leader: 2, epoch: 7, voters: [1, 2, 3] },
    groups: [{ id: MARKUP, committed: [{ topic: "orders", partition: 0, offset: 0 }] }],
    quotas: [{ entity: { "client-id": MARKUP }, key: "producer_byte_rate", value: 5e6 }],
  };
}

const plan = (topic, ...partitions) =>
  `{ version = 1, partitions = [${partitions.map((at) => `{ topic = "${topic}", partition = ${at}, replicas = [4, 2] }`)}] }`;

const CONFIG = `
[clusters.shop]
snapshot = "snapshot.json"
sample_every = "1s"

[clusters.shop.regions.hot]
brokers = [1, 2, 3, 4]

[jobs.fill]
policy = "migrate"
cluster = "shop"
approval = "manual"
settings = { plan = ${plan("orders", 0, 3)} }

[jobs.nudge]
policy = "migrate"
cluster = "shop"
settings = { plan = ${plan("tiny", 0)} }

[jobs.room]
policy = "capacity"
cluster = "shop"
schedule = "0 0,12 * * *"
trigger_settings = ["duration"]
settings = { reservations = [{ topic = "clicks", peak = "30MB/s" }] }
`;

let server;
before(async () => (server = await start(CONFIG, { "snapshot.json": JSON.stringify(snapshot()) })));
after(() => server?.stop());

test("a wrong token is refused, and a viewer is offered no change", async (t) => {
  const page = await server.open(t, "jobs", { role: null });
  await signIn(page, "wrong");
  await sees(page, "not one of this server's tokens");
  await signIn(page, TOKENS.viewer);
  await sees(page, "0 0,12 * * *");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
  await press(page, "Sign out");
  await page.reload();
  await page.getByLabel("Token").waitFor();
});

test("a form made from the schema runs the audit, whose findings show beside the brokers", async (t) => {
  const page = await server.open(t, "jobs");
  await press(page, "Run policy audit");
  await page.getByLabel("min_replication_factor").fill("many");
  await press(page, "Run now");
  await sees(page.getByRole("alert"), "min_replication_factor");
  await page.getByLabel("min_replication_factor").fill("4");
  await page.getByLabel("ignore_topics").fill("events-*, tiny");
  await screenshot(page, "form");
  await press(page, "Run now");
  await isIn(page, "succeeded");
  await page.getByRole("link", { name: "Cluster", exact: true }).click();
  await sees(card(page, "Findings"), "orders has a replication factor of 2. It should be at least 4");
  await sees(card(page, "Findings"), "--set replication_factor=4");
  await sees(card(page, "Traffic"), "Produced (estimated)");
  await screenshot(page, "cluster");
  await page.getByRole("link", { name: /^Broker 2/ }).click();
  await sees(card(page, "Topics"), "orders");
  await screenshot(page, "broker");
});

test("a move is previewed, approved, throttled, paused, resumed and cancelled", async (t) => {
  const page = await server.open(t, "jobs");
  await confirm(page, "Run fill", "Run now");
  await isIn(page, "awaiting approval");
  await page.getByRole("link", { name: "Cluster", exact: true }).click();
  await card(page, "Waiting for you").getByRole("link").click();
  await sees(card(page, "What you would approve").getByRole("row", { name: /^Broker 4/ }), "0 → 2");
  await screenshot(page, "approval");
  await confirm(page, "Approve");
  await sees(card(page, "Leases"), "follower.replication.throttled.rate");

  await press(page, "Throttle");
  await page.getByLabel("At most").fill("fast");
  await press(page, "Set");
  await sees(page.getByRole("dialog").getByRole("alert"), "fast");
  await page.getByLabel("At most").fill("3MB/s");
  await page.keyboard.press("Enter");
  await sees(card(page, "Throttle and copy rate"), /→ 3.MB\/s/);
  await sees(card(page, "Throttle and copy rate"), "Copied, over all brokers");
  await screenshot(page, "run");

  await press(page, "Pause");
  await isIn(page, "paused");
  await press(page, "Resume");
  await isIn(page, "running");
  await confirm(page, "Cancel", "Cancel the run");
  await isIn(page, "cancelled");
  await card(page, "Leases").waitFor({ state: "detached" });
});

test("a dry run changes nothing, and a real one is rolled back", async (t) => {
  const page = await server.open(t, "jobs");
  await confirm(page, "Run nudge", "Dry run");
  await sees(card(page, "What it would do"), "To copy");
  await page.goBack();
  await confirm(page, "Run nudge", "Run now");
  await isIn(page, "succeeded");
  await sees(card(page, "Moves"), "[1,2] → [4,2]");
  await confirm(page, "Roll back");
  await sees(card(page, "Moves"), "[4,2] → [1,2]");
  await isIn(page, "succeeded");
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await sees(page, "Newest first");
  await screenshot(page, "runs");
});

test("topics are paged, sorted and searched by keyboard, and typing outlasts a refresh", async (t) => {
  const page = await server.open(t, "topics");
  await sees(page, "1–50 of 122");
  await page.getByRole("button", { name: "Next" }).press("Enter");
  await sees(page, "51–100 of 122");
  await page.getByRole("button", { name: "Size" }).press("Enter");
  await sees(page.getByRole("row").nth(1), "orders");
  await screenshot(page, "topics");
  await page.keyboard.press("/");
  await page.keyboard.type("events-11");
  await sees(page.getByRole("row").nth(1), "events-119");
  await page.waitForResponse(/topics\?search=events-11/);
  await page.keyboard.type("x");
  await sees(page, "Nothing matches “events-11x”");
});

test("markup in a group's id and a client id stays text", async (t) => {
  const page = await server.open(t, "groups");
  await page.getByRole("link", { name: MARKUP }).click();
  await page.getByRole("heading", { level: 1, name: MARKUP }).waitFor();
  assert.equal(await page.locator("#injected").count(), 0);
  await page.getByRole("link", { name: "Quotas" }).click();
  await sees(page, `client-id ${MARKUP}`);
  await screenshot(page, "quotas");
  assert.equal(await page.locator("#injected").count(), 0);
  // The browser logs the refusal as an error.
  page.removeAllListeners("console");
  await assert.rejects(
    page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP),
    /TrustedHTML/,
  );
});

test("a job's form offers only what a trigger may set, and its report fills the capacity page", async (t) => {
  const page = await server.open(t, "jobs");
  await press(page, "Run room");
  await page.getByLabel("duration").fill("1");
  assert.equal(await page.getByRole("dialog").getByRole("textbox").count(), 1);
  await press(page, "Run now");
  await isIn(page, "succeeded");
  await page.getByRole("link", { name: "Capacity" }).click();
  await sees(card(page, "Region hot"), "Peak and reserved");
  await sees(card(page, "Reservations"), "clicks");
  await screenshot(page, "capacity");
});

test("every page fits a narrow screen in the dark", async (t) => {
  const page = await server.open(t, "cluster", {
    viewport: { width: 375, height: 720 },
    colorScheme: "dark",
  });
  const titles = {
    cluster: "shop",
    "brokers/1": "Broker 1",
    runs: "Runs",
    "runs/1": "#1",
    jobs: "Jobs",
    topics: "Topics",
    "topics/orders": "orders",
    groups: "Consumer groups",
    quotas: "Quotas",
    capacity: "Capacity",
  };
  for (const [place, title] of Object.entries(titles)) {
    await page.evaluate((place) => (location.hash = `#/${place}`), place);
    await page.getByRole("heading", { level: 1, name: title }).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, place);
    await screenshot(page, `narrow-${place.replace("/", "-")}`);
  }
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(15, 19, 25)");
});

test("a missing run says so, and a lost server leaves the last page marked as old", async (t) => {
  const page = await server.open(t, "runs/999");
  await sees(page, "There is no run 999");
  await page.getByRole("link", { name: "Back to the cluster" }).click();
  await sees(page, "Brokers alive");
  await page.context().setOffline(true);
  await sees(page.getByRole("alert"), "The server does not answer. This page is as of");
  await sees(page, "Brokers alive");
  await page.context().setOffline(false);
  await page.getByText("The server does not answer").waitFor({ state: "detached" });
});
