// Clusters in trouble: what the first screen says, and where its counts and buttons lead.

const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { TOKENS, card, confirm, isIn, press, screenshot, sees, signIn, start } = require("./harness.cjs");

const PHONE = { viewport: { width: 390, height: 844 } };
const LIMITED = "limited-secret-0123456789";
const range = (length, make) => Array.from({ length }, (_, at) => make(at));

/** Broker 0 is dead. Its partitions are 2 offline ones, 3 under min ISR and 120 at min ISR. */
const DEAD = {
  brokers: range(4, (id) => ({ id, alive: id !== 0 })),
  topic_defaults: { "min.insync.replicas": 2 },
  topics: [
    { name: "single", partitions: range(2, (partition) => ({ partition, replicas: [0] })) },
    { name: "pair", partitions: range(3, (partition) => ({ partition, replicas: [1, 0] })) },
    { name: "spared", partitions: [{ partition: 0, replicas: [1, 2, 3] }] },
    ...range(60, (at) => ({
      name: `orders-${at}`,
      partitions: range(2, (partition) => ({ partition, replicas: [1, 2, 0] })),
    })),
  ],
};

/** Three brokers share `orders`, and broker 4 is empty. */
const shop = (amend = {}, partition = {}) => ({
  brokers: range(4, (at) => ({ id: at + 1, disk_bytes: 1e12, ...amend[at + 1] })),
  topic_defaults: { "min.insync.replicas": 2 },
  topics: [
    {
      name: "orders",
      partitions: range(6, (at) => ({
        partition: at,
        replicas: range(3, (offset) => 1 + ((at + offset) % 3)),
        size_bytes: 1e6,
        ...partition,
      })),
    },
  ],
});
const dirs = (offline) => ({ log_dirs: [{ path: "/a" }, { path: "/b", offline }] });

const SNAPSHOTS = {
  dead: DEAD,
  silent: shop({ 2: { unreachable: true, log_dirs_unknown: true } }),
  disk: shop({ 3: dirs(true) }, { logs: [{ broker: 3, dir: "/b" }] }),
  well: shop({ 1: dirs(false) }),
  tilted: shop({ 4: { alive: false } }, { leader: 1 }),
  locked: shop(),
};

const CONFIG = `
${Object.keys(SNAPSHOTS)
  .map((name) => {
    const more = name === "locked" ? "frozen = true" : 'sample_every = "2s"';
    return `clusters.${name} = { snapshot = "${name}.json", default_jobs = false, ${more} }`;
  })
  .join("\n")}
hooks.restart = { manual = true }
jobs.audit = { policy = "audit", cluster = "dead" }
jobs.own = { policy = "leader-rebalance", cluster = "dead" }

[tokens.limited]
secret = "${LIMITED}"
role = "operator"
jobs = ["own"]
`;

let server;
before(async () => {
  const files = Object.entries(SNAPSHOTS).map(([name, it]) => [
    `${name}.json`,
    JSON.stringify({ cluster_id: name, ...it }),
  ]);
  server = await start(CONFIG, Object.fromEntries(files));
});
after(() => server?.stop());

async function api(path, method = "GET") {
  const headers = { authorization: `Bearer ${TOKENS.admin}` };
  const response = await fetch(`${server.url}/v1/${path}`, { method, headers });
  return { status: response.status, ...(await response.json()) };
}
const follow = (place, name) => place.getByRole("link", { name, exact: true }).click();
const go = (page, place) => page.evaluate((place) => (location.hash = `#/${place}`), place);

test("a phone's first screen has the dead broker, its harm and its remedy, and each count has its list", async (t) => {
  const page = await server.open(t, "cluster?cluster=dead", PHONE);
  const down = card(page, "Broker 0 is down");
  await sees(down, "do not wipe its disks");
  await screenshot(page, "dead-phone");
  const { y, height } = await down.boundingBox();
  assert.ok(y + height <= PHONE.viewport.height, `it ends at ${y + height}`);
  assert.deepEqual(await down.getByRole("button").allTextContents(), ["Restart…", "Move replicas away…"]);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  for (const [name, expected] of [
    ["2 partitions offline", "single-1"],
    ["3 partitions under min ISR", "pair-2"],
    ["120 partitions at min ISR", "1–50 of 120"],
    ["123 partitions under-replicated", "1–50 of 123"],
  ]) {
    await follow(down, name);
    await sees(page, expected);
    assert.equal(await page.locator("tbody tr").count(), Math.min(50, parseInt(name)));
    await screenshot(page, "partitions-phone");
    await page.goBack();
  }
  await press(down, "Move replicas away…");
  await sees(page.getByRole("dialog"), "Drain broker 0");
});

