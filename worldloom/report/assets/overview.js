// The first page: totals, curves, and what was dropped or left out.

const TOTALS = ["scenes", "episodes", "steps", "frames", "nodes", "edges", "samples", "faults"];
const SPLITS = ["train", "validation", "test"];
const MOST_TABLE_ROUNDS = 50;

function overviewPage() {
  const { totals, run, focus } = report;
  const tiles = TOTALS.map((name) =>
    html(name === "faults" && totals.faults ? "div.total.bad" : "div.total",
      html("strong", number(totals[name])), html("span", name)),
  );
  return [
    focus.round != null && note(
      `Totals are of round ${focus.round}, except for scenes, nodes and edges. Curves are of the whole run.`,
    ),
    !run.complete && note(`This run is unfinished. Its last activity: ${run.activity || "none"}.`),
    stopCard(),
    collapseWarnings(),
    html("div.totals", tiles),
    html("div.cards", roundCharts(LEADING_METRICS)),
    html("div.cards", stopReasonsCard(), datasetsCard(), droppedCard()),
    roundsCard(),
    html("div.cards", roundCharts(otherMetrics())),
    html("div.cards", !report.served && leftOutCard(), recipeCard()),
  ];
}

// Those that a curve is worth drawing for, whatever stage measured them.
function otherMetrics() {
  const plain = [...LEADING_METRICS, ...UNPLOTTED_METRICS];
  const all = unique(report.rounds.flatMap((round) => Object.keys(round.metrics)));
  const elsewhere = (metric) => metric.includes("/") || DIAGNOSED.some((name) => metric.endsWith(name));
  return all.filter((metric) => !plain.includes(metric) && !elsewhere(metric));
}

// One curve for each environment where rounds tell them apart, and else one for all.
function roundCharts(metrics) {
  const environments = unique(report.rounds.flatMap((round) => Object.keys(round.horizons)));
  const points = (valueOf) =>
    report.rounds.map((round) => ({ x: round.round, y: valueOf(round) })).filter((p) => Number.isFinite(p.y));
  return metrics.map((metric) => {
    const each = environments.map((name, i) => ({
      name,
      colour: colour(i),
      points: points((r) => (metric === "horizon" ? r.horizons[name] : r.environments[name]?.[metric])),
    }));
    const whole = { name: "all", colour: colour(0), points: points((round) => round.metrics[metric]) };
    return chartCard(metric, each.some((line) => line.points.length) ? each : [whole], "round");
  });
}

function stopReasonsCard() {
  const reasons = Object.entries(report.stop_reasons);
  const all = sum(reasons.map(([, count]) => count));
  const rows = reasons.map(([reason, count]) => [
    words(reason), html("meter", { value: count / all }), number(count), percent(count / all),
  ]);
  const heads = ["reason", "", "episodes", "share"];
  return card("How episodes stopped", rows.length ? table(heads, rows, 2) : empty("No episodes yet."));
}

function datasetsCard() {
  const rows = report.datasets.map(({ name, splits }) => [
    html("a", { href: address("samples", [], { dataset: name }) }, name), auditLink(name), ...SPLITS.map((split) => number(splits[split] ?? 0)),
  ]);
  return card("Datasets", rows.length ? table(["name", "audit", ...SPLITS], rows, 2) : empty("No samples."));
}

function droppedCard() {
  const rows = report.dropped.map(({ what, why, count }) => [what, why, number(count)]);
  return card("Dropped", rows.length ? table(["what", "why", "count"], rows, 2) : empty("Nothing."));
}

function roundsCard() {
  const rounds = report.rounds.slice(-MOST_TABLE_ROUNDS);
  const metrics = ["episodes", "steps", "success", "reward", "nodes", "observed_edges", "inferred_edges", "coverage", "samples"];
  const rows = rounds.map((round) => [
    round.round,
    unique(Object.values(round.horizons)).join(", "),
    ...metrics.map((metric) => metricFormat(metric)(round.metrics[metric])),
  ]);
  return rows.length > 0 && card(
    "Train split, by round",
    table(["round", "horizon", ...metrics.map(words)], rows),
    rounds.length < report.totals.rounds && note(`${rounds.length} of ${number(report.totals.rounds)} rounds.`),
  );
}

function leftOutCard() {
  const nodes = sum(report.scenes.map((scene) => scene.nodes.length));
  const rows = ["scenes", "nodes", "episodes", "samples", "faults"].map((name) => {
    const shown = name === "nodes" ? nodes : report[name].length;
    const all = report.totals[name] + (report.totals[`other_${name}`] ?? 0);
    return [name, number(shown), number(Math.max(0, all - shown))];
  });
  return card(
    "In this report",
    table(["", "shown", "left out"], rows),
    note("Totals and curves count everything. To reach any row, run ", html("code", "worldloom report RUN --serve"), "."),
  );
}

function recipeCard() {
  const { run, changed_keys: changed } = report;
  return card(
    "Run",
    facts([
      ["location", run.url],
      ["digest", run.digest],
      ...run.from.map((url) => ["starts from", url]),
      ...(changed.length ? [["changed on the way", changed.join(", ")]] : []),
    ]),
    html("details", html("summary", "Recipe"), html("pre", report.recipe)),
  );
}
