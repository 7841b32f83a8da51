// Talks to the server, and keeps track of who the reader is.

/** `role` is empty until the server has told it. `token` and `oidc` say which logins there are. */
export const session = { name: "", role: "", token: false, oidc: false, error: "" };

let changed = () => {};

export function onSession(listener) {
  changed = listener;
}

export async function readSession() {
  const response = await fetch("session.json", { signal: AbortSignal.timeout(8000) });
  if (!response.ok) throw new Error(response.statusText);
  Object.assign(session, await response.json());
  changed();
}

async function post(path, body, signal) {
  let response;
  try {
    response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal });
  } catch (cause) {
    throw new Error("the server did not answer", { cause });
  }
  if (response.status === 401) await readSession();
  if (response.status >= 500) throw new Error("the server did not answer", { cause: response.status }); // A proxy has given up.
  if (!response.ok) throw new Error((await response.text()).trim() || response.statusText);
  return response;
}

export async function logIn(token) {
  try {
    await post("login/token", { token });
    session.error = "";
    await readSession();
  } catch (error) {
    session.error = error.message;
    changed();
  }
}

/** The page is loaded again, so that nothing stays on it that only an operator may see. */
export async function logOut() {
  await post("logout", {});
  location.reload();
}

/** Makes a question new, so that the server does not answer it from an earlier reading. */
export const nonce = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

/**
 * Calls one of the desk's routes, and again for as long as the answer is pending.
 * @param {AbortSignal} signal
 * @param {(text: string) => void} progress
 */
export async function ask(route, question, signal, progress) {
  for (;;) {
    const { value, error, pending } = await (await post(`desk/${route}`, question, signal)).json();
    if (error) throw new Error(error);
    if (!pending) return value;
    progress(pending);
  }
}
