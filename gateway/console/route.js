// Where the operator is: `#/PAGE?vhost=…`. Names go in the query, where any text is safe.

/** @import { Query } from "./api.js" */

export function here() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page: page || "overview", params: new URLSearchParams(query) };
}

/** @param {string} name */
export function param(name) {
  return here().params.get(name) ?? "";
}

export function offsetParam() {
  const offset = Number(param("offset"));
  return Number.isSafeInteger(offset) && offset > 0 ? offset : 0;
}

/**
 * A link within the present virtual host, unless `query` names another.
 * @param {string} page
 * @param {Query} [query]
 */
export function linkTo(page, query) {
  const given = Object.entries({ vhost: param("vhost"), ...query }).filter(([, value]) => value);
  return `#/${page}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Notes a search or an order in the address, without leaving the page.
 * @param {Query} changes
 */
export function setParams(changes) {
  const { page, params } = here();
  history.replaceState(null, "", linkTo(page, { ...Object.fromEntries(params), ...changes }));
}
