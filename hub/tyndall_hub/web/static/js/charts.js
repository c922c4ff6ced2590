// Each <figure data-chart=KIND> is drawn when it comes near the view. Its numbers are in it, or
// else come from data-source, which is asked again whenever the page has been refreshed.

import { element, formatTime, getJson, say } from "./common.js";
import { plot } from "./plot.js";

const DASHES = [null, [7, 4], [2, 3], [10, 3, 2, 3]];
const numbers = new WeakMap(); // As JSON, by figure.

// Hours are shown in the viewer's time. A day comes as a bare date, which reads as UTC's midnight.
function timeAxis({ time, step }) {
  const timeZone = step === "day" ? "UTC" : undefined;
  return {
    x: time.map((each) => Date.parse(each) / 1000),
    xLabel: (seconds) => formatTime(seconds * 1000, timeZone ? "date" : "full", timeZone),
    timeZone,
  };
}

const interval = (low, high) => ({ label: say("interval"), low, high, colour: "accent" });

function marked({ pm25, marks, flags }, explanations) {
  const explain = (index) => (flags[index] ?? "").split(" ").flatMap((flag) => explanations[flag] ?? []);
  return { values: pm25, marks, explain };
}

const KINDS = {
  history({ history, explanations }) {
    const [series] = history.nodes;
    const label = history.step === "day" ? say("dailyMean") : "PM2.5";
    return {
      ...timeAxis(history),
      lines: [
        { label, colour: "accent", ...marked(series, explanations) },
        { label: say("raw"), values: series.pm25_raw, colour: "raw", width: 1.25, dash: [4, 3], minor: true },
      ],
      band: interval(series.pm25_low, series.pm25_high),
    };
  },
  compare: ({ history, explanations }) => ({
    ...timeAxis(history),
    lines: history.nodes.map((series, i) => ({
      label: series.name,
      colour: `series-${i}`,
      width: i < DASHES.length ? 2 : 1.25,
      dash: DASHES[i % DASHES.length],
      ...marked(series, explanations),
    })),
  }),
  forecast(forecast) {
    const column = (name) => forecast.hours.map((hour) => hour[name]);
    return {
      ...timeAxis({ time: column("time") }),
      lines: [{ label: say("forecast"), values: column("pm25"), colour: "accent" }],
      band: interval(column("pm25_low"), column("pm25_high")),
      limit: { label: `${forecast.level} µg/m³`, value: forecast.level },
    };
  },
  pattern(pattern) {
    const clock = (hour) => formatTime(hour * 3_600_000, "clock", "UTC");
    return {
      x: pattern.hour,
      xLabel: clock,
      ticks: () => [0, 6, 12, 18],
      tickLabel: clock,
      lines: [
        { label: say("weekdays"), values: pattern.weekdays, colour: "accent" },
        { label: say("weekends"), values: pattern.weekends, colour: "series-1", dash: [7, 4] },
      ],
      band: { label: say("halfOfDays"), low: pattern.lower_quartile, high: pattern.upper_quartile, colour: "accent" },
    };
  },
  neighbours: (comparison, { since }) => ({
    ...timeAxis(comparison),
    shadedFrom: Date.parse(since) / 1000,
    lines: [
      { label: say("thisNode"), values: comparison.pm25, colour: "accent" },
      { label: say("implied"), values: comparison.implied, colour: "series-1", width: 1.5, dash: [5, 3] },
    ],
  }),
  gain: (days) => ({
    ...timeAxis(days),
    lines: [{ label: say("gain"), values: days.gain, colour: "accent" }],
    band: interval(days.low, days.high),
    limit: { label: "", value: 1 },
    quantity: { unit: "", leastTop: 1.2, format: (value) => value?.toFixed(2) ?? "–" },
  }),
};

async function draw(figure) {
  const inform = (text) => figure.replaceChildren(element("p", { className: "empty" }, text));
  const { chart: kind, source } = figure.dataset;
  let data;
  try {
    data = source ? await getJson(source) : JSON.parse(figure.querySelector("script").textContent);
  } catch (error) {
    if (!numbers.has(figure)) inform(error.message);
    return;
  }
  if (source) {
    if (numbers.get(figure) === JSON.stringify(data)) return;
    numbers.set(figure, JSON.stringify(data));
  }
  const chart = KINDS[kind](data, figure.dataset);
  const hasAny = (values = []) => values.some((value) => value != null);
  chart.lines = chart.lines.filter((line) => hasAny(line.values) || hasAny(line.marks));
  if (!hasAny(chart.band?.low)) delete chart.band;
  if (chart.lines.length) plot(figure, chart);
  else inform(say("nothingMeasured"));
}

const nearView = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearView.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "1500px" },
);

export function drawCharts(root, which = "[data-chart]") {
  for (const figure of root.querySelectorAll(which)) nearView.observe(figure);
}

document.addEventListener("refreshed", () => drawCharts(document, "[data-chart][data-source]"));
