// Single sign-on, in the browser and in the API, against a real provider.

const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const crypto = require("node:crypto");
const https = require("node:https");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { promisify } = require("node:util");
const { request } = require("playwright-core");
const { TOKENS, confirm, freePort, isIn, press, screenshot, sees, signIn, start } = require("./harness.cjs");
const { CLIENT_SECRET, alter, newKey, startProvider } = require("./provider.cjs");

const AUDIENCE = "urn:kastellan:api";
const CONSOLE_HEADER = { "x-kastellan-console": "1" };

const account = (name, ...roles) => ({
  email: `${name}@example.org`,
  email_verified: true,
  realm_access: { roles },
});
const ACCOUNTS = {
  oncall: account("oncall", "sre"),
  lead: account("lead"),
  developer: account("developer", "staff", "dev"),
  releaser: account("releaser", "dev", "release"),
  visitor: account("visitor", "sales"),
  unverified: { ...account("lead", "sre"), email_verified: false },
};

const RULES = {
  sre: '{ groups = "sre", users = "lead@example.org", role = "operator", grants = ["elect"] }',
  staff: '{ groups = "staff", role = "viewer", grants = ["throttle"] }',
  dev: '{ groups = "dev", role = "admin", clusters = "staging", grants = ["elect"] }',
  release: '{ groups = "release", role = "operator", clusters = "prod", jobs = "report" }',
};

function config(url, keys, rules = RULES) {
  return `
api.public_url = "${url}"
${url.startsWith("https") ? 'api.tls = { certificate = "leaf.pem", key = "leaf.key" }' : ""}
clusters.prod = { snapshot = "prod.json", default_jobs = false }
clusters.staging = { snapshot = "staging.json", default_jobs = false }
jobs.leaders = { policy = "leader-rebalance", cluster = "prod", approval = "second-person" }
jobs.report = { policy = "audit", cluster = "prod" }
jobs.everywhere = { policy = "audit", clusters = ["staging", "prod"] }

[sso]
issuer = "${provider.issuer}"
groups_claim = "realm_access.roles"
${keys}
${Object.entries(rules)
  .map(([name, rule]) => `rules.${name} = ${rule}`)
  .join("\n")}
`;
}

const snapshot = (id) =>
  JSON.stringify({
    cluster_id: id,
    brokers: [{ id: 1 }, { id: 2 }],
    topics: [{ name: "orders", partitions: [{ partition: 0, replicas: [1, 2], leader: 2 }] }],
  });

const KEYS = `ca = "ca.pem"\nclient_id = "kastellan"\nclient_secret = "${CLIENT_SECRET}"\naudience = "${AUDIENCE}"`;
let provider, server, alone, http, files, plainPort;

before(async () => {
  const port = await freePort();
  plainPort = await freePort();
  const url = `https://127.0.0.1:${port}`;
  provider = await startProvider(ACCOUNTS, [
    { client_id: "kastellan", client_secret: CLIENT_SECRET, redirect_uris: [`${url}/sso/callback`] },
    {
      client_id: "public",
      token_endpoint_auth_method: "none",
      redirect_uris: [`http://127.0.0.1:${plainPort}/sso/callback`],
    },
  ]);
  files = { ...provider.files, "prod.json": snapshot("prod"), "staging.json": snapshot("staging") };
  server = await start(config(url, KEYS), files, { port, provider: provider.issuer });
  http = await request.newContext({ ignoreHTTPSErrors: true });
});
after(() => Promise.all([server?.stop(), alone?.stop(), provider?.down(), http?.dispose()]));

const open = (t, place = "", on = server) => on.open(t, place, { role: null, ignoreHTTPSErrors: true });
const tokenOf = (login) => provider.accessToken(login, AUDIENCE);

async function logIn(page, login, how = "Sign in with single sign-on") {
  await press(page, how);
  await page.getByLabel("Login").fill(login);
  await press(page, "Go");
  return page;
}

async function signedIn(t, login, place) {
  const page = await logIn(await open(t, place), login);
  await sees(page, `sso:${ACCOUNTS[login].email}`);
  return page;
}

