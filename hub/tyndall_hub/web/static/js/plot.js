// A line chart on uPlot, with an optional band, that can be read by mouse, finger or arrow keys.

import { colour, concentration, element, formatTime, say } from "./common.js";
import { drawLabels, drawMarks, drawPeaks, MARKS, shade } from "./plot-marks.js";

const DAY_S = 86_400;
const FONT = "12px Inter, system-ui, sans-serif";
const PM25 = { unit: "µg/m³", leastTop: 10, format: concentration };
const PAST_EDGE = 1.08; // Room above the highest value.
// The highest values are a spike if they are this few, and this many times all the others.
const SPIKE = { share: 0.02, ratio: 3 };
// The cursor jumps to a peak that is within so many pixels, and this many times the value under it.
const SNAP = { touch: 18, mouse: 2, ratio: 1.3 };

// What the viewer has chosen outlasts a redrawing with new numbers. By the chart's name.
const choices = new Map();

/**
 * `x` is in seconds since 1970, unless `ticks` and `tickLabel` describe another axis.
 * Each line is {label, values, colour, dash, width}, and may have `marks` with `explain(index)`.
 * A `minor` one does not set the scale. The band is {label, low, high, colour}. `limit` is
 * {label, value}, a level to mark, and `shadedFrom` a time from which to tint the chart.
 */
export function plot(figure, spec) {
  const { x, lines, band, limit, shadedFrom, ticks, tickLabel, timeZone, quantity = PM25 } = spec;
  if (!choices.has(figure.ariaLabel)) choices.set(figure.ariaLabel, { hidden: new Set(), wholeScale: false });
  const chosen = choices.get(figure.ariaLabel);
  const shown = () => lines.filter((line) => lines.length === 1 || !chosen.hidden.has(line.label));
  const scale = (from, to) => scaleOf(shown(), band, from, to, quantity.leastTop);

  const canvas = element("div", { className: "plot", tabIndex: 0, role: "application" });
  canvas.ariaLabel = `${figure.ariaLabel}. ${say("arrowKeys")}`;
  const legend = legendFor(spec, quantity, chosen, () => redraw());
  figure.replaceChildren(legend.above, canvas, legend.below);

  // Each line is drawn twice: faintly with all its values, and over that without those in doubt.
  const strokes = lines.toReversed().flatMap((line) => {
    if (!line.marks?.includes("in_doubt")) return [{ line, values: line.values }];
    const trusted = line.values.map((value, i) => (line.marks[i] === "in_doubt" ? null : value));
    return [{ line, values: line.values, faint: true }, { line, values: trusted }];
  });
  const edge = { stroke: "transparent", points: { show: false } };
  const edges = band ? [band.high, band.low] : [];
  const axis = { font: FONT, stroke: colour("muted"), ticks: { show: false } };
  const size = () => ({ width: canvas.clientWidth, height: canvas.clientHeight });
  const lanes = lines.filter((line) => line.marks?.some(Boolean)).length;
  let reach = 0;
  const options = {
    ...size(),
    padding: [28, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, move: (chart, left, top) => [snapped(chart, left, reach, shown()), top] },
    tzDate: timeZone && ((seconds) => uPlot.tzDate(new Date(seconds * 1000), timeZone)),
    scales: {
      x: { time: !ticks },
      y: {
        range(chart) {
          const { peak, top, cut } = scale(...(chart.series[0].idxs ?? []));
          legend.offerPeak(cut && quantity.format(peak));
          return [0, PAST_EDGE * (cut && !chosen.wholeScale ? cut : top)];
        },
      },
    },
    axes: [
      {
        ...axis,
        size: 30 + 5 * lanes,
        gap: 6 + 5 * lanes,
        space: 84,
        grid: { show: false },
        splits: ticks,
        ...(timeZone && { incrs: [1, 2, 7, 14, 30, 60, 90, 180, 365, 730, 1825].map((days) => days * DAY_S) }),
        values: (_, at, __, ___, step) => at.map(tickLabel ?? timeTick(step, timeZone)),
      },
      { ...axis, size: 42, grid: { stroke: colour("line"), width: 1 } },
    ],
    series: [{}, ...edges.map(() => edge), ...strokes.map((each) => series(each, shown().includes(each.line)))],
    bands: band && [{ series: [1, 2], fill: `${colour(band.colour)}2b` }],
    hooks: {
      setCursor: [(chart) => legend.read(chart.cursor.idx)],
      drawClear: [(chart) => shadedFrom && shade(chart, shadedFrom, Infinity, "warn-well"), (chart) => drawMarks(chart, shown())],
      draw: [(chart) => drawLabels(chart, FONT, quantity.unit, limit), (chart) => drawPeaks(chart, shown())],
    },
  };
  const chart = new uPlot(options, [x, ...edges, ...strokes.map((each) => each.values)], canvas);
  legend.read(null);

  function redraw() {
    strokes.forEach(({ line }, i) => chart.setSeries(1 + edges.length + i, { show: shown().includes(line) }));
  }

  const resizing = new ResizeObserver(() => {
    if (canvas.isConnected) return chart.setSize(size());
    resizing.disconnect();
    chart.destroy();
  });
  resizing.observe(canvas);
  for (const name of ["pointerdown", "pointermove"]) {
    chart.over.addEventListener(name, (event) => {
      reach = SNAP[event.pointerType] ?? SNAP.touch;
      if (event.pointerType === "mouse") return;
      const left = event.clientX - chart.over.getBoundingClientRect().left;
      chart.setCursor({ left: Math.min(Math.max(left, 0), chart.over.clientWidth), top: 0 });
    });
  }
  canvas.addEventListener("keydown", (event) => {
    const at = chart.cursor.idx ?? x.length;
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: x.length }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    reach = 0;
    legend.above.ariaLive = "polite";
    chart.setCursor({ left: chart.valToPos(x[Math.min(Math.max(to, 0), x.length - 1)], "x"), top: 0 });
  });
}

