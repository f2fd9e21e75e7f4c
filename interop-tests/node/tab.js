// Runs in the browser: an unmodified @stomp/stompjs client, behind calls that take and return plain data.

import { Client } from "@stomp/stompjs";

/** @import { IMessage, StompConfig, StompHeaders } from "@stomp/stompjs" */

class Tab {
  client = new Client({ reconnectDelay: 0 });
  /** @type {IMessage[]} */
  messages = [];
  /** What each WebSocket message from the broker was. @type {("text" | "binary" | "heart-beat")[]} */
  wire = [];
  /** @type {string[]} */
  errors = [];
  receipts = 0;

  /**
   * Resolves to the headers of CONNECTED.
   * @param {StompConfig} config
   */
  connect(config) {
    return new Promise((resolve, reject) => {
      this.client.configure({
        ...config,
        onConnect: (frame) => {
          /** @type {WebSocket} */ (this.client.webSocket).addEventListener("message", ({ data }) => {
            if (typeof data !== "string") this.wire.push("binary");
            else this.wire.push(data.trim() === "" ? "heart-beat" : "text");
          });
          resolve(frame.headers);
        },
        // Replies to a temporary queue come without a subscription of the client's.
        onUnhandledMessage: (message) => this.messages.push(message),
        onStompError: (frame) => this.errors.push(`${frame.headers.message}: ${frame.body}`),
        onWebSocketClose: ({ code }) => reject(new Error(`closed with ${code}: ${this.errors}`)),
      });
      this.client.activate();
    });
  }

  /**
   * Sends a frame with a receipt header, and waits for the receipt.
   * @param {(headers: StompHeaders) => void} send
   * @returns {Promise<void>}
   */
  #receipted(send) {
    const receipt = `receipt-${this.receipts++}`;
    return new Promise((resolve, reject) => {
      setTimeout(() => reject(new Error(`no ${receipt}: ${this.errors}`)), 15_000);
      this.client.watchForReceipt(receipt, () => resolve());
      send({ receipt });
    });
  }

  /**
   * @param {string} destination
   * @param {StompHeaders} [headers]
   */
  subscribe(destination, headers) {
    return this.#receipted((receipt) =>
      this.client.subscribe(destination, (message) => this.messages.push(message), { ...headers, ...receipt }),
    );
  }

  /**
   * @param {string} destination
   * @param {string | number[]} body
   * @param {StompHeaders} [headers]
   */
  send(destination, body, headers) {
    const content = typeof body === "string" ? { body } : { binaryBody: Uint8Array.from(body) };
    return this.#receipted((receipt) =>
      this.client.publish({ destination, headers: { ...headers, ...receipt }, ...content }),
    );
  }

  /**
   * @param {"ack" | "nack"} outcome
   * @param {number} index
   * @param {StompHeaders} [headers]
   */
  settle(outcome, index, headers) {
    return this.#receipted((receipt) => this.messages[index][outcome]({ ...headers, ...receipt }));
  }

  /** @param {number} index */
  message(index) {
    const message = this.messages[index];
    return message && { headers: message.headers, text: message.body, bytes: [...message.binaryBody] };
  }

  state() {
    return { connected: this.client.connected, wire: this.wire, errors: this.errors };
  }

  disconnect() {
    return this.client.deactivate();
  }
}

Object.assign(globalThis, { tab: new Tab() });