/** With `data` it posts. */
async function call(token, route, data, headers = {}, on = server) {
  const all = { ...(token && { authorization: `Bearer ${token}` }), ...headers };
  const answer = await http.fetch(`${on.url}${route}`, { method: data ? "POST" : "GET", data, headers: all });
  return { ...(await answer.json()), code: answer.status() };
}

async function refused(answer, code, detail) {
  const { code: given, detail: said } = await answer;
  assert.equal(given, code, said);
  assert.match(said, detail);
}

const sessionOf = async (page) =>
  (await page.context().cookies()).find(({ name }) => /kastellan-session/.test(name));
const withSession = ({ name, value }, headers = CONSOLE_HEADER) =>
  call(null, "/v1/me", null, { cookie: `${name}=${value}`, ...headers });

test("a sign-in returns to the page that was asked for, and an approval needs and names a second person", async (t) => {
  const { id } = await call(await tokenOf("oncall"), "/v1/jobs/leaders/runs", {});
  const page = await open(t, `runs/${id}?cluster=prod`);
  await page.getByLabel("Token").waitFor();
  await screenshot(page, "sso-sign-in");
  await logIn(page, "oncall");
  await press(page, "Approve");
  await sees(page.getByRole("dialog"), "You asked for this run, so someone else must approve");
  assert.equal(page.url(), `${server.url}/#/runs/${id}?cluster=prod`);
  const renamed = alter(await tokenOf("oncall"), provider.sign, { email: "alias@example.org" });
  await refused(call(renamed, `/v1/runs/${id}/approve`, {}), 403, /someone else must approve/);

  await press(page, "Close");
  await press(page, "Sign out");
  await logIn(page, "lead", "Use another account");
  await confirm(page, "Approve");
  await isIn(page, "succeeded");
  await sees(page, "asked for by sso:oncall@example.org");
  await sees(page, "approved by sso:lead@example.org");
  await screenshot(page, "sso-approved");
});

test("the cookie is out of scripts' reach, counts only with the console's header, and is dead after signing out", async (t) => {
  const page = await signedIn(t, "oncall");
  const cookie = await sessionOf(page);
  assert.match(cookie.name, /^__Host-/);
  assert.deepEqual([cookie.httpOnly, cookie.secure, cookie.sameSite], [true, true, "Strict"]);
  assert.equal(Math.round((cookie.expires - Date.now() / 1000) / 3600), 8);
  assert.equal((await withSession(cookie)).name, "sso:oncall@example.org");
  await refused(withSession(cookie, {}), 401, /needs a token/);
  await press(page, "Sign out");
  await sees(page, "Sign in with single sign-on");
  assert.equal(await sessionOf(page), undefined);
  await refused(withSession(cookie), 401, /session has ended/);
  for (const secret of [cookie.value, CLIENT_SECRET, "eyJ"])
    assert.ok(!server.log().includes(secret), secret);
});

test("another site's page, even on the same host, can neither use nor end the session", async (t) => {
  const page = await signedIn(t, "oncall");
  const site = https.createServer(provider.tls, (_, response) => response.end("another site"));
  await new Promise((resolve) => site.listen(0, "127.0.0.1", resolve));
  t.after(() => site.close().closeAllConnections());
  for (const host of ["localhost", "127.0.0.1"]) {
    const other = await page.context().newPage();
    const home = `https://${host}:${site.address().port}`;
    await other.goto(home);
    const freeze = `${server.url}/v1/clusters/prod/freeze`;
    const init = { method: "POST", credentials: "include", headers: CONSOLE_HEADER };
    await assert.rejects(
      other.evaluate(([url, init]) => fetch(url, init), [freeze, init]),
      /Failed to fetch/,
    );
    for (const [method, action, status] of [
      ["post", freeze, 403],
      ["post", `${server.url}/v1/sign-out`, 403],
      ["get", `${server.url}/v1/me?`, 401],
    ]) {
      await other.goto(home);
      await other.setContent(`<form method="${method}" action="${action}"><button>Win</button></form>`);
      const [answer] = await Promise.all([other.waitForResponse(action), press(other, "Win")]);
      assert.equal(answer.status(), status, `${host} ${action}`);
      await other.waitForLoadState();
    }
  }
  assert.equal((await call(TOKENS.admin, "/v1/clusters/prod")).frozen, null);
  assert.equal((await withSession(await sessionOf(page))).code, 200);
});

