// The buttons by which an operator acts, or looks at messages. The server says which there are.

import { h } from "./dom.js";
import { askToLogIn } from "./login.js";
import { session } from "./server.js";

/**
 * A button that only an operator may use. It is left out for a viewer, and asks anyone else to log in first.
 * @param {object} [props]
 */
export function operatorButton(label, use, props) {
  const onclick = () => (session.role === "operator" ? use() : askToLogIn(use));
  return (session.role === "operator" || !session.name) && h("button", { type: "button", class: "button", onclick, ...props }, h("bdi", null, label));
}

export const buttons = (...content) => content.flat().some(Boolean) && h("div", { class: "buttons" }, content);
