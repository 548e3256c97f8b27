// Calls to the server that served this page. Paths are relative, so a proxy may put it under a prefix.

const KEY = "freshrank-key";
const PATIENCE_MS = 15_000;

export class Failure extends Error {
  // `status` is 0 if no reply came.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export async function call(path, body) {
  const reply = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: hasKey() ? { "x-api-key": sessionStorage.getItem(KEY) } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Failure(0, "The server does not answer");
  });
  const value = await reply.json().catch(() => null);
  if (reply.ok && value) return value;
  throw new Failure(reply.status, `The server answered ${reply.status}: ${value?.error ?? "not JSON"}`);
}