test("the findings that follow from a dead broker are one group, before the audit's advice", async (t) => {
  const page = await server.open(t, "jobs?cluster=dead");
  await confirm(page, "Run audit", "Run now");
  await isIn(page, "succeeded");
  const { groups } = await api("clusters/dead/diagnosis");
  assert.deepEqual(
    groups.filter((group) => group.urgent).map(({ id, codes }) => [id, codes]),
    [["down", ["broker-down", "offline-partitions", "under-min-isr", "under-replicated"]]],
  );
  await go(page, "cluster?cluster=dead");
  await sees(card(page, "Findings"), "And 1 more of this kind");
  await screenshot(page, "dead");
  await follow(card(page, "Broker 0 is down"), "54 findings");
  await sees(page, "Cause: Broker 0 is down");
  await page.getByRole("combobox", { name: "Severity" }).selectOption("critical");
  await page.getByText("Topic orders-0 has").waitFor({ state: "detached" });
  assert.deepEqual(await page.locator(".item code").allTextContents(), [
    "offline-partitions",
    "under-min-isr",
  ]);
  await screenshot(page, "findings");
  await go(page, "findings?cluster=dead&page=5000");
  await sees(page, "Topic single has 2 partitions offline");
});

test("a broker's counts are of its own partitions", async (t) => {
  const page = await server.open(t, "brokers/0?cluster=dead");
  await sees(page, "Broker 0 is down");
  await screenshot(page, "dead-broker");
  await press(page, "Forget…");
  await sees(page.getByRole("dialog"), "It still holds 125 replicas");
  await go(page, "brokers/2?cluster=dead");
  await follow(page.locator(".stats"), "120");
  await sees(page, "On broker 2");
  await sees(page, "1–50 of 120");
  assert.equal((await api("clusters/dead/partitions?broker=9")).status, 404);
  assert.match((await api("clusters/dead/partitions?missing=x")).detail, /missing must be broker ids/);
});

test("a token for one job sees the dead broker, and is told what is hidden and what is refused", async (t) => {
  const page = await server.open(t, "cluster?cluster=dead", { role: null });
  await signIn(page, LIMITED);
  await sees(card(page, "Broker 0 is down"), "2 partitions offline");
  await sees(page, "You see only the findings of these jobs: own");
  await press(page, "Freeze");
  await sees(page.getByRole("dialog"), "may only use these jobs: own");
  await go(page, "findings?cluster=dead");
  await sees(page, "Your jobs have no open findings");
});

test("a silent broker and a failed disk show as healthy nowhere", async (t) => {
  const page = await server.open(t, "fleet");
  await sees(page.getByRole("row", { name: /^silent/ }), "1 broker not answering");
  await sees(page.getByRole("row", { name: /^disk/ }), "1 failed disk");
  await screenshot(page, "fleet-in-trouble");
  await follow(page, "silent");
  await isIn(page, "degraded");
  await sees(card(page, "Broker 2 does not answer"), "led 2 partitions");
  await page.getByRole("link", { name: /^Broker 2 not answering/ }).click();
  await isIn(page, "not answering");

  await go(page, "cluster?cluster=disk");
  const disk = card(page, "Broker 3 has a failed disk");
  await sees(disk, "6 partitions at min ISR");
  await screenshot(page, "failed-disk");
  await press(disk, "Replace lost replicas…");
  await press(page.getByRole("dialog"), "Dry run");
  await isIn(page, "succeeded");
  const [{ id }] = (await api("runs?cluster=disk")).items;
  assert.equal((await api(`runs/${id}`)).actions.filter((action) => action.kind === "reassign").length, 6);
});

