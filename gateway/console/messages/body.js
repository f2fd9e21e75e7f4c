// A message's body as text, JSON or hexadecimal.

import { h } from "../dom.js";

/** @import { Child } from "../dom.js" */
/** @import { Message } from "../types.js" */

/** @typedef {"Text" | "JSON" | "Hex"} Form */
/** @typedef {Map<Form, () => Child>} Forms */

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Beyond these, colours would cost more elements, and indents more spaces, than a page redraws quickly. */
const [MAX_COLOURED_TOKENS, MAX_INDENT] = [4000, 32];
const BYTES_IN_A_LINE = 16;

/**
 * The forms that suit a body, the best first. Each is worked out once, when it is first wanted.
 * @param {Message} message
 * @returns {Forms}
 */
export function formsOf({ body, encoding }) {
  /** @type {Forms} */
  const forms = new Map();
  if (encoding === "text") {
    if (isJson(body)) forms.set("JSON", once(indent, body));
    forms.set("Text", () => body);
    forms.set("Hex", once(hexDump, new TextEncoder().encode(body)));
  } else {
    const bytes = bytesOf(body);
    forms.set("Hex", once(hexDump, bytes));
    forms.set("Text", once(decode, bytes));
  }
  return forms;
}

/**
 * One line that stands for a body in a list.
 * @param {Message} message
 */
export function preview({ body, encoding, size }) {
  if (size === 0) return h("span.faint", null, "(empty)");
  if (encoding === "base64") return h("span.faint", null, hex(bytesOf(body).subarray(0, 32)));
  return h("bdi", null, body.replace(/\s+/g, " ").trim() || "(blank)");
}

/**
 * @template T
 * @param {(input: T) => Child} work
 * @param {T} input
 */
function once(work, input) {
  /** @type {Child} */
  let result;
  return () => (result ??= work(input));
}

/** @param {string} base64 */
function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

/** @param {Uint8Array} bytes */
function decode(bytes) {
  return new TextDecoder().decode(bytes);
}

/** @param {string} text */
function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/**
 * Works on the tokens, because parsing would round long numbers, drop repeated keys and reorder numeric ones.
 * @param {string} json
 */
function indent(json) {
  const tokens = json.match(JSON_TOKEN) ?? [];
  let depth = 0;
  /** @param {number} change */
  const newLine = (change) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  };
  const parts = tokens.map((token, index) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token === ":") return ": ";
    if (tokens.length > MAX_COLOURED_TOKENS) return token;
    const kind = tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
    return h("span", { class: kind }, token);
  });
  return tokens.length > MAX_COLOURED_TOKENS ? parts.join("") : parts;
}

/** @param {Uint8Array} bytes */
function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += BYTES_IN_A_LINE) {
    const line = bytes.subarray(offset, offset + BYTES_IN_A_LINE);
    const printable = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(`${offset.toString(16).padStart(6, "0")}  ${hex(line).padEnd(3 * BYTES_IN_A_LINE)} ${printable}`);
  }
  return lines.join("\n");
}