test("a sign-in ends only in the browser that began it, and only on the console", async (t) => {
  const first = await open(t);
  await press(first, "Sign in with single sign-on");
  await first.getByLabel("Login").waitFor();
  // The provider's answer is kept back from its own browser, and opened in another.
  let next = `${first.url()}?login=oncall`;
  while (!next.startsWith(server.url)) {
    next = new URL((await first.request.get(next, { maxRedirects: 0 })).headers().location, next).href;
  }
  const second = await open(t);
  await press(second, "Sign in with single sign-on");
  await second.getByLabel("Login").waitFor();
  await second.goto(next);
  await sees(second, "was not started in this browser");
  assert.equal(await sessionOf(second), undefined);
  await first.goto(next);
  await sees(first, "sso:oncall@example.org");

  for (const page of ["//localhost:1/x", "https://localhost:1", "\r\nx: y", "é".repeat(1600)]) {
    await first.goto(`${server.url}/sso/start?${new URLSearchParams({ page })}`);
    await sees(first, "sso:oncall@example.org");
    assert.equal(first.url().split("#")[0], `${server.url}/`);
  }
});

test("someone with no role, an unverified address or a change of mind gets a page that says so, and no session", async (t) => {
  const page = await logIn(await open(t), "visitor");
  await sees(page, "your account has no role");
  await screenshot(page, "sso-no-role");
  await logIn(page, "unverified", "Use another account");
  await sees(page, "Is your e-mail address verified?");
  await press(page, "Use another account");
  await press(page, "Cancel");
  await sees(page, "has refused the sign-in");
  assert.equal(await sessionOf(page), undefined);
  await refused(call(await tokenOf("visitor"), "/v1/clusters"), 403, /visitor@example.org has no role/);
  await refused(call(await tokenOf("unverified"), "/v1/clusters"), 401, /email_verified is not true/);
});

test("an ID token for another client or another sign-in gives no session", async (t) => {
  const page = await open(t);
  for (const [claims, cause] of [
    [{ aud: "public" }, "Invalid audiences"],
    [{ aud: ["kastellan", "public"], azp: "public" }, "claim azp"],
    [{ nonce: "other" }, "nonce mismatch"],
    [{ sub: "lead" }, "userinfo is about someone else"],
  ]) {
    provider.spoil = claims;
    await logIn(page, "oncall", "Use another account");
    await sees(page, "answer was not accepted");
    assert.equal(await sessionOf(page), undefined);
    assert.ok(server.log().includes(cause), cause);
  }
});

test("the API and the command line take only the provider's valid tokens for this audience", async () => {
  const [good, now] = [await tokenOf("oncall"), Math.floor(Date.now() / 1000)];
  const env = { ...process.env, KASTELLAN_TOKEN: good, SSL_CERT_FILE: path.join(server.folder, "ca.pem") };
  const command = ["jobs", "run", "report", "--server", server.url, "--json"];
  const { stdout } = await promisify(execFile)(process.env.KASTELLAN_BIN, command, { env });
  assert.equal(JSON.parse(stdout).requested_by, "sso:oncall@example.org");

  const withClaims = (claims) => alter(good, provider.sign, claims);
  assert.equal((await call(withClaims({ aud: ["account", AUDIENCE], nbf: now }), "/v1/me")).code, 200);
  const hmac = (key) => (text) => crypto.createHmac("sha256", key).update(text).digest();
  for (const [token, cause] of [
    [await provider.accessToken("oncall", "urn:other"), /Invalid audiences/],
    [withClaims({ aud: "kastellan" }), /Invalid audiences/],
    [withClaims({ aud: undefined }), /Invalid audiences/],
    [withClaims({ iss: `${provider.issuer}/other` }), /Invalid issuer/],
    [withClaims({ exp: now - 1 }), /expired/],
    [withClaims({ exp: undefined }), /not a JWT with/],
    [withClaims({ nbf: now + 600 }), /not valid yet/],
    [alter(good, provider.sign, {}, { typ: "logout+jwt" }), /unsupported JWT type/],
    [alter(good, () => Buffer.alloc(0), {}, { alg: "none" }), /No signature/],
    [alter(good, hmac(CLIENT_SECRET), {}, { alg: "HS256" }), /Disallowed signature algorithm/],
    [
      alter(good, (text) => crypto.sign("sha256", text, newKey().privateKey), {}),
      /Signature verification failed/,
    ],
  ]) {
    await refused(call(token, "/v1/me"), 401, cause);
  }
});

