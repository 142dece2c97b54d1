// Line charts. A series is {name, colour, points}, and a point {x, y} with perhaps {low, high}.

const CHART = { width: 420, height: 220, left: 48, right: 18, top: 12, bottom: 42 };
const SHARES = new Set(["success", "coverage", "accuracy"]);
const LEADING_METRICS = ["validation_success", "success", "horizon", "coverage"];
// Budgets and by-products, whose curves would say little.
const UNPLOTTED_METRICS = ["episodes", "steps", "samples", "usable_nodes", "inferred_edges"];

const isShare = (metric) => metric.split(/[/_]/).some((part) => SHARES.has(part));
const metricFormat = (metric) => (isShare(metric) ? percent : number);
const compact = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

function inMetricOrder(metrics) {
  return unique([...LEADING_METRICS.filter((name) => metrics.includes(name)), ...metrics]);
}

// Round values that enclose a range.
function ticks(low, high, smallestStep) {
  const rough = Math.max((high - low || 1) / 5, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

function axis(values, smallestStep, from, to) {
  const marks = ticks(Math.min(...values), Math.max(...values), smallestStep);
  const at = (value) => from + ((to - from) * (value - marks[0])) / (marks.at(-1) - marks[0]);
  return { marks, at };
}

function lineChart(metric, series, across) {
  const { width, height, left, right, top, bottom } = CHART;
  const points = series.flatMap((line) => line.points);
  const format = metricFormat(metric);
  const bounded = (value) => (isShare(metric) ? clamp(value, 0, 1) : value);
  const heights = points.flatMap((p) => [p.y, bounded(p.low ?? p.y), bounded(p.high ?? p.y)]);
  const x = axis(points.map((point) => point.x), 1, left, width - right);
  const y = axis([0, ...heights], heights.every(Number.isInteger) && !isShare(metric) ? 1 : 0, height - bottom, top);
  const path = (line, key) => line.map((p) => `${x.at(p.x)},${y.at(bounded(p[key] ?? p.y))}`);

  const dot = (name, point) => {
    const [cx, low, high] = [x.at(point.x), bounded(point.low), bounded(point.high)];
    const hasInterval = point.low != null;
    const interval = hasInterval ? ` (${format(low)} to ${format(high)}, ${point.over ?? `${point.seeds} seeds`})` : "";
    const label = `${name}: ${format(point.y)}${interval} at ${across} ${number(point.x)}`;
    return [
      hasInterval && svg("line.interval", { x1: cx, x2: cx, y1: y.at(low), y2: y.at(high) }),
      svg("circle", { cx, cy: y.at(point.y), r: points.length > 60 ? 2 : 4 }, svg("title", label)),
    ];
  };
  const curve = ({ name, colour, points }) =>
    svg(
      "g.series",
      { style: `color: ${colour}` },
      svg("polygon.band", { points: [...path(points, "low"), ...path(points, "high").reverse()].join(" ") }),
      svg("polyline", { points: path(points, "y").join(" ") }),
      points.map((point) => dot(name, point)),
    );
  const level = (value) => [
    svg("line.rule", { x1: left, x2: width - right, y1: y.at(value), y2: y.at(value) }),
    svg("text.level", { x: left - 8, y: y.at(value) + 4 }, isShare(metric) ? percent(value) : compact(value)),
  ];
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${words(metric)} by ${across}` },
    y.marks.map(level),
    x.marks.map((value) => svg("text", { x: x.at(value), y: height - bottom + 18 }, compact(value))),
    svg("text", { x: (left + width - right) / 2, y: height - 4 }, across),
    series.map(curve),
  );
}

const swatch = (colour) => html("i.swatch", { style: `background: ${colour}` });

// Nothing, for a metric that no series has.
function chartCard(metric, series, across, title = words(metric)) {
  const drawn = series.filter((line) => line.points.length);
  if (!drawn.length) return null;
  const legend = drawn.map((line) => html("span", swatch(line.colour), line.name));
  const chart = lineChart(metric, drawn, across);
  return card(title, chart, drawn.length > 1 && html("div.legend", legend));
}
