// Finding a user, and loading what `person.js` shows. Only the demo ever sends an event.

import { call } from "./api.js";
import { byId, fill, html, isolated, say } from "./dom.js";
import { showPerson } from "./person.js";

export const ROUTE = "#users/";
const SUGGESTED = 8, SHOWN = 10, ACTIONS = 50, MOST_PARTITIONS = 8;

const link = (user) => ROUTE + encodeURIComponent(user);
let simulated = false, suggested = [], latest = 0, shown = null;

function chosen() {
  const text = location.hash.slice(ROUTE.length);
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare %
  }
}

export async function showExplorer(status) {
  simulated = status.simulated === true;
  byId("user").value = chosen();
  showSuggestions();
  await Promise.all([load(), suggested.length < SUGGESTED && suggest()]);
}

async function suggest() {
  const found = [];
  for (let at = 0, end = 1; at < Math.min(end, MOST_PARTITIONS) && found.length < SUGGESTED; at++) {
    // Suggestions are a convenience: a partition that is moving just offers none.
    const page = await call(`v1/users?partition=${at}`).catch(() => ({ users: [], partitions: end }));
    found.push(...page.users.slice(0, SUGGESTED - found.length));
    end = page.partitions;
  }
  suggested = found;
  showSuggestions();
}

function showSuggestions() {
  const focused = [...byId("suggested").children].indexOf(document.activeElement);
  const visitor = () => (location.hash = link(`visitor-${Date.now().toString(36)}`));
  fill(byId("suggested"),
    simulated && html("button", { click: visitor }, "+ New visitor"),
    suggested.map((user) => html("a", { href: link(user), "aria-current": user === chosen() }, isolated(user))));
  byId("suggested").children[focused]?.focus();
}

function showNote(text, bad = false) {
  say(byId("explorer-note"), text);
  byId("explorer-note").classList.toggle("error", bad);
  byId("person").hidden = Boolean(text);
}

async function load(first = async () => {}) {
  const user = chosen(), turn = ++latest;
  if (!user) return showNote("Look up a user to see their history, interests and recommendations.");
  if (shown?.user !== user) showNote("Loading");
  try {
    await first();
    const [answer, history] = await Promise.all([
      call("v1/recommend", { user, k: SHOWN, explain: true }),
      // However they are escaped, a browser resolves these two as folders.
      [".", ".."].includes(user) ? {} : call(`v1/users/${encodeURIComponent(user)}/history?limit=${ACTIONS}`),
    ]);
    if (turn === latest) show(user, answer, history.events);
  } catch (error) {
    if (turn === latest) showNote(error.message, true);
  }
}

function show(user, answer, events) {
  async function onPick(item, place) {
    await load(() => call("v1/events", [{ user, item, request: answer.request_id }]));
    byId("recommendations").querySelectorAll("button")[place]?.focus({ preventScroll: true });
  }
  showPerson(answer, events, { onPick: simulated && onPick, before: shown?.user === user && shown.items });
  shown = { user, items: new Set(answer.items.map(({ item }) => item)) };
  fill(byId("who"), isolated(user));
  const about = [
    answer.variant && `Variant ${answer.variant}`,
    `Model ${answer.model_version}`,
    answer.fallback && "Nothing is known of this user, who gets what is trending",
  ];
  say(byId("about"), about.filter(Boolean).join(" · "));
  say(byId("how"), simulated ? "Click one as this user, and watch all three lists change" : "Looking sends no events");
  showNote("");
}

byId("refresh").addEventListener("click", () => load());
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  if (byId("user").value === chosen()) load();
  else location.hash = link(byId("user").value.toWellFormed());
});
