// Several runs, in groups that share their settings.

function comparisonPage() {
  const { groups } = report;
  const metrics = unique(groups.flatMap((group) => Object.keys(group.curves)));
  const plotted = inMetricOrder(metrics).filter((metric) => !UNPLOTTED_METRICS.includes(metric));
  const series = (metric) =>
    groups.map((group, i) => ({ name: groupName(group), colour: colour(i), points: group.curves[metric] ?? [] }));
  return [
    groupsCard(),
    runsCard(),
    html("div.cards", plotted.map((metric) => chartCard(metric, series(metric), "cumulative steps", ["success", "coverage"].includes(metric) ? resultName(metric) : undefined))),
    note(
      "Each point is one round: the mean over a group's seeds, at their mean number ",
      "of steps so far. Bands are 95% intervals by Student's t. One seed gives no interval, and a seed ",
      "that was run twice counts once.",
    ),
    settingsCard(),
  ];
}

// The values of as few of the differing keys as tell the groups apart.
function groupName(group) {
  const { groups, keys } = report;
  const distinct = (places) => unique(groups.map((g) => JSON.stringify(places.map((i) => g.values[i])))).length;
  const telling = keys.reduce((kept, _, i) => (distinct([...kept, i]) > distinct(kept) ? [...kept, i] : kept), []);
  const named = telling.filter((i) => group.values[i] != null);
  return named.map((i) => `${keys[i].split(".").slice(-2).join(".")}=${group.values[i]}`).join(", ") || "defaults";
}

// Held-out results come first.
function resultMetrics() {
  const measured = (metric) => report.groups.some((group) => group.curves[metric]?.length);
  return ["validation_success", "validation_accuracy", "success", "coverage"].filter(measured);
}

const resultName = (metric) => (metric.startsWith("validation") ? words(metric) : `train ${metric}`);
const result = (value, basis) => html("span.result", value, html("small", basis));

// Of the rounds that the most seeds have measured, the last.
function groupResult(group, metric) {
  const points = group.curves[metric] ?? [];
  const point = points.findLast(({ seeds }) => seeds === Math.max(...points.map((each) => each.seeds)));
  if (!point) return NOTHING;
  const interval = point.high == null ? "" : ` (${[point.low, point.high].map((end) => percent(clamp(end, 0, 1))).join(" to ")})`;
  const seeds = point.seeds < group.seeds ? `${point.seeds} of ${group.seeds} seeds` : counted(point.seeds, "seed");
  return result(`${percent(point.y)}${interval}`, `round ${point.round}, ${seeds}`);
}

function groupsCard() {
  const metrics = resultMetrics();
  const rows = report.groups.map((group, i) => [
    html("span.name", swatch(colour(i)), groupName(group)), ...metrics.map((metric) => groupResult(group, metric)),
  ]);
  return card("Results", table(["group", ...metrics.map(resultName)], rows, Infinity));
}

function runsCard() {
  const metrics = resultMetrics();
  const own = ({ last }, metric) => (last[metric] ? result(percent(last[metric].y), `round ${last[metric].round}`) : NOTHING);
  const rows = report.groups.flatMap((group, i) =>
    group.runs.map((run) => [
      html("span.name", { title: run.url }, swatch(colour(i)), run.name), run.seed,
      ...metrics.map((metric) => own(run, metric)), stateTag(run), number(run.steps), run.url,
    ]),
  );
  return card("Runs", table(["run", "seed", ...metrics.map(resultName), "", "steps", "location"], rows, Infinity));
}

function settingsCard() {
  const { groups, keys } = report;
  const rows = keys.map((key, i) => [key, ...groups.map((group) => group.values[i] ?? NOTHING)]);
  return keys.length > 0 && card("Settings that differ", table(["key", ...groups.map((_, i) => swatch(colour(i)))], rows, Infinity));
}