test("a person cannot pass for a token, nor share an idempotency key with a namesake", async () => {
  const named = async (login) =>
    alter(await tokenOf(login), provider.sign, { ...ACCOUNTS.oncall, email: "root" });
  const trigger = (token) =>
    call(token, "/v1/jobs/report/runs", { dry_run: true }, { "idempotency-key": "same" });
  const runs = [];
  for (const token of [TOKENS.admin, await named("oncall"), await named("lead"), await tokenOf("oncall")]) {
    runs.push(await trigger(token));
  }
  assert.deepEqual(
    runs.map((run) => run.requested_by),
    ["root", "sso:root", "sso:root", "sso:root"],
  );
  assert.deepEqual(
    runs.map(({ id }) => runs.findIndex((run) => run.id === id)),
    [0, 1, 2, 1],
  );
});

test("one rule's role, jobs and grants never reach another rule's clusters", async (t) => {
  const [developer, releaser] = [await tokenOf("developer"), await tokenOf("releaser")];
  const { id } = await call(TOKENS.admin, "/v1/runs", { policy: "audit", cluster: "prod" });
  const adHoc = (cluster, more) => ({ policy: "leader-rebalance", cluster, ...more });
  for (const [route, data, ...expected] of [
    ["/v1/clusters/prod/brokers", null, 200, 200],
    [`/v1/runs/${id}`, null, 200, 403],
    ["/v1/jobs/leaders", null, 200, 403],
    ["/v1/check", null, 200, 403],
    [`/v1/runs/${id}/step`, null, 403, 403],
    [`/v1/runs/${id}/cancel`, {}, 403, 403],
    [`/v1/runs/${id}/rollback`, {}, 403, 403],
    ["/v1/backup", {}, 403, 403],
    ["/v1/clusters/prod/freeze", {}, 403, 403],
    ["/v1/clusters/prod/unfreeze", {}, 403, 403],
    ["/v1/clusters/staging/unfreeze", {}, 200, 200],
    ["/v1/clusters/staging/throttles/clear", {}, 403, 403],
    ["/v1/runs", adHoc("prod", { dry_run: true }), 403, 403],
    ["/v1/runs", adHoc("staging"), 202, 202],
    ["/v1/jobs/leaders/runs", {}, 403, 403],
    ["/v1/jobs/everywhere/runs", {}, 403, 403],
    ["/v1/jobs/everywhere/runs", { cluster: "staging", dry_run: true }, 202, 202],
    ["/v1/jobs/report/runs", { preempt: true }, 403, 403],
    ["/v1/jobs/report/runs", { dry_run: true }, 403, 202],
  ]) {
    const answers = [await call(developer, route, data), await call(releaser, route, data)];
    assert.deepEqual(
      answers.map(({ code }) => code),
      expected,
      `${route} ${JSON.stringify([data, answers])}`,
    );
  }
  const listed = (await call(releaser, "/v1/runs")).items.map(({ cluster, job }) => `${cluster} ${job}`);
  assert.deepEqual([...new Set(listed)].sort(), ["prod report", "staging everywhere", "staging null"]);

  const page = await signedIn(t, "developer", "cluster?cluster=prod");
  await sees(page, "developer@example.org · viewer");
  await page.getByRole("heading", { level: 1, name: "prod" }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Freeze" }).count(), 0);
  await page.getByRole("combobox", { name: "Cluster" }).selectOption("staging");
  await sees(page, "developer@example.org · admin");
  await page.getByRole("button", { name: "Freeze" }).waitFor();
});

test("a reload keeps sessions, but a changed or removed rule holds at once", async (t) => {
  t.after(() => server.reload(config(server.url, KEYS)));
  const page = await signedIn(t, "oncall", "jobs");
  await server.reload(config(server.url, KEYS, { sre: '{ groups = "sre", role = "viewer" }' }));
  await page.reload();
  await sees(page, "oncall@example.org · viewer");
  await server.reload(config(server.url, KEYS, { staff: RULES.staff }));
  await page.reload();
  await sees(page, "your account has no role");
});

test("a session that expires asks for a new sign-in, which returns to the same page", async (t) => {
  t.after(() => server.reload(config(server.url, KEYS)));
  const page = await signedIn(t, "oncall", "jobs?cluster=staging");
  await server.reload(config(server.url, `${KEYS}\nsession = "1s"`));
  await sees(page, "Your session has ended");
  await screenshot(page, "sso-expired");
  await server.reload(config(server.url, KEYS));
  await refused(withSession(await sessionOf(page)), 401, /session has ended/);
  await press(page, "Sign in with single sign-on");
  await page.getByRole("button", { name: "Run everywhere" }).waitFor();
  assert.equal(page.url(), `${server.url}/#/jobs?cluster=staging`);
});

test("a rotated key is learnt at once, the old one stops working, and unknown keys cause few fetches", async (t) => {
  const old = await tokenOf("oncall");
  assert.equal((await call(old, "/v1/me")).code, 200);
  provider.rotate(newKey("ES256"));
  await signedIn(t, "oncall");

  const [fetches, began] = [provider.keyFetches, Date.now()];
  const unknown = Array.from({ length: 50 }, (_, at) =>
    alter(old, () => Buffer.from("x"), {}, { kid: `${at}` }),
  );
  await Promise.all([old, ...unknown].map((token) => refused(call(token, "/v1/me"), 401, /No matching key/)));
  assert.ok(provider.keyFetches - fetches <= 1 + (Date.now() - began) / 2000);

  for (const key of [newKey("ES256", provider.key().kid), newKey("EdDSA"), newKey("PS256")]) {
    provider.rotate(key);
    assert.equal((await call(await tokenOf("oncall"), "/v1/me")).code, 200, key.alg);
  }
});

test("while the provider is down, sessions, known keys and static tokens work, and the page says why no sign-in does", async (t) => {
  const [early, jwt] = [await signedIn(t, "oncall"), await tokenOf("oncall")];
  await provider.down();
  t.after(() => provider.up());
  await server.reload(config(server.url, KEYS));
  await refused(
    call(alter(jwt, provider.sign, {}, { kid: "new" }), "/v1/me"),
    503,
    /provider is unavailable/,
  );
  assert.equal((await call(jwt, "/v1/me")).code, 200);
  assert.equal((await withSession(await sessionOf(early))).code, 200);

  const page = await open(t);
  await press(page, "Sign in with single sign-on");
  await sees(page, "The sign-on provider is unavailable");
  await screenshot(page, "sso-down");
  await signIn(page, TOKENS.viewer);
  await sees(page, "guest · viewer");
});

test("a server with no tokens starts while the provider is down, lets nobody in, and trusts only the named authority", async (t) => {
  const jwt = await tokenOf("oncall");
  const configWith = (keys) => config(`http://127.0.0.1:${plainPort}`, `client_id = "public"\n${keys}`);
  await provider.down();
  alone = await start(configWith(""), files, { port: plainPort, tokens: "", provider: provider.issuer });
  const page = await open(t, "", alone);
  await refused(call(null, "/v1/clusters", null, {}, alone), 401, /needs a token/);
  await refused(call(null, "/v1/clusters", null, { host: "ops.example" }, alone), 401, /needs a token/);
  await refused(call(jwt, "/v1/clusters", null, {}, alone), 401, /no sso.audience/);

  await provider.up();
  await press(page, "Sign in with single sign-on");
  await sees(page, "The sign-on provider is unavailable");
  assert.match(alone.log(), /UnknownIssuer/);
  assert.equal(await page.getByLabel("Token").count(), 0);
  await alone.reload(configWith('ca = "ca.pem"'));
  await logIn(page, "oncall");
  await sees(page, "sso:oncall@example.org · operator");
});
