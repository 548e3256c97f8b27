// One user's recommendations, interests and history.

import { byId, empty, fill, html, isolated, joined } from "./dom.js";
import { ago, percent } from "./format.js";

const SOURCES = new Map(Object.entries({
  covisits: "Often goes with this user's latest items",
  trending: "Trending",
  repeats: "An earlier choice that may be repeated",
  new: "New, and being tried out",
  latest: "Recently added",
}));
const PASSIVE = ["skip", "hide", "impression"];
const NAMED = 3;

// `onPick` is given only in the demo. Items not in `before`, if that is given, are highlighted.
export function showPerson(answer, events, { onPick, before }) {
  const catalog = new Map(Object.entries(answer.catalog ?? {}));
  const title = (item) => html("bdi", { title: item }, catalog.get(item)?.title || item);
  const titles = (items) => joined([...new Set(items)].slice(0, NAMED).map(title), ", ");
  const categories = (item) => catalog.get(item)?.categories ?? [];

  function why({ source, interest, attended }) {
    const found = interest == null
      ? html("span", {}, SOURCES.get(source) ?? source)
      : html("span", { class: `dot tone-${interest % 4}` }, `Found by interest ${interest + 1}`);
    const actions = attended.slice(0, 2).map(({ item, action, weight }) =>
      [title(item), " (", isolated(action), `,\u00a0${Math.round(100 * weight)}%)`]);
    return [found, actions.length > 0 && html("span", {}, "Attended to ", joined(actions, ", "))];
  }

  function pick({ item, score, explanation }, place) {
    const kind = before && !before.has(item) ? "pick new" : "pick";
    const tags = categories(item).slice(0, NAMED).map((name) => html("bdi", { class: "tag" }, name));
    return html("li", { "data-item": item },
      html(onPick ? "button" : "div", { class: kind, ...(onPick && { click: () => onPick(item, place) }) },
        html("span", { class: "muted" }, place + 1),
        html("span", {}, html("strong", {}, title(item)), tags),
        html("span", { class: "muted", title: "Share of the chance of the next engagement" }, percent(score)),
        explanation && html("span", { class: "why hint" }, why(explanation))));
  }

  function interest({ actions, items }, place) {
    const line = (label, some) => some.length > 0 && html("p", {}, html("span", { class: "muted" }, label), titles(some));
    const theme = commonest((actions.length ? actions : items).flatMap(categories));
    return html("li", {},
      html("strong", { class: `dot tone-${place % 4}` }, `Interest ${place + 1}`, theme && [": ", isolated(theme)]),
      line("From ", actions),
      line("Points to ", items));
  }

  function past({ item, action, time }) {
    const passive = PASSIVE.includes(action);
    return html("li", { "data-item": item },
      html("span", { class: passive ? "muted" : "" }, title(item)),
      html("bdi", { class: passive ? "tag" : "tag engaged" }, action),
      html("time", { class: "hint", title: new Date(time * 1000).toLocaleString() }, ago(time)));
  }

  list("recommendations", answer.items.map(pick), "No item is left to recommend to this user.");
  list("interests", (answer.interests ?? []).map(interest), "None yet. They appear with the first engagement.");
  const noHistory = events ? "No actions are stored for this user." : "A browser cannot put this id in a URL.";
  list("history", (events ?? []).toReversed().map(past), noHistory);
}

function list(id, rows, otherwise) {
  fill(byId(id), rows.length ? html("ol", {}, rows) : empty(otherwise));
}

function commonest(names) {
  const times = (name) => names.filter((other) => other === name).length;
  return names.toSorted((a, b) => times(b) - times(a))[0];
}
