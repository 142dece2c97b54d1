// What the curriculum decided in each round, and why.

const MOST_DECISIONS = 300;

const allDecisions = () => report.rounds.flatMap((round) => round.decisions ?? []);

function curriculumPage() {
  const decisions = allDecisions();
  const rows = decisions.slice(-MOST_DECISIONS).map((decision) => [
    decision.round,
    tag(decision.kind, decision.kind === "stop" ? "bad" : "accent"),
    [decision.environment, decision.difficulty].filter(Boolean).join(", ") || "all",
    decision.choice,
    decision.reason,
  ]);
  return [
    html("div.cards", difficultyChart() ?? roundCharts(["horizon"]), roundCharts(["success"]), validationChart()),
    card(
      "Decisions",
      table(["round", "", "for", "choice", "reason"], rows, Infinity),
      rows.length < decisions.length && note("Earlier ones are in the run's decisions table."),
    ),
  ];
}

// Nothing, unless horizons differ by difficulty.
function difficultyChart() {
  const points = report.rounds.flatMap(({ round, difficulties }) =>
    Object.entries(difficulties ?? {}).flatMap(([environment, grades]) =>
      Object.entries(grades).map(([grade, y]) => ({ name: `${environment}, ${grade}`, x: round, y }))),
  );
  const lines = unique(points.map((point) => point.name)).map((name, i) => ({
    name, colour: colour(i), points: points.filter((point) => point.name === name),
  }));
  return chartCard("horizon", lines, "round");
}
