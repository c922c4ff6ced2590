// What a chart shows beside its lines: marked hours, peaks that are cut off, its unit and a limit.

import { colour } from "./common.js";

export const MARKS = ["in_doubt", "excluded", "flagged"];
const TINTS = { in_doubt: "warn-well", excluded: "line" };
const LANE = { height: 3, pitch: 5 };

export function shade(chart, from, to, tint) {
  fillSpan(chart, from, to, chart.bbox.top, chart.bbox.height, colour(tint));
}

// Each line's marks get a lane under the chart, which ends with the line's colour. With only
// one such line, they tint the chart too.
export function drawMarks(chart, lines) {
  const [x] = chart.data;
  const half = (x[1] - x[0] || 1) / 2;
  const markable = lines.filter((line) => line.marks);
  markable.filter((line) => line.marks.some(Boolean)).forEach((line, lane) => {
    const top = chart.bbox.top + chart.bbox.height + (3 + lane * LANE.pitch) * devicePixelRatio;
    if (markable.length > 1) {
      chart.ctx.save();
      chart.ctx.fillStyle = colour(line.colour);
      chart.ctx.fillRect(chart.bbox.left + chart.bbox.width + 4 * devicePixelRatio, top, 12 * devicePixelRatio, LANE.height * devicePixelRatio);
      chart.ctx.restore();
    }
    for (const { mark, first, last } of runs(line.marks)) {
      const [from, to] = [x[first] - half, x[last] + half];
      if (markable.length === 1 && TINTS[mark]) shade(chart, from, to, TINTS[mark]);
      fillSpan(chart, from, to, top, LANE.height * devicePixelRatio, colour(mark));
    }
  });
}

function* runs(marks) {
  for (let first = 0, last = 0; first < marks.length; first = ++last) {
    while (marks[last + 1] === marks[first]) last++;
    if (marks[first]) yield { mark: marks[first], first, last };
  }
}

// At least two pixels wide, so that one hour shows in a long chart.
function fillSpan(chart, from, to, top, height, fill) {
  const { ctx, bbox } = chart;
  const [left, right] = [from, to].map((at) => Math.min(Math.max(chart.valToPos(at, "x", true), bbox.left), bbox.left + bbox.width));
  if (left === right) return;
  ctx.save();
  ctx.fillStyle = fill;
  ctx.fillRect(left, top, Math.max(right - left, 2 * devicePixelRatio), height);
  ctx.restore();
}

// An arrowhead over each value that is above the chart.
export function drawPeaks(chart, lines) {
  const { ctx, bbox, scales } = chart;
  const size = 4 * devicePixelRatio;
  const [from, to] = chart.series[0].idxs;
  ctx.save();
  for (const line of lines.filter((each) => !each.minor)) {
    ctx.fillStyle = colour(line.colour);
    for (let i = from; i <= to; i++) {
      if (!(line.values[i] > scales.y.max)) continue;
      const at = chart.valToPos(chart.data[0][i], "x", true);
      ctx.fill(new Path2D(`M${at - size} ${bbox.top}h${2 * size}l${-size} ${-1.6 * size}z`));
    }
  }
  ctx.restore();
}

// The unit above the axis, and the limit's line if it is in view.
export function drawLabels(chart, font, unit, limit) {
  const { ctx, bbox } = chart;
  const pixel = devicePixelRatio;
  ctx.save();
  ctx.font = font.replace("12", 12 * pixel);
  ctx.fillStyle = ctx.strokeStyle = colour("muted");
  ctx.textAlign = "left";
  ctx.textBaseline = "top";
  ctx.fillText(unit, 2 * pixel, pixel);
  if (limit && limit.value < chart.scales.y.max) {
    const y = chart.valToPos(limit.value, "y", true);
    ctx.lineWidth = pixel;
    ctx.setLineDash([2 * pixel, 4 * pixel]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.textAlign = "right";
    ctx.fillText(limit.label, bbox.left + bbox.width, y - 16 * pixel);
  }
  ctx.restore();
}
