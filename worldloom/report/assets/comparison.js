// Several runs, in groups that share their settings.

function comparisonPage() {
  const { groups } = report;
  const metrics = unique(groups.flatMap((group) => Object.keys(group.curves)));
  const plotted = inMetricOrder(metrics).filter((metric) => !UNPLOTTED_METRICS.includes(metric));
  const series = (metric) =>
    groups.map((group, i) => ({ name: groupName(group), colour: colour(i), points: group.curves[metric] ?? [] }));
  return [
    groupsCard(),
    html("div.cards", plotted.map((metric) => chartCard(metric, series(metric), "cumulative steps"))),
    note(
      "Each point is one round of the train split: the mean over a group's seeds, at their mean number ",
      "of steps so far. Bands are 95% intervals by Student's t. One seed gives no interval, and a seed ",
      "that was run twice counts once.",
    ),
    runsCard(),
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

function groupsCard() {
  const { groups, keys } = report;
  const latest = (group, metric) => {
    const point = group.curves[metric]?.at(-1);
    if (point?.high == null) return percent(point?.y);
    const [low, high] = [point.low, point.high].map((end) => percent(clamp(end, 0, 1)));
    return `${percent(point.y)} (${low} to ${high})`;
  };
  const rows = groups.map((group, i) => [
    swatch(colour(i)), ...group.values.map((value) => value ?? NOTHING),
    group.seeds, latest(group, "success"), latest(group, "coverage"),
  ]);
  const heads = ["", ...keys, "seeds", "final success", "final coverage"];
  return card(
    keys.length ? "Groups, by the keys that differ" : "One group: the runs share their settings",
    table(heads, rows, keys.length + 1),
  );
}

function runsCard() {
  const rows = report.groups.flatMap((group, i) =>
    group.runs.map((run) => [
      swatch(colour(i)), run.name, run.url, stateTag(run), run.seed, run.rounds, number(run.steps),
    ]),
  );
  return card("Runs", table(["", "name", "location", "", "seed", "rounds", "steps"], rows, 4));
}
