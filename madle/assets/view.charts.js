// The pictures. Positions across are percentages, so they fit any screen or paper without being measured.

import { html, svg } from "./view.dom.js";
import { bandText, clock } from "./view.words.js";

const SHORTEST_AXIS = 30; // seconds
const TICK_SECONDS = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const MOST_TICKS = 6;
const TREND_HEIGHT = 150;
const LANE_HEIGHT = 26;

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const shareOf = (value, [lowest, highest]) => (value - lowest) / (highest - lowest);
const label = (attributes, text) => svg("text", { "text-anchor": "middle", ...attributes }, String(text));

export function axisSeconds(results) {
  return Math.max(results.seconds, SHORTEST_AXIS);
}

function cutOffs({ range, bands }) {
  return [...new Set([range[0], ...Object.values(bands), range[1]])];
}

/** The scale with its bands, and on it the estimate inside its interval. That of unfamiliar audio fills the scale. */
export function gauge(target, estimate) {
  const scale = target.range;
  const at = (value) => percent(shareOf(value, scale));
  const { value, interval } = estimate.scores[target.name];
  const [low, high] = interval.map((end) => shareOf(end, scale));
  const edges = cutOffs(target);
  const bands = Object.entries(target.bands).map(([name, lowest]) => {
    const x = at((lowest + (edges.find((edge) => edge > lowest) ?? lowest)) / 2);
    return bandText(name)
      .split(" ")
      .map((word, line) => label({ x, y: 68 + 13 * line, class: "band-name" }, word));
  });
  const description = Object.entries(target.bands).map(([name, lowest]) => `${bandText(name)} from ${lowest}`);
  return svg(
    "svg",
    {
      class: "gauge",
      height: bands.length ? 86 : 58,
      role: "img",
      "aria-label": [`The scale, ${scale.join(" to ")}`, ...description].join("; "),
    },
    svg("rect", { class: "track", y: 18, width: "100%", height: 12, rx: 6 }),
    svg("rect", { class: "interval", x: percent(low), y: 18, width: percent(high - low), height: 12, rx: 6 }),
    edges.map((edge) => [
      svg("line", { class: "tick", x1: at(edge), x2: at(edge), y1: 33, y2: 38 }),
      label({ x: at(edge), y: 52 }, edge),
    ]),
    target.cut_off != null && [
      svg("line", { class: "cut-off", x1: at(target.cut_off), x2: at(target.cut_off), y1: 12, y2: 38 }),
      label({ x: at(target.cut_off), y: 8 }, "cut-off"),
    ],
    bands,
    svg("circle", { class: "point", cx: at(value), cy: 24, r: 8 }),
  );
}

function overTime(attributes, height, seconds, ...children) {
  const step = TICK_SECONDS.find((every) => seconds / every < MOST_TICKS) ?? TICK_SECONDS.at(-1);
  const times = Array.from({ length: Math.floor(seconds / step) + 1 }, (_, index) => index * step);
  const picture = svg(
    "svg",
    { height: height + 40, role: "img", ...attributes },
    children,
    times.map((time) => label({ x: percent(time / seconds), y: height + 17 }, clock(time))),
    label({ x: "50%", y: height + 35, class: "axis-title" }, "Time in the interview (minutes:seconds)"),
  );
  return html("div", { class: "chart" }, picture);
}

/** Shapes whose x is in seconds. */
function stretched(seconds, height, ...shapes) {
  return svg(
    "svg",
    { width: "100%", height, viewBox: `0 0 ${seconds} ${height}`, preserveAspectRatio: "none" },
    shapes,
  );
}

/** On the whole scale, so that noise does not look like change. */
export function trend(target, results) {
  const { estimates, standing } = results;
  const [scale, seconds] = [target.range, axisSeconds(results)];
  const y = (value) => (TREND_HEIGHT * (1 - shareOf(value, scale))).toFixed(1);
  const point = (estimate, value) => `${estimate.audio_seconds},${y(value)}`;
  const ends = (side) => estimates.map((estimate) => point(estimate, estimate.scores[target.name].interval[side]));
  const line = estimates.map((estimate) => point(estimate, estimate.scores[target.name].value));
  return overTime(
    { "aria-label": `The ${target.title} estimate over time, inside its 90% interval` },
    TREND_HEIGHT,
    seconds,
    cutOffs(target).map((edge) => [
      svg("line", { class: edge === target.cut_off ? "cut-off" : "grid", x1: 0, x2: "100%", y1: y(edge), y2: y(edge) }),
      label({ x: -8, y: y(edge), dy: 4, "text-anchor": "end" }, edge),
    ]),
    label(
      { transform: `translate(-42 ${TREND_HEIGHT / 2}) rotate(-90)`, class: "axis-title" },
      `${target.title} estimate`,
    ),
    stretched(
      seconds,
      TREND_HEIGHT,
      svg("polygon", { class: "band", points: [...ends(0), ...ends(1).reverse()].join(" ") }),
      svg("polyline", { class: "line", points: line.join(" ") }),
    ),
    svg("circle", {
      class: "point",
      cx: percent(standing.audio_seconds / seconds),
      cy: y(standing.scores[target.name].value),
      r: 5,
    }),
  );
}

/** A lane for each person, and one for `retrieved`, which holds a list of spans for each segment. */
export function timeline(results, retrieved) {
  const seconds = axisSeconds(results);
  const top = (lane) => lane * LANE_HEIGHT + 4;
  const bars = (spans, lane) => spans.map(([start, end]) => `M${start} ${top(lane)}H${end}v18H${start}z`).join("");
  const people = ["participant", "interviewer"];
  const names = ["Participant", "Interviewer", "Retrieved"];
  return overTime(
    { class: "timeline", "aria-label": "When each person spoke, and the speech that the model retrieved" },
    names.length * LANE_HEIGHT,
    seconds,
    names.map((name, lane) => [
      label({ x: -8, y: top(lane) + 13, "text-anchor": "end" }, name),
      svg("rect", {
        class: "lane",
        y: top(lane),
        width: "100%",
        height: 18,
        rx: 3,
        "data-lane": people[lane] ?? "retrieved",
      }),
    ]),
    stretched(
      seconds,
      names.length * LANE_HEIGHT,
      people.map((who, lane) => svg("path", { class: who, d: bars(results.speech[who], lane) })),
      svg("path", { class: "moment", d: bars(retrieved.flat(), people.length) }),
    ),
  );
}
