// Shows messages as they arrive over STOMP on a WebSocket, or on WebTransport.
//
//   ?url=ws://user:password@host:port/ws&destination=/topic/parcels.%23
//   ?url=https://user:password@host:port/stomp&http=http://host:port

import { Client } from "@stomp/stompjs";
import { trustBrokerAt, WebTransportSocket } from "./webtransport.js";

/** @import { IMessage } from "@stomp/stompjs" */

const MAX_ROWS = 100;

const query = new URLSearchParams(location.search);
const destination = query.get("destination") ?? "/topic/parcels.#";
let count = 0;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {"live" | "waiting" | "failed"} state
 * @param {string} text
 */
function showStatus(state, text) {
  byId("status").className = state;
  byId("status").textContent = text;
}

/**
 * Whoever can publish chooses `text`, so it must never be parsed as markup.
 * @param {string} className
 * @param {string} text
 */
function cell(className, text) {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

/**
 * The same topic always gets the same colour.
 * @param {string} topic
 */
function hueOf(topic) {
  return [...topic].reduce((hue, letter) => (hue * 31 + letter.charCodeAt(0) * 83) % 360, 0);
}

/** @param {IMessage} message */
function showMessage(message) {
  const topic = message.headers.destination.replace(/^\/topic\//, "");
  const row = document.createElement("li");
  row.style.setProperty("--hue", String(hueOf(topic)));
  row.append(cell("topic", topic), cell("body", message.body), cell("time", new Date().toLocaleTimeString()));
  byId("messages").prepend(row);
  byId("messages").children[MAX_ROWS]?.remove();
  byId("count").textContent = (++count).toLocaleString();
}

/**
 * A broker elsewhere is expected to have a certificate that the browser trusts, unless `http` says where to ask.
 * @param {string} url
 */
function openWebTransport(url) {
  const { hostname } = new URL(url);
  const http = query.get("http") ?? (["127.0.0.1", "localhost"].includes(hostname) && `http://${hostname}:15672`);
  return new WebTransportSocket(url, http ? trustBrokerAt(http) : {});
}

/** @param {URL} url */
function watch(url) {
  const brokerURL = `${url.protocol}//${url.host}${url.pathname}`;
  byId("broker").textContent = brokerURL;
  byId("destination").textContent = destination;

  const client = new Client({
    brokerURL,
    webSocketFactory: url.protocol === "https:" ? () => openWebTransport(brokerURL) : undefined,
    connectHeaders: {
      login: decodeURIComponent(url.username || "guest"),
      passcode: decodeURIComponent(url.password || "guest"),
    },
    reconnectDelay: 2000,
    // A subscription ends with its connection, so each new connection subscribes again.
    onConnect: () => {
      client.watchForReceipt("subscribed", () => showStatus("live", "Live"));
      client.subscribe(destination, showMessage, { receipt: "subscribed" });
    },
    onStompError: (frame) => showStatus("failed", `Refused: ${frame.headers.message}`),
    onWebSocketClose: ({ reason }) => {
      // The broker hangs up after an error, whose cause should stay in view while the client retries.
      if (byId("status").className === "failed") return;
      showStatus("waiting", `No connection, retrying${reason ? `: ${reason}` : ""}`);
    },
  });
  client.activate();
}

const address = query.get("url") ?? "ws://127.0.0.1:15674/ws";
if (/^(wss?|https):/.test(address) && URL.canParse(address)) watch(new URL(address));
else showStatus("failed", "The url parameter must look like ws://host:port/ws or https://host:port/stomp");