test("no old count shows once the cluster has stopped answering", async (t) => {
  const page = await server.open(t, "cluster?cluster=well");
  await sees(page, "Every broker is up");
  // A simulated cluster always answers, so the list of clusters is amended.
  await page.route(/\/v1\/clusters$/, async (route) => {
    const json = await (await route.fetch()).json();
    json.items.forEach((cluster) => Object.assign(cluster, { health: "unreachable", error: "no answer" }));
    await route.fulfill({ json });
  });
  await sees(card(page, "Brokers"), "unknown until the cluster answers");
  assert.equal(await page.locator(".stats, .banner.good").count(), 0);
  await go(page, "brokers/1?cluster=well");
  await sees(page, "These figures were sampled");
  assert.equal(await page.locator(".stats").count(), 0);
  await go(page, "fleet");
  await sees(card(page, "Clusters"), "no answer");
  assert.equal(await page.locator("a[href*=partitions]").count(), 0);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a cordon and a demotion end separately, and a demotion offers to move the leaders", async (t) => {
  const page = await server.open(t, "brokers/1?cluster=well");
  const marks = async () => (await api("clusters/well")).marks;
  await confirm(page, "Cordon…", "Cordon");
  await press(page, "Demote…");
  await sees(page.getByRole("dialog"), "This moves no leader: it goes on leading 2 partitions");
  await screenshot(page, "demote");
  await press(page, "Demote and move its leaders…");
  await sees(page.getByRole("dialog"), "Move the leaders off broker 1");
  await page.keyboard.press("Escape");
  await sees(page, "It is demoted, but still leads 2 partitions");
  await screenshot(page, "demoted");
  await confirm(page, "End cordon…", "End cordon");
  await page.getByRole("button", { name: "Cordon…", exact: true }).waitFor();
  assert.deepEqual(await marks(), { 1: ["demoted"] });
  await confirm(page, "End demotion…", "End demotion");
  await page.getByRole("button", { name: "Demote…" }).waitFor();
  assert.deepEqual(await marks(), {});
  assert.equal((await api("clusters/well/brokers/9/uncordon", "POST")).status, 404);
});

test("a broker's page starts runs with the broker's settings", async (t) => {
  const page = await server.open(t, "brokers/1?cluster=well");
  const cases = [
    [page, "Drain…", { remove_brokers: [1] }],
    [page.getByRole("row", { name: /^\/a/ }), "Empty…", { remove_disks: ["1:/a"] }],
    [page, "Even out disks…", { disks: true }],
    [page, "Restart…", { brokers: [1] }],
  ];
  await page.route(/\/runs$/, (route) => route.fulfill({ status: 409, json: { detail: "only a test" } }));
  for (const [place, name, expected] of cases) {
    await press(place, name);
    if (name === "Restart…") await page.getByRole("textbox", { name: /^hook/i }).fill("restart");
    const sent = page.waitForRequest((request) => request.method() === "POST");
    await press(page.getByRole("dialog"), "Dry run");
    const { settings } = (await sent).postDataJSON();
    assert.deepEqual({ ...settings, ...expected }, settings);
    await sees(page.getByRole("dialog"), "Only a test");
    await page.keyboard.press("Escape");
  }
});

test("a broker that is gone is forgotten, and leaders are offered back", async (t) => {
  const page = await server.open(t, "cluster?cluster=tilted");
  await sees(card(page, "Findings"), "4 partitions can go back to the preferred leader");
  await confirm(page, "Forget…", "Forget");
  await isIn(page, "healthy");
  await press(page, "Elect preferred leaders…");
  await press(page.getByRole("dialog"), "Dry run");
  await isIn(page, "succeeded");
  const [{ id }] = (await api("runs?cluster=tilted")).items;
  assert.equal((await api(`runs/${id}`)).action_count, 4);
});

test("a cluster that the config freezes is not unfrozen, and the key is named", async (t) => {
  const page = await server.open(t, "cluster?cluster=locked");
  await press(page, "Unfreeze");
  await sees(page.getByRole("dialog"), "clusters.locked.frozen = true");
  assert.ok(await page.getByRole("dialog").getByRole("button", { name: "Unfreeze" }).isDisabled());
  const { status, detail } = await api("clusters/locked/unfreeze", "POST");
  assert.deepEqual([status, detail.includes("clusters.locked.frozen")], [409, true]);
});
