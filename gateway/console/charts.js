// The three charts, of up to five minutes.

/** @import { Sample } from "./api.js" */
import { find } from "./dom.js";
import { milliseconds, rate } from "./format.js";

const LONGEST = 300;
const SHORTEST = 30;
/** Room for the labels, in pixels. */
const LEFT = 58;
const BOTTOM = 18;
/** A node's last seconds may come late, so they are asked for again. */
const UNSETTLED = 5;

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

/** @param {Sample[]} samples */
export function showSamples(samples) {
  const [from, to] = [samples[0]?.second ?? Infinity, samples.at(-1)?.second ?? 0];
  history = [...history.filter(({ second }) => second < from && second >= to - LONGEST), ...samples];
  for (const chart of CHARTS) draw(chart);
}

/** @param {(typeof CHARTS)[number]} chart */
function draw({ id, format, least, series }) {
  const [card, first, last] = [find(`#${id}-chart`), history[0], history.at(-1)];
  if (!first || !last) return;
  const figures = series.flatMap(([key, label], index) => [
    Object.assign(document.createElement("b"), { textContent: format(last[key]), className: `series-${index}` }),
    Object.assign(document.createElement("span"), { textContent: label }),
  ]);
  find(".figure", card).replaceChildren(...figures);

  const svg = find("svg", card);
  const [width, height] = [svg.clientWidth, svg.clientHeight - BOTTOM];
  const span = Math.max(SHORTEST, last.second - first.second);
  const top = roundUp(Math.max(least, ...history.flatMap((sample) => series.map(([key]) => sample[key]))));
  const x = (/** @type {Sample} */ { second }) => width - ((last.second - second) / span) * (width - LEFT);
  const y = (/** @type {number} */ value) => height * (1 - value / top);
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const curves = series.flatMap(([key], index) => {
    const d = `M${history.map((sample) => `${x(sample)},${y(sample[key])}`).join("L")}`;
    const area = shape("path", { class: `area series-${index}`, d: `${d}V${height}H${x(first)}` });
    return [area, shape("path", { class: `curve series-${index}`, d })];
  });
  const began = shape("text", { x: LEFT, y: height + BOTTOM }, span < LONGEST ? `${span} s ago` : "5 min ago");
  svg.replaceChildren(
    ...grid,
    ...curves,
    began,
    shape("text", { x: width, y: height + BOTTOM, "text-anchor": "end" }, "now"),
  );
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
