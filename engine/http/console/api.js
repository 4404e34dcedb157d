// Calls the HTTP API, with the token that this tab was given, or else the browser's session.

/** @import { Answer, Body, Query, Route } from "./routes.js" */

const TOKEN_KEY = "kastellan-token";
const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  /** @param {number} status 0 if the server did not answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem(TOKEN_KEY, secret),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** @param {string} path Under /v1. @param {RequestInit} [init] @param {Record<string, string>} [headers] */
async function call(path, init = {}, headers = {}) {
  const secret = token.get();
  // The session's cookie counts only beside this header, which no other site's page can send.
  const proof = secret ? ["authorization", `Bearer ${secret}`] : ["x-kastellan-console", "1"];
  // The path is relative, so that the console also works under a proxy's prefix.
  const response = await fetch(`v1${path}`, {
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...init,
    headers: { ...headers, [proof[0]]: proof[1] },
  }).catch(() => {
    throw new ApiError(0, "The server does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

/**
 * @template {string} const Path @param {Route<Path, "get">} path @param {Query<Path>} [query]
 * @returns {Promise<Answer<Path, "get">>}
 */
export async function get(path, query) {
  const given = Object.entries(query ?? {}).flatMap(([key, value]) =>
    value == null || value === "" ? [] : [[key, String(value)]],
  );
  return (await call(given.length ? `${path}?${new URLSearchParams(given)}` : path)).json();
}

/**
 * @template {string} const Path @param {Route<Path, "post">} path @param {Body<Path>} [body]
 * @param {Record<string, string>} [headers] @returns {Promise<Answer<Path, "post">>}
 */
export async function post(path, body, headers = {}) {
  const init = { method: "POST", body: JSON.stringify(body ?? {}) };
  return (await call(path, init, { ...headers, "content-type": "application/json" })).json();
}

/** A link could not send the token. @template {string} const Path @param {Route<Path, "get">} path @param {string} name */
export async function download(path, name) {
  await save(await call(path), name);
}

/** With no time limit, since a database can be large. @param {string} name */
export async function downloadBackup(name) {
  await save(await call("/backup", { method: "POST", signal: null }), name);
}

/** With no time limit, since the server compiles it before it answers. @param {string} name @param {Blob} [component] */
export function putPolicy(name, component) {
  return call(`/policies/${encodeURIComponent(name)}`, { method: "PUT", body: component, signal: null });
}

/** @param {string} name */
export function deletePolicy(name) {
  return call(`/policies/${encodeURIComponent(name)}`, { method: "DELETE" });
}

/** @param {Response} response @param {string} name */
async function save(response, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

/**
 * For a part of a page that can be missing while the rest is good.
 * @template T @param {Promise<T>} answer @returns {Promise<T | ApiError>}
 */
export function orError(answer) {
  return answer.catch((error) => {
    if (error instanceof ApiError && error.status >= 403) return error;
    throw error;
  });
}

const PROMPT_MS = 1500;
/** @type {Map<string, Promise<unknown>>} */
const awaited = new Map();

/**
 * For a part of a page that asks Kafka, which a dead broker can hold up for many seconds. The page is drawn without it,
 * and later refreshes wait for the same answer.
 * @template {string} const Path @param {Route<Path, "get">} path @returns {Promise<Answer<Path, "get"> | ApiError>}
 */
export async function ifPrompt(path) {
  const answer = awaited.get(path) ?? orError(get(path));
  awaited.set(path, answer);
  const late = new ApiError(504, "the cluster is slow to answer, so this is not known yet.");
  const forget = () => awaited.delete(path);
  answer.then(forget, forget);
  const first = await Promise.race([answer, new Promise((resolve) => setTimeout(resolve, PROMPT_MS, late))]);
  return /** @type {Answer<Path, "get"> | ApiError} */ (first);
}
