// The model panel: its facts, and the validation curve of recall against coverage.

import { $, counted, element, shape } from "./dom.js";

const DEFAULT_DIVERSITY = 0.5;
const PLOT = { left: 44, right: 272, top: 10, bottom: 190 };
const BASELINES = ["popularity", "MF-BPR"];
const UNITS = { day: 86400, hour: 3600, minute: 60 };

function age(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size) ?? [];
  return unit ? `${counted(Math.floor(seconds / size), unit)} ago` : "just now";
}

export function drawFacts({ version, created_at, data }) {
  const facts = {
    Version: version,
    Trained: age(created_at),
    Interactions: data.interactions?.toLocaleString("en"),
    Users: data.users?.toLocaleString("en"),
    Items: data.catalogue_items?.toLocaleString("en"),
    Categories: data.categories?.toLocaleString("en"),
    Period: data.time_span?.map((time) => time.slice(0, 10)).join(" to "),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  $("#facts").replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  $("#synthetic").hidden = !data.synthetic;
}

/** An axis from zero to a round number. */
function axis(values, from, to) {
  const largest = Math.max(...values) * 1.12 || 1;
  const power = 10 ** Math.floor(Math.log10(largest / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => largest / step <= 6);
  const count = Math.ceil(largest / step);
  const ticks = Array.from({ length: count + 1 }, (_, tick) => Number((tick * step).toPrecision(6)));
  return { ticks, at: (value) => from + ((to - from) * value) / (count * step) };
}

function interpolated(curve, diversity) {
  const above = Math.max(curve.findIndex((row) => row.diversity >= diversity), 1);
  const [low, high] = [curve[above - 1], curve[above]];
  const share = (diversity - low.diversity) / (high.diversity - low.diversity);
  const between = (figure) => low[figure] + share * (high[figure] - low[figure]);
  return { recall: between("recall"), coverage: between("coverage") };
}

/** Drawn for the measured list length that is nearest to k. */
export function drawCurve({ results, measured_users }, k, diversity) {
  const [chart, note] = [$("#curve"), $("#curve-note")];
  chart.toggleAttribute("hidden", !results.length);
  if (!results.length) {
    note.textContent = "There were too few rows to hold any out, so this model has no figures.";
    return;
  }
  const [length] = results.map((row) => row.k).sort((a, b) => Math.abs(a - k) - Math.abs(b - k));
  const rows = results.filter((row) => row.k === length && ["divrec", ...BASELINES].includes(row.method));
  const curve = rows.filter((row) => row.method === "divrec");
  const usual = curve.find((row) => row.diversity === DEFAULT_DIVERSITY);
  const x = axis(rows.map((row) => row.coverage), PLOT.left, PLOT.right);
  const y = axis(rows.map((row) => row.recall), PLOT.bottom, PLOT.top);
  const place = (row) => [x.at(row.coverage), y.at(row.recall)];
  const text = (kind, [left, top], words) => shape("text", { class: kind, x: left, y: top }, words);
  const dot = (kind, row, r) => shape("circle", { class: kind, cx: place(row)[0], cy: place(row)[1], r });
  const label = (kind, row, drop, words) => text(kind, [place(row)[0], place(row)[1] + drop], words);

  chart.replaceChildren(
    ...y.ticks.flatMap((tick) => [
      shape("path", { class: "grid", d: `M${PLOT.left} ${y.at(tick)}H${PLOT.right}` }),
      text("end", [PLOT.left - 6, y.at(tick) + 4], tick),
    ]),
    ...x.ticks.map((tick) => text("", [x.at(tick), PLOT.bottom + 16], tick)),
    text("", [(PLOT.left + PLOT.right) / 2, PLOT.bottom + 35], `categories in a list of ${length}`),
    shape("text", { transform: `translate(10 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)` }, "recall"),
    ...rows
      .filter((row) => !curve.includes(row))
      .flatMap((row) => [dot("baseline", row, 3), label("", row, row.recall < y.ticks[1] / 2 ? -8 : 15, row.method)]),
    shape("polyline", { points: curve.map(place).join(" ") }),
    ...curve.map((row) => dot(row === usual ? "default" : "level", row, row === usual ? 5 : 2.5)),
    dot("current", interpolated(curve, diversity), 8),
    label("default", usual, -14, "default"),
  );
  const change = (figure, digits) => `from ${curve[0][figure].toFixed(digits)} to ${usual[figure].toFixed(digits)}`;
  chart.ariaLabel = `Recall against categories in a list of ${length}, for diversity from 0 to 1`;
  note.textContent =
    `Against pure relevance, the default takes categories ${change("coverage", 1)} and recall ${change("recall", 3)}. ` +
    `Measured on held-out rows of ${counted(measured_users, "user")}. The ring follows the slider.`;
}
