// Logging in, with a password or a token.

import { h } from "../dom.js";
import { redraw } from "../live.js";
import { brand, button, field, problem } from "../ui/widgets.js";

let usesToken = false;
let isBusy = false;

/**
 * @param {string} refusal
 * @param {(authorization: string) => Promise<void>} logIn
 */
export function loginView(refusal, logIn) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    const form = new FormData(event.target);
    isBusy = true;
    redraw();
    await logIn(usesToken ? `Bearer ${form.get("token")}` : basic(`${form.get("user")}:${form.get("password")}`));
    isBusy = false;
    redraw();
  }

  function switchMethod() {
    usesToken = !usesToken;
    redraw();
    document.querySelector("input")?.focus();
  }

  const token = { name: "token", type: "password", autocomplete: "off", required: true, pattern: "[ -~]+" };
  const fields = usesToken
    ? field("Token", h("input", token))
    : [
        field("User", h("input", { name: "user", autocomplete: "username", autocapitalize: "off", required: true })),
        field("Password", h("input", { name: "password", type: "password", autocomplete: "current-password" })),
      ];
  const form = h(
    "form.card.stack",
    { onsubmit },
    h("h1", null, "Log in to the console"),
    h("div.stack", { key: usesToken }, fields),
    problem(isBusy ? "" : refusal),
    h("button.button.primary", { "aria-disabled": isBusy }, "Log in"),
    button(usesToken ? "Use a password instead" : "Use a token instead", switchMethod, { class: "quiet" }),
  );
  return h("main.login", { key: "login" }, brand(), form);
}

/** @param {string} credentials */
function basic(credentials) {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(credentials)))}`;
}
