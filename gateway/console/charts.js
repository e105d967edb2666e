// The three charts, of up to five minutes.

/** @import { Fleet, Sample } from "./api.js" */
import { find } from "./dom.js";
import { milliseconds, rate } from "./format.js";

const LONGEST = 300;
const SHORTEST = 30;
/** Room for the labels, in pixels. */
const LEFT = 58;
const BOTTOM = 18;
/** A node's last seconds may come late, so they are asked for again. */
const UNSETTLED = 15;

/** @type {{ id: string, format: (value: number) => string, least: number, series: [keyof Sample, string][] }[]} */
const CHARTS = [
  { id: "players", format: (count) => count.toLocaleString("en"), least: 2, series: [["players", "playing"]] },
  {
    id: "tick",
    format: milliseconds,
    least: 1,
    series: [
      ["meanTickMs", "mean"],
      ["slowestTickMs", "slowest"],
    ],
  },
  {
    id: "traffic",
    format: rate,
    least: 1000,
    series: [
      ["sent", "out"],
      ["received", "in"],
    ],
  },
];

/** @type {Sample[]} */
let history = [];

/** The first second for which samples are wanted. */
export function wantedSince() {
  return Math.max(0, (history.at(-1)?.second ?? 0) - UNSETTLED);
}

/** @param {Fleet} fleet */
export function showSamples({ samples, nodes }) {
  const [from, to] = [samples[0]?.second ?? Infinity, samples.at(-1)?.second ?? 0];
  history = [...history.filter(({ second }) => second < from && second >= to - LONGEST), ...samples];
  const last = history.at(-1);
  if (!last) return;
  // The charts are two seconds behind, and the lists beside them are not.
  const players = nodes.flatMap((node) => node.servers).reduce((sum, server) => sum + server.players, 0);
  for (const chart of CHARTS) draw(chart, { ...last, players });
}

/**
 * @param {(typeof CHARTS)[number]} chart
 * @param {Sample} last
 */
function draw({ id, format, least, series }, last) {
  const [card, first] = [find(`#${id}-chart`), history[0] ?? last];
  const figures = series.flatMap(([key, label], index) => [
    Object.assign(document.createElement("b"), {
      textContent: last[key] === null ? "–" : format(last[key]),
      className: `series-${index}`,
    }),
    Object.assign(document.createElement("span"), { textContent: label }),
  ]);
  find(".figure", card).replaceChildren(...figures);

  const svg = find("svg", card);
  const [width, height] = [svg.clientWidth, svg.clientHeight - BOTTOM];
  const span = Math.max(SHORTEST, last.second - first.second);
  const top = roundUp(Math.max(least, ...history.flatMap((sample) => series.map(([key]) => sample[key] ?? 0))));
  const x = (/** @type {Sample} */ { second }) => width - ((last.second - second) / span) * (width - LEFT);
  const y = (/** @type {number} */ value) => height * (1 - value / top);
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const curves = series.flatMap(([key], index) =>
    stretches(key).flatMap((stretch) => {
      const d = `M${stretch.map((sample) => `${x(sample)},${y(sample[key] ?? 0)}`).join("L")}`;
      const area = shape("path", { class: `area series-${index}`, d: `${d}V${height}H${x(stretch[0] ?? first)}` });
      return [area, shape("path", { class: `curve series-${index}`, d })];
    }),
  );
  const began = shape("text", { x: LEFT, y: height + BOTTOM }, span < LONGEST ? `${span} s ago` : "5 min ago");
  svg.replaceChildren(
    ...grid,
    ...curves,
    began,
    shape("text", { x: width, y: height + BOTTOM, "text-anchor": "end" }, "now"),
  );
}

/**
 * The runs of seconds that have this figure. What lies between them is a gap in the curve.
 * @param {keyof Sample} key
 */
function stretches(key) {
  /** @type {Sample[][]} */
  const all = [];
  for (const sample of history.filter((it) => it[key] !== null)) {
    const stretch = all.at(-1);
    if (stretch?.at(-1)?.second === sample.second - 1) stretch.push(sample);
    else all.push([sample]);
  }
  return all;
}

/**
 * The next number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}
