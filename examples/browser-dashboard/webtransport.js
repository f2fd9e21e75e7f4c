// Lets @stomp/stompjs run over WebTransport, by giving one stream the face of a WebSocket:
//
//   new Client({ webSocketFactory: () => new WebTransportSocket("https://broker.example.com:4747/stomp") })

import { StompSocketState } from "@stomp/stompjs";

/** @import { IStompSocket } from "@stomp/stompjs" */

/**
 * The options with which a browser takes the broker's certificate, even if that is self-signed. Such a one changes from
 * time to time, so ask before each connection.
 * @param {string} httpUrl The broker's HTTP port, such as `http://127.0.0.1:15672`.
 * @returns {Promise<WebTransportOptions>}
 */
export async function trustBrokerAt(httpUrl) {
  const response = await fetch(new URL("/webtransport", httpUrl));
  const { sha256, reason } = await response.json();
  if (!response.ok) throw new Error(reason);
  if (sha256 === null) return {};
  const value = Uint8Array.from(sha256.match(/../g), (/** @type {string} */ pair) => Number.parseInt(pair, 16));
  return { serverCertificateHashes: [{ algorithm: "sha-256", value }] };
}

/** @implements {IStompSocket} */
export class WebTransportSocket {
  readyState = StompSocketState.CONNECTING;
  /** @type {IStompSocket["onopen"]} */
  onopen;
  /** @type {IStompSocket["onmessage"]} */
  onmessage;
  /** @type {IStompSocket["onerror"]} */
  onerror;
  /** @type {IStompSocket["onclose"]} */
  onclose;
  /** @type {WebTransport | undefined} */
  #transport;
  /** @type {WritableStreamDefaultWriter | undefined} */
  #writer;

  /**
   * @param {string} url
   * @param {WebTransportOptions | Promise<WebTransportOptions>} [options]
   */
  constructor(url, options) {
    this.url = url;
    this.#run(options).then(
      () => this.#finish({ code: 1000, reason: "", wasClean: true }),
      (error) => {
        if (this.readyState !== StompSocketState.CLOSING) this.onerror?.(error);
        this.#finish({ code: 1006, reason: error.message, wasClean: false });
      },
    );
  }

  /** @param {Parameters<IStompSocket["send"]>[0]} data */
  send(data) {
    // A failure ends the reading too, and is reported from there.
    this.#writer?.write(typeof data === "string" ? new TextEncoder().encode(data) : data).catch(() => {});
  }

  /** What is unsent is dropped. `Client.deactivate` waits for its receipt first, and so loses nothing. */
  close() {
    if (this.readyState === StompSocketState.CLOSED) return;
    this.readyState = StompSocketState.CLOSING;
    this.#transport?.close();
  }

  /** @param {WebTransportOptions | Promise<WebTransportOptions>} [options] */
  async #run(options) {
    const settled = await options;
    if (this.readyState === StompSocketState.CLOSING) return;
    this.#transport = new WebTransport(this.url, settled);
    // Whatever rejects this also rejects one of the calls below.
    this.#transport.closed.catch(() => {});
    await this.#transport.ready;
    const { readable, writable } = await this.#transport.createBidirectionalStream();
    this.#writer = writable.getWriter();
    this.readyState = StompSocketState.OPEN;
    this.onopen?.();

    const reader = readable.getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      // As bytes, since a chunk may end inside a character. The client finds the frames, and decodes each whole.
      this.onmessage?.({ data: chunk.value.slice().buffer });
    }
  }

  /** @param {CloseEventInit} event */
  #finish(event) {
    this.close();
    this.readyState = StompSocketState.CLOSED;
    this.onclose?.(event);
  }
}