// The highest of any line's values at each index.
function highestAt(rows, index) {
  return Math.max(...rows.map((values) => values[index] ?? -Infinity));
}

// The `top` that holds everything, the lines' `peak`, and if that is a spike the top to `cut` it at.
function scaleOf(lines, band, from = 0, to = lines[0]?.values.length - 1, leastTop) {
  const ranked = (rows) => {
    const all = Array.from({ length: Math.max(to - from + 1, 0) || 0 }, (_, i) => highestAt(rows, from + i));
    return all.filter(Number.isFinite).sort((a, b) => b - a);
  };
  const major = ranked(lines.filter((line) => !line.minor).map((line) => line.values));
  const all = ranked([...lines.map((line) => line.values), ...(band ? [band.high] : [])]);
  const few = Math.ceil(SPIKE.share * major.length);
  const top = Math.max(all[0] ?? 0, leastTop);
  const cut = Math.max(1.25 * all[few], leastTop);
  const isSpike = major.length >= 12 && major[0] > SPIKE.ratio * major[few] && major[0] > 1.5 * cut;
  // Smoke that is arriving looks like a spike at the chart's end.
  const goesOn = lines.some((line) => line.values.findLast((value) => value != null) > cut);
  return { top, peak: major[0], cut: isSpike && !goesOn ? cut : null };
}

// A finger is far wider than an hour of a long chart.
function snapped(chart, left, reach, lines) {
  if (left < 0 || !reach) return left;
  const rows = lines.filter((line) => !line.minor).map((line) => line.values);
  const under = chart.posToIdx(left);
  let best = under;
  for (let i = chart.posToIdx(left - reach); i <= chart.posToIdx(left + reach); i++) {
    if (highestAt(rows, i) > highestAt(rows, best)) best = i;
  }
  return highestAt(rows, best) > SNAP.ratio * highestAt(rows, under) ? chart.valToPos(chart.data[0][best], "x") : left;
}

// Above the chart, a key for each line with its value at the cursor. Below it, the marks' keys.
function legendFor({ x, xLabel, lines, band }, { format }, chosen, redraw) {
  const keys = lines.map((line) => {
    const made = key(line, lines.length > 1 ? "button" : "span");
    if (lines.length === 1) return made;
    Object.assign(made, { title: say("toggleLine"), ariaPressed: !chosen.hidden.has(line.label) });
    made.addEventListener("click", () => {
      if (!chosen.hidden.delete(line.label)) chosen.hidden.add(line.label);
      made.ariaPressed = !chosen.hidden.has(line.label);
      redraw();
    });
    return made;
  });
  const bandKey = band && key(band, "span", "band");
  const time = element("time");
  const reason = element("p", { className: "reason" });
  const peak = element("button", { className: "link", hidden: true });
  peak.addEventListener("click", () => {
    chosen.wholeScale = !chosen.wholeScale;
    redraw();
  });
  const used = MARKS.filter((mark) => lines.some((line) => line.marks?.includes(mark)));
  const markKeys = used.map((mark) => element("span", {}, element("i", { className: mark }), say(mark)));
  return {
    above: element("div", { className: "readout" }, ...keys, bandKey ?? "", time),
    below: element("div", { className: "marks" }, ...markKeys, peak, used.length ? reason : ""),
    offerPeak(value) {
      peak.hidden = !value;
      peak.textContent = chosen.wholeScale ? say("cutScale") : say("wholeScale", { value });
    },
    read(index) {
      const value = (values) => (index == null ? "" : format(values[index]));
      lines.forEach((line, i) => {
        keys[i].lastChild.textContent = value(line.values) + (line.marks?.[index] === "in_doubt" ? "?" : "");
      });
      if (band) bandKey.lastChild.textContent = band.low[index] == null ? "" : `${value(band.low)}–${value(band.high)}`;
      time.textContent = index == null ? "" : xLabel(x[index]);
      const reasons = lines.filter((line) => line.marks?.[index] && !chosen.hidden.has(line.label)).map((line) => {
        const why = line.explain(index).join(" ") || `${say(line.marks[index])}.`;
        return band || lines.at(-1).minor ? why : `${line.label}: ${why}`;
      });
      reason.textContent = reasons.join(" ");
    },
  };
}

// The swatch repeats the line's dashes, so that it does not rely on colour.
function key(line, tag, className = "") {
  const swatch = element("i", { className });
  swatch.style.color = colour(line.colour);
  if (line.dash) {
    let at = 0;
    const stops = line.dash.map((length, i) => `${i % 2 ? "#0000" : "currentColor"} ${at}px ${(at += length)}px`);
    swatch.style.background = `repeating-linear-gradient(90deg, ${stops})`;
  }
  return element(tag, { className: "key" }, swatch, line.label, element("b"));
}

function series({ line, values, faint }, show) {
  const stroke = colour(line.colour) + (faint ? "55" : "");
  // A value between two gaps has no line, so it gets a dot.
  const dots = values.flatMap((value, i) => (value != null && values[i - 1] == null && values[i + 1] == null ? [i] : []));
  return {
    show,
    stroke,
    width: line.width ?? 2,
    dash: line.dash?.map((length) => length * devicePixelRatio),
    points: { show: false, filter: dots, size: 4, fill: stroke },
  };
}

function timeTick(stepS, timeZone) {
  return (seconds) => {
    const time = new Date(seconds * 1000);
    if (stepS >= 28 * DAY_S) return formatTime(time, "month", timeZone);
    return formatTime(time, stepS >= DAY_S || time.getHours() === 0 ? "day" : "clock", timeZone);
  };
}
