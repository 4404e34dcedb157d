// All clusters on one page, and a job that goes through them.

const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { card, confirm, isIn, press, screenshot, sees, start } = require("./harness.cjs");

const CONFIG = `
clusters.staging = { snapshot = "staging.json", default_jobs = false }
clusters.prod = { snapshot = "prod.json", default_jobs = false, approval = "manual" }
clusters.wounded = { snapshot = "wounded.json", default_jobs = false }
jobs.leaders = { policy = "leader-rebalance", clusters = ["staging", "prod"] }
`;

const snapshot = (id, alive) =>
  JSON.stringify({
    cluster_id: id,
    brokers: [{ id: 1, alive }, { id: 2 }],
    topics: [{ name: "orders", partitions: [{ partition: 0, replicas: [1, 2], leader: 2 }] }],
  });

let server;
before(async () => {
  const files = ["staging", "prod", "wounded"].map((id) => [`${id}.json`, snapshot(id, id !== "wounded")]);
  server = await start(CONFIG, Object.fromEntries(files));
});
after(() => server?.stop());

test("it opens on all clusters, from where a job is rolled out, approved with a comment, and all are frozen", async (t) => {
  const page = await server.open(t, "");
  await sees(card(page, "Clusters").getByRole("row").nth(1), "degraded");
  await card(page, "Clusters").getByRole("link", { name: "staging" }).click();
  await page.getByRole("link", { name: "Jobs" }).click();
  await press(page, "Run leaders");
  await page.getByLabel("Not only on staging, but on staging, then prod").check();
  await press(page.getByRole("dialog"), "Run now");
  await isIn(page, "succeeded");

  await page.getByRole("combobox", { name: "Cluster" }).selectOption("");
  await sees(card(page, "Awaiting approval"), "prod");
  await screenshot(page, "fleet");
  await card(page, "Awaiting approval").getByRole("link").click();
  await press(page, "Approve");
  await page.getByRole("dialog").getByLabel("Comment").fill("<b>CHG-42</b>");
  await press(page.getByRole("dialog"), "Approve");
  await sees(page.locator(".heading"), "“<b>CHG-42</b>”");

  await page.getByRole("link", { name: "Kastellan" }).click();
  await confirm(page, "Freeze all…", "Freeze all");
  const frozen = card(page, "Clusters").getByText("frozen", { exact: true });
  await frozen.nth(2).waitFor();
  assert.equal(await frozen.count(), 3);
});
