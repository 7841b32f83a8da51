// Logging in and out.

import { h } from "./dom.js";
import { closeSheet, field, form, openSheet, problem } from "./sheet.js";
import { logIn, logOut, session } from "./server.js";
import { prose } from "./widgets.js";

/** Takes the token out of the link that `run` prints, before anything else reads or keeps the address. */
export function takeToken() {
  const params = new URLSearchParams(location.hash.slice(1));
  const token = params.get("token");
  if (token === null) return null;
  params.delete("token");
  const address = new URL(location.href);
  address.hash = params.toString();
  history.replaceState(null, "", address);
  return token;
}

export function loginForm(afterwards = () => {}) {
  const submit = async ({ token }) => {
    await logIn(token);
    if (session.role === "operator") afterwards();
  };
  return [
    session.oidc && h("a", { class: "button primary", href: "login/oidc" }, "Log in with your account"),
    session.token && form("login", submit,
      field("Token", { name: "token", type: "password", required: "", autocomplete: "current-password" },
        prose("It is the one of `--page-token-ref`, or else in the link that the process logs as it starts.")),
      h("div", { class: "buttons" }, h("button", { class: "button primary" }, "Log in"))),
    problem(session.error),
  ];
}

export function askToLogIn(afterwards = closeSheet) {
  openSheet("Log in", () => loginForm(afterwards));
}

export function account() {
  if (session.name) {
    return h("p", { id: "account" }, h("bdi", null, session.name), h("span", { class: "muted" }, ` (${session.role}) `),
      h("button", { type: "button", class: "button", onclick: logOut }, "Log out"));
  }
  return session.role === "viewer" && h("p", { id: "account" }, h("button", { type: "button", class: "button", onclick: () => askToLogIn() }, "Log in"));
}
