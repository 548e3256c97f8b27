// Polls the server, and shows the view that the address and the server's state call for.

import { call, forgetKey, hasKey, keepKey } from "./api.js";
import { byId, say } from "./dom.js";
import { ROUTE, showExplorer } from "./explorer.js";
import { showOverview } from "./overview.js";

const POLL_MS = 2000, KEPT_SECONDS = 900;
let samples = [], status = null, locked = false, live = false;

function route() {
  const current = location.hash.startsWith(ROUTE) ? "explorer" : "overview";
  for (const view of ["overview", "explorer"]) {
    byId(view).hidden = view !== current || locked || !status;
    byId(`to-${view}`).setAttribute("aria-current", view === current && "page");
  }
  byId("unlock").hidden = !locked;
  if (locked) byId("key").focus();
  if (!byId("explorer").hidden) showExplorer(status);
}

function showConnection(text, kind, trouble = "") {
  say(byId("connection"), text);
  byId("connection").className = kind;
  say(byId("trouble"), trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
}

async function poll() {
  try {
    if (!document.hidden || !status) update(await call(`v1/timeline?since=${samples.at(-1)?.time ?? 0}`));
  } catch (error) {
    live = false;
    if (error.status === 401) return lock();
    showConnection("Offline", "down", `${error.message}. Trying again; any figures below are the last known.`);
  }
  setTimeout(poll, POLL_MS);
}

function update(recent) {
  samples.push(...recent.samples);
  samples = samples.filter(({ time }) => time >= samples.at(-1).time - KEPT_SECONDS);
  // The server may have been replaced by another, a demo by a real one, since it last answered.
  const changed = !live || recent.status.simulated !== status.simulated;
  [status, locked, live] = [recent.status, false, true];
  byId("simulated").hidden = !status.simulated;
  showConnection("Live", "live");
  if (changed) route();
  showOverview(samples, status);
}

function lock() {
  byId("wrong-key").hidden = !hasKey();
  forgetKey();
  locked = true;
  showConnection("Locked", "");
  route();
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  const polling = hasKey();
  keepKey(byId("key").value.trim());
  byId("key").value = "";
  if (!polling) poll();
});
addEventListener("hashchange", route);
route();
poll();
