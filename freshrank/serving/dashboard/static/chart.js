// A card with the latest readings of some figures and their lines. The pointer or the arrow keys read the past.

import { fill, html, svg } from "./dom.js";
import { clock } from "./format.js";

const LEFT = 48, TOP = 8, BOTTOM = 92, LABELS = 109;
const LEAST_SECONDS = 60, GAP_SECONDS = 30;

// Round limits that hold the values, two equal steps apart.
function limits(values, fromZero) {
  const least = fromZero ? 0 : Math.min(...values), most = Math.max(...values);
  const range = most - least || (fromZero ? 2 : 0.02);
  const unit = 10 ** Math.floor(Math.log10(Math.max(range, fromZero ? 0 : 0.02) / 2));
  for (const step of [1, 2, 3, 5, 10, 20].map((times) => times * unit)) {
    const low = Math.floor(least / step) * step;
    if (low + 2 * step >= most) return [low, low + 2 * step];
  }
  return [least, most];
}

// The stretches in which a figure is defined and the server was up.
function runs(samples, key) {
  const found = [[]];
  for (const sample of samples) {
    if (sample[key] == null || sample.time - found.at(-1).at(-1)?.time > GAP_SECONDS) found.push([]);
    if (sample[key] != null) found.at(-1).push(sample);
  }
  return found.filter((run) => run.length);
}

export class Chart {
  #samples = [];
  #cursor = null; // a time

  // `series` maps a sample's field to its label.
  constructor({ title, hint, series, format, absent, fromZero = true }) {
    Object.assign(this, { series: Object.entries(series), format, absent, fromZero });
    this.readings = html("p", { class: "readings" });
    this.plot = svg("svg", {
      class: "plot",
      role: "img",
      tabindex: 0,
      "aria-label": `${title} over time. The arrow keys read earlier values.`,
      pointermove: (event) => this.#pointAt(event.clientX),
      pointerleave: () => this.#moveCursor(null),
      blur: () => this.#moveCursor(null),
      keydown: (event) => this.#step({ ArrowLeft: -1, ArrowRight: 1 }[event.key]),
    });
    const heading = [html("h2", {}, title), html("p", { class: "hint" }, hint)];
    this.element = html("section", { class: "card" }, heading, this.readings, this.plot);
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  show(samples) {
    this.#samples = samples;
    this.#draw();
  }

  #moveCursor(sample) {
    this.#cursor = sample?.time ?? null;
    this.#draw();
  }

  #pointAt(clientX) {
    const distance = (sample) => Math.abs(this.#x(sample.time) - clientX + left);
    const { left } = this.plot.getBoundingClientRect();
    this.#moveCursor(this.#samples.toSorted((a, b) => distance(a) - distance(b))[0]);
  }

  #step(by) {
    const next = by && this.#samples[this.#samples.indexOf(this.#read()) + by];
    if (next) this.#moveCursor(next);
  }

  #read() {
    return this.#samples.find((sample) => sample.time === this.#cursor) ?? this.#samples.at(-1);
  }

  #span() {
    const end = this.#samples.at(-1).time;
    return [Math.min(this.#samples[0].time, end - LEAST_SECONDS), end];
  }

  #x(time) {
    const [start, end] = this.#span();
    return LEFT + ((time - start) / (end - start)) * (this.width - LEFT);
  }

  #draw() {
    this.width = this.plot.getBoundingClientRect().width;
    const read = this.#read();
    const reading = ([key, label], tone) =>
      html("span", { class: `tone-${tone}`, "data-figure": key },
        html("strong", {}, this.format(read?.[key])),
        html("span", { class: this.series.length > 1 ? "dot" : "" }, label));
    fill(this.readings, this.series.map(reading));
    const values = this.#samples.flatMap((sample) => this.series.map(([key]) => sample[key] ?? []).flat());
    if (values.length) fill(this.plot, this.#lines(limits(values, this.fromZero), read));
    else fill(this.plot, svg("text", { x: "50%", y: "50%", "text-anchor": "middle" }, this.absent));
  }

  #lines([low, high], read) {
    const y = (value) => BOTTOM - ((value - low) / (high - low)) * (BOTTOM - TOP);
    const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
    const rule = (value) => [
      svg("line", { class: "rule", x1: LEFT, x2: this.width, y1: y(value), y2: y(value) }),
      label(LEFT - 7, y(value) + 4, "end", this.format(value)),
    ];
    const line = (key) => (run) => {
      const points = run.map((sample) => `${this.#x(sample.time)},${y(sample[key])}`);
      const d = `M${points[0]}L${points.join("L")}`;
      const area = `${d}V${BOTTOM}H${this.#x(run[0].time)}Z`;
      return [this.series.length === 1 && svg("path", { class: "area", d: area }), svg("path", { class: "series", d })];
    };
    const [start, end] = this.#span(), x = this.#x(read.time), past = read.time !== end;
    return [
      [low, (low + high) / 2, high].map(rule),
      past
        ? [
            svg("line", { class: "cursor", x1: x, x2: x, y1: TOP, y2: BOTTOM }),
            label(Math.min(x, this.width - 24), LABELS, "middle", clock(read.time)),
          ]
        : [label(LEFT, LABELS, "start", clock(start)), label(this.width, LABELS, "end", clock(end))],
      this.series.map(([key], tone) =>
        svg("g", { class: `tone-${tone}` },
          runs(this.#samples, key).map(line(key)),
          read[key] != null && svg("circle", { cx: x, cy: y(read[key]), r: 3 }))),
    ];
  }
}
