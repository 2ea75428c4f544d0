// Requests to the service. Paths are relative, so the page also works behind a path prefix.

const TYPING_PAUSE_MS = 60;
let key = sessionStorage.getItem("divrec-key") ?? "";

export const hasKey = () => key !== "";

export function useKey(value) {
  key = value.trim();
  sessionStorage.setItem("divrec-key", key);
}

export function get(path, options = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(options)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  return { url };
}

export function getById(route, id, options) {
  if (id === "." || id === "..") throw new Error(`A browser cannot put the id “${id}” in a URL.`);
  return get(`${route}/${encodeURIComponent(id)}`, options);
}

export const post = (path, body) => ({ ...get(path), body: JSON.stringify(body) });

export async function send({ url, body }, signal) {
  if (/[^ -~]/.test(key)) throw Object.assign(new Error("A key has only ASCII characters."), { status: 401 });
  const headers = { ...(key && { Authorization: `Bearer ${key}` }), ...(body && { "Content-Type": "application/json" }) };
  const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => null);
  const content = await reply?.json().catch(() => null);
  signal?.throwIfAborted();
  if (reply?.ok && content !== null) return content;
  const detail = typeof content?.detail === "string" && content.detail;
  const message = detail || (reply ? `The service answered ${reply.status}.` : "The service does not answer.");
  throw Object.assign(new Error(message), { status: reply?.status });
}

/** Each call cancels the one before it, so a slow reply never replaces a newer one. */
export function latestOnly(work, fail) {
  let controller;
  return async (...values) => {
    controller?.abort();
    const { signal } = (controller = new AbortController());
    await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
    try {
      if (!signal.aborted) await work(signal, ...values);
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
  };
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The key appears as a shell variable, so that the command is safe to show and to share. */
export function curl({ url, body }, isAdmin) {
  const words = ["curl", quoted(url.href)];
  if (key) words.push(`-H "Authorization: Bearer $DIVREC_${isAdmin ? "ADMIN" : "API"}_KEY"`);
  if (body) words.push("-H 'Content-Type: application/json' -d", quoted(body));
  return words.join(" ");
}
