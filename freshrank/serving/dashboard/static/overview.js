// The charts, the variants and the rejections.

import { Chart } from "./chart.js";
import { byId, empty, fill, html, isolated, say, svg } from "./dom.js";
import { compact, count, duration, fraction, percent } from "./format.js";

const WARNINGS = {
  disk_trouble: "The server cannot write to its disk.",
  weights_held: "The ranker's metrics have collapsed, so its new weights are not served.",
};

const charts = [
  {
    title: "Events", hint: "Learned, and rejected, each second", format: compact, absent: "Measuring",
    series: { events_per_second: "learned", rejected_per_second: "rejected" },
  },
  {
    title: "Freshness", hint: "From an event's arrival to the model that learned it", format: duration,
    series: { freshness: "" }, absent: "Nothing has been learned yet",
  },
  {
    title: "Latency", hint: "Of the queries that this server answered", format: duration,
    series: { latency_p50: "p50", latency_p99: "p99" }, absent: "No queries lately",
  },
  {
    title: "Quality", hint: "Each example is scored before it is trained on", format: fraction, fromZero: false,
    series: { recent_auc: "AUC", recall: "recall" }, absent: "No examples have been scored yet",
  },
  {
    title: "Lag", hint: "Events that wait for the learner", format: compact,
    series: { lag: "events" }, absent: "Not reported yet",
  },
  {
    title: "Fingerprints", hint: "Refreshed as the items' vectors move", format: compact,
    series: { fingerprints_per_second: "per second" }, absent: "Not reported yet",
  },
].map((options) => new Chart(options));

fill(byId("charts"), charts.map((chart) => chart.element));

export function showOverview(samples, status) {
  for (const chart of charts) chart.show(samples);
  byId("no-events").hidden = status.events !== 0;
  say(byId("warnings"), Object.keys(WARNINGS).filter((key) => status[key]).map((key) => WARNINGS[key]).join(" "));
  fill(byId("facts"), facts(status));
  fill(byId("variants"), variants(Object.entries(status.variants ?? {})));
  showRejected(Object.entries(status.rejected ?? {}));
}

function facts(status) {
  return Object.entries({
    "Events": count(status.events),
    "AUC since the start": fraction(status.auc),
    "Model": status.model_version ?? "none yet",
    ...(status.model_age != null && { "Model age": duration(status.model_age) }),
  }).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

function role({ share, serving }) {
  if (!share) return "in shadow";
  return serving === false ? "held back; the control serves its users" : `${compact(100 * share)}% of users`;
}

function variants(all) {
  if (!all.length) return empty("Not reported yet.");
  const ends = all.flatMap(([, { low, high }]) => (low == null ? [] : [low, high]));
  const least = Math.min(...ends), range = Math.max(...ends) - least || 1;
  const x = (rate) => `${4 + (92 * (rate - least)) / range}%`;
  const interval = ({ low, high, click_rate }) =>
    svg("svg", { class: "interval", "aria-hidden": true },
      svg("line", { x1: 0, x2: "100%", y1: 8, y2: 8 }),
      svg("line", { class: "range", x1: x(low), x2: x(high), y1: 8, y2: 8 }),
      svg("circle", { cx: x(click_rate), cy: 8, r: 4 }));
  const row = ([name, one], place) =>
    html("tr", { class: `tone-${place % 4}` },
      html("th", { scope: "row" },
        html("strong", { class: "dot" }, isolated(name)),
        html("p", { class: "hint" }, one.ranker, " · ", role(one))),
      html("td", { class: "figure wide" }, count(one.shown)),
      html("td", { class: "figure wide" }, count(one.clicks)),
      html("td", { class: "figure wide" }, fraction(one.auc)),
      html("td", { class: "figure" },
        html("strong", {}, percent(one.click_rate)),
        one.low != null && html("p", { class: "hint" }, `${percent(one.low)} to ${percent(one.high)}`)),
      html("td", { width: "24%" }, one.low != null && interval(one)));
  const heads = { Variant: "", Shown: "wide", Clicks: "wide", AUC: "wide", "Click rate": "" };
  const head = Object.entries(heads).map(([name, kind]) => html("th", { scope: "col", class: kind }, name));
  return [
    html("table", {}, html("thead", {}, html("tr", {}, head, html("td", {}))), html("tbody", {}, all.map(row))),
    all.length === 1 && html("p", { class: "hint" }, "No experiment is running. The variants setting starts one."),
  ];
}

// The list outlives its rows, so that it keeps its scroll position.
const reasonList = html("ul", {}), noReasons = empty("Nothing has been rejected.");
fill(byId("rejected"), reasonList, noReasons);

function showRejected(reasons) {
  reasons.sort((a, b) => b[1] - a[1]);
  noReasons.hidden = reasons.length > 0;
  fill(reasonList, reasons.map(([reason, times]) => {
    const meter = html("span", { class: "meter" });
    meter.style.width = `${Math.max(1, (100 * times) / reasons[0][1])}%`;
    return html("li", {}, isolated(reason), html("span", {}, count(times)), meter);
  }));
}
