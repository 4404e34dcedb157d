// A server, and a browser to look at it with.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

/** Long enough for a busy machine; a test that passes never waits it out. */
const PATIENCE_MS = 120_000;
const SOURCE = path.join(__dirname, "../../engine/http/console");
const TOKENS = { admin: "admin-secret-0123456789", viewer: "viewer-secret-0123456789" };

const TOKEN_CONFIG = `
[tokens.root]
secret = { env = "ADMIN_TOKEN" }
role = "admin"
grants = ["elect", "reassign", "throttle", "quotas", "retention"]

[tokens.guest]
secret = { env = "VIEWER_TOKEN" }
role = "viewer"
`;

/** For a config that must name the server's address. */
async function freePort() {
  const socket = net.createServer();
  await new Promise((resolve) => socket.listen(0, "127.0.0.1", resolve));
  const { port } = socket.address();
  await new Promise((resolve) => socket.close(resolve));
  return port;
}

/** Serves a config, beside these files. Its pages may lead to the `provider`, and to no other site. */
async function start(config, files, { port = 0, tokens = TOKEN_CONFIG, provider } = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "kastellan-console-"));
  for (const [name, contents] of Object.entries({ ...files, "kastellan.toml": config + tokens })) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), contents);
  }
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const server = spawn(
    process.env.KASTELLAN_BIN,
    ["serve", "--config", "kastellan.toml", "--data-dir", "data", "--listen", `127.0.0.1:${port}`],
    { cwd: folder, env: { ...process.env, ADMIN_TOKEN: TOKENS.admin, VIEWER_TOKEN: TOKENS.viewer } },
  );
  let log = "";
  server.on("error", (error) => (log += error.message));
  const exited = new Promise((resolve) => server.on("close", resolve));
  const stop = async () => {
    server.kill("SIGKILL");
    await Promise.all([exited, browser.close()]);
    fs.rmSync(folder, { recursive: true });
  };
  const url = await new Promise((resolve) => {
    const read = (chunk) => {
      const [found] = /(?<=listening on )https?:\/\/127\.0\.0\.1:[1-9]\d*(?=\D)/.exec((log += chunk)) ?? [];
      if (found) resolve(found);
    };
    [server.stdout, server.stderr].forEach((stream) => stream.on("data", read));
    exited.then(() => resolve(null));
    setTimeout(resolve, PATIENCE_MS * 3, null).unref();
  });
  if (!url) {
    await stop();
    throw new Error(`the server did not start:\n${log}`);
  }

  /** A tab, which fails its test on a script error, a breach of the security policy or a request to another site. */
  async function open(test, place, { role = "admin", ...options } = {}) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ...options });
    if (process.env.KASTELLAN_CONSOLE_FROM_SOURCE) {
      await context.route(`${url}/console/**`, (route) =>
        route.fulfill({ path: path.join(SOURCE, route.request().url().split("/console/")[1]) }),
      );
    }
    const page = await context.newPage();
    const faults = [];
    page.setDefaultTimeout(PATIENCE_MS);
    // Closing the tab ends whatever the test is waiting for.
    const fail = (fault) => faults.push(fault) && page.close();
    page.on("pageerror", (error) => fail(error.message));
    page.on(
      "console",
      (line) =>
        line.type() === "error" && !line.text().startsWith("Failed to load resource") && fail(line.text()),
    );
    page.on(
      "request",
      (request) =>
        [url, provider ?? url].some((own) => request.url().includes(own)) || fail(`fetched ${request.url()}`),
    );
    test.after(async () => {
      await context.close();
      faults.forEach((fault) => test.diagnostic(fault));
      assert.deepEqual(faults, []);
    });
    await page.goto(`${url}/#/${place}`);
    if (role) await signIn(page, TOKENS[role]);
    return page;
  }

  async function reload(changed) {
    const from = log.length;
    fs.writeFileSync(path.join(folder, "kastellan.toml"), changed + tokens);
    server.kill("SIGHUP");
    const deadline = Date.now() + PATIENCE_MS;
    while (!log.includes("reloaded", from) && Date.now() < deadline) await sleep(20);
    assert.match(log.slice(from), /reloaded the config/);
  }
  return { folder, log: () => log, open, reload, stop, url };
}

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

async function screenshot(page, name) {
  const folder = process.env.KASTELLAN_SCREENSHOTS;
  if (folder) await page.screenshot({ path: path.join(folder, `${name}.png`), fullPage: true });
}

const sees = (place, text) => place.getByText(text).first().waitFor();
const press = (place, name) => place.getByRole("button", { name, exact: true }).click();
const card = (page, name) => page.getByRole("region", { name, exact: true });
const isIn = (page, state) => page.locator(".heading").getByText(state, { exact: true }).waitFor();

async function confirm(page, opens, confirms = opens) {
  await press(page, opens);
  await press(page.getByRole("dialog"), confirms);
}

module.exports = { TOKENS, card, confirm, freePort, isIn, press, screenshot, sees, signIn, start };
