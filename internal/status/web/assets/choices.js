// What the viewer has chosen to see. It is kept in the address, so that it survives a reload and can be
// sent to a colleague.

export const choices = {
  text: "",
  group: "all",
  /** @type {Map<string, boolean>} by scheduler */
  expanded: new Map(),
  /** @type {Map<string, string>} the label of a timeline's span, by scheduler */
  zoom: new Map(),
  /** The schedulers that the address has opened. They are shown whatever the filter, until the viewer changes that. */
  linked: new Set(),
  /** True from when an address is loaded until the page has scrolled to the scheduler that it opens. */
  arriving: false,
};

let changed = () => {};
let saving;

export function onChoice(listener) {
  changed = listener;
}

/** @param {(c: typeof choices) => void} change */
export function choose(change) {
  const { text, group } = choices;
  change(choices);
  if (choices.text !== text || choices.group !== group) choices.linked.clear();
  changed();
  // Browsers refuse to have the address replaced at every key.
  clearTimeout(saving);
  saving = setTimeout(save, 300);
}

function save() {
  const params = new URLSearchParams();
  if (choices.text) params.set("filter", choices.text);
  if (choices.group !== "all") params.set("show", choices.group);
  for (const [name, expanded] of choices.expanded) {
    if (expanded) params.append("open", name);
  }
  const address = new URL(location.href);
  address.hash = params.toString();
  history.replaceState(null, "", address);
}

function load() {
  const params = new URLSearchParams(location.hash.slice(1));
  choices.text = params.get("filter") ?? "";
  choices.group = params.get("show") ?? "all";
  choices.expanded = new Map(params.getAll("open").map((name) => [name, true]));
  choices.linked = new Set(params.getAll("open"));
  choices.arriving = true;
  changed();
}

load();
window.addEventListener("hashchange", load);
