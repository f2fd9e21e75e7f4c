// Requests to the broker. Addresses are relative, so the console also works under a proxy's prefix.

const LOGIN = "crossdock.login";
const READ_TIMEOUT_MS = 20_000;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{ path: string, query?: Query }} Address */

export class Failure extends Error {
  /**
   * @param {number} status Or 0, if there was no answer.
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @param {unknown} error */
export function reasonOf(error) {
  const reason = error instanceof Error ? error.message : String(error);
  return reason.charAt(0).toUpperCase() + reason.slice(1);
}

/** The value of the Authorization header, which lasts as long as the tab. */
export const login = {
  get: () => sessionStorage.getItem(LOGIN),
  /** @param {string} authorization */
  set: (authorization) => sessionStorage.setItem(LOGIN, authorization),
  forget: () => sessionStorage.removeItem(LOGIN),
};

/**
 * @param {string[]} segments
 * @returns {Address}
 */
export function at(...segments) {
  return { path: ["v1", ...segments].map(encodeURIComponent).join("/") };
}

/**
 * Browsers collapse the segments `.` and `..` however they are encoded, so those names go in the query.
 * @param {string} vhost
 * @param {"queues" | "subscriptions"} collection
 * @param {string} queue
 * @param {string[]} rest
 * @returns {Address}
 */
export function atQueue(vhost, collection, queue, ...rest) {
  if (queue !== "." && queue !== "..") return at("vhosts", vhost, collection, queue, ...rest);
  return { ...at("vhosts", vhost, collection, "-", ...rest), query: { queue } };
}

/**
 * @param {Address} address
 * @param {AbortSignal} [signal]
 * @param {Query} [query]
 */
export function get(address, signal, query) {
  const signals = [AbortSignal.timeout(READ_TIMEOUT_MS), ...(signal ? [signal] : [])];
  return request("GET", address, { query, signal: AbortSignal.any(signals) });
}

/**
 * @param {Address} address
 * @param {object} [json]
 */
export function post(address, json) {
  return request("POST", address, json && { body: JSON.stringify(json), type: "application/json" });
}

/**
 * @param {string} method
 * @param {Address} address
 * @param {{ query?: Query, body?: string, type?: string, signal?: AbortSignal }} [options]
 * @returns {Promise<any>}
 */
export async function request(method, address, { query, body, type, signal } = {}) {
  const given = Object.entries({ ...address.query, ...query }).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  // With X-Requested-With, a refusal does not bring up the browser's own login box.
  const headers = new Headers({ authorization: login.get() ?? "", "x-requested-with": "console" });
  if (type) headers.set("content-type", type);

  let response, text;
  try {
    const url = given.length > 0 ? `${address.path}?${search}` : address.path;
    response = await fetch(url, { method, headers, body, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    const doubt = method === "GET" ? "" : " The change may have been made all the same: look before you try again.";
    throw new Failure(0, `The broker did not answer.${doubt}`);
  }
  const isJson = response.headers.get("content-type")?.includes("json");
  const answer = isJson && text ? JSON.parse(text, keepLongIntegers) : null;
  if (response.ok) return answer;
  throw new Failure(response.status, answer?.reason ?? `The broker answered with status ${response.status}.`);
}

/**
 * A header may hold an id of 64 bits, which a number would round.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepLongIntegers(_key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}
