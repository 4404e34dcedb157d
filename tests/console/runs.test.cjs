// Every run leads somewhere: forms, failures, dry runs, and what follows them.

const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { TOKENS, card, confirm, press, screenshot, sees, start } = require("./harness.cjs");

const topic = (name, ...sizes) => ({
  name,
  partitions: sizes.map((size_bytes, partition) => ({ partition, replicas: [1, 2], size_bytes })),
});
const SNAPSHOT = {
  brokers: [1, 2, 3, 4].map((id) => ({ id, disk_bytes: 1e12 })),
  topics: [topic("uneven", 1e3, 6e9), topic("small", 1e3, 1e3), topic("large", 3e9)],
  topic_defaults: { "min.insync.replicas": 1 },
  quorum: { leader: 1, epoch: 1, voters: [1, 2, 3] },
};
const plan = (topic, replicas, ...partitions) =>
  JSON.stringify({ version: 1, partitions: partitions.map((partition) => ({ topic, partition, replicas })) });

const CONFIG = `
[clusters.shop]
snapshot = "snapshot.json"
default_jobs = false

[jobs.reviewed]
policy = "migrate"
approval = "second-person"
settings = { plan = '${plan("large", [3, 2], 0)}', throttle = "100MB/s" }

[tokens.helper]
secret = "helper-secret-0123456789"
role = "operator"
`;
TOKENS.helper = "helper-secret-0123456789";

let server;
before(async () => (server = await start(CONFIG, { "snapshot.json": JSON.stringify(SNAPSHOT) })));
after(() => server?.stop());

const dialog = (page) => page.getByRole("dialog");
const fill = (page, label, text) => page.getByLabel(label, { exact: true }).fill(text);
const unfold = (page, name) => page.locator("dialog summary", { hasText: name }).first().click();
const buttons = (page) => card(page, "Outcome").getByRole("button").allTextContents();
async function settings(page) {
  await card(page, "Details").getByText("Settings").click();
  return JSON.parse(await card(page, "Details").locator("pre").first().textContent());
}

test("nested settings have fields, and a dry run is run for real with the same ones", async (t) => {
  const page = await server.open(t, "jobs");
  await press(page, "Run policy rebalance");
  await sees(dialog(page), "Cluster shop");
  await fill(page, "measure", "0s");
  await unfold(page, /^replication_factors/);
  await press(page, "Add to replication_factors");
  await fill(page, "replication_factors[1].name", "small");
  await fill(page, "replication_factors[1].value", "3");
  await unfold(page, /^migrate /);
  await fill(page, "migrate.throttle", "5MB/s");
  await unfold(page, /^migrate.throttle/);
  await fill(page, "migrate.throttle.max", "30MB/s");
  await press(page, "Dry run");
  await sees(dialog(page).getByRole("alert"), "Give either migrate.throttle or its details");
  await screenshot(page, "nested-form");
  await fill(page, "migrate.throttle", "");
  await press(page, "Dry run");

  await sees(card(page, "Outcome"), "Would move 2 partitions");
  assert.doesNotMatch(await page.locator("main").innerText(), /\bmoved\b/i);
  const shown = await settings(page);
  assert.deepEqual(shown, {
    measure: "0s",
    replication_factors: { small: 3 },
    migrate: { throttle: { max: "30MB/s" } },
  });
  await screenshot(page, "dry-run");
  await press(page, "Run for real");
  await page.getByLabel("wait for approval").uncheck();
  await press(dialog(page), "Run for real");
  await sees(card(page, "Outcome"), "Moved 2 partitions");
  assert.deepEqual(await settings(page), shown);
  assert.deepEqual(await buttons(page), ["Roll back"]);
});

test("a mistyped broker is said once, and its settings can be mended", async (t) => {
  const page = await server.open(t, "jobs");
  await press(page, "Run policy migrate");
  await fill(page, "plan", plan("large", [9, 2], 0));
  await press(page, "Run now");
  await sees(card(page, "Outcome"), "Wrong settings");
  assert.equal((await page.locator("main .banner").innerText()).split("broker 9 is unknown").length, 2);
  assert.deepEqual(await buttons(page), ["Change the settings"]);
  await screenshot(page, "mistyped");
  await page.getByRole("link", { name: "Cluster", exact: true }).click();
  await card(page, "Waiting for you")
    .getByRole("link", { name: /^migrate/ })
    .click();
  await press(page, "Change the settings");
  const typed = await page.getByLabel("plan", { exact: true }).inputValue();
  await fill(page, "plan", typed.replace("9", "4"));
  await press(page, "Dry run");
  await sees(card(page, "Outcome"), "Would move 1 partition");
});

test("a cancelled run says how much was done, and offers the rest and a rollback", async (t) => {
  const page = await server.open(t, "jobs", { viewport: { width: 390, height: 844 } });
  await press(page, "Run policy migrate");
  await fill(page, "plan", plan("uneven", [4, 2], 0, 1));
  await page.getByLabel("Wait for approval").uncheck();
  await press(page, "Run now");
  await sees(card(page, "Moves"), "done");
  await confirm(page, "Cancel", "Cancel the run");
  await sees(card(page, "Outcome"), "Cancelled by root");
  await sees(card(page, "Outcome"), "It finished 1 move, which copied 1 kB. It cancelled 1 move");
  assert.deepEqual(await buttons(page), ["Finish the rest", "Roll back"]);
  await screenshot(page, "cancelled");
  await confirm(page, "Finish the rest");
  await sees(card(page, "Changes to approve"), "uneven-1");
  assert.equal(await card(page, "Changes to approve").getByText("uneven-0").count(), 0);
  await confirm(page, "Cancel", "Cancel the run");
  await sees(card(page, "Outcome"), "It left the cluster as it was");
  await page.goBack();
  await sees(card(page, "Outcome"), "takes over from it");
  assert.deepEqual(await buttons(page), ["Roll back"]);
});

test("a run's page goes on refreshing while the cluster is slow to list its leases", async (t) => {
  const page = await server.open(t, "jobs");
  await page.route("**/leases", () => {});
  await press(page, "Run policy migrate");
  await fill(page, "plan", plan("uneven", [3, 2], 1));
  await page.getByLabel("Wait for approval").uncheck();
  await press(page, "Run now");
  await sees(card(page, "Leases"), "slow to answer");
  await confirm(page, "Cancel", "Cancel the run");
  await sees(card(page, "Outcome"), "Cancelled by root");
});

test("a bound changes how long a run would take, and whoever asked is told that they cannot approve", async (t) => {
  const page = await server.open(t, "jobs");
  await confirm(page, "Run reviewed", "Run now");
  await sees(card(page, "What you would approve"), /^3\ds$/);
  await press(page, "Throttle");
  await fill(page, "At most", "10MB/s");
  await press(page, "Set");
  await sees(card(page, "What you would approve"), /^5m/);
  await press(page, "Approve");
  await sees(dialog(page), "someone else must approve it");
  assert.ok(await dialog(page).getByRole("button", { name: "Approve" }).isDisabled());
  await page.goBack();
  await dialog(page).waitFor({ state: "detached" });
});

test("a token with no grants is told so before it starts a run, and can still make a dry run", async (t) => {
  const page = await server.open(t, "jobs", { role: "helper" });
  await press(page, "Run policy leader-rebalance");
  await sees(dialog(page), "helper may not grant elect");
  assert.ok(await dialog(page).getByRole("button", { name: "Run now" }).isDisabled());
  await press(page, "Dry run");
  await press(page, "Run for real");
  await sees(dialog(page), "add it to the grants of token helper");
});
