// How the policy does: evaluations, the collapse diagnostic and training curves.

const measured = report.measurements;
const DIAGNOSED = ["mutual_information", "conditional_entropy", "retrieval_accuracy"];

const hasMeasurements = () =>
  [measured.evaluations, measured.scores, measured.diagnoses, Object.keys(measured.training)].some((part) => part.length);
const estimateAt = (x, row) => ({ x, y: row.value, low: row.low, high: row.high, over: counted(row.count, "sample") });
const span = (row, format) => `${format(row.low)} to ${format(row.high)}`;
const environmentsOf = (rows) => unique(rows.map((row) => row.environment)).filter(Boolean);

function policyPage() {
  const training = Object.entries(measured.training).map(([name, points]) =>
    chartCard(name, [{ name, colour: colour(0), points }], "optimiser step"),
  );
  return [
    collapseWarnings(),
    html("div.cards", validationChart(), accuracyChart(), training),
    environmentsOf(measured.diagnoses).map(diagnosisCards),
    measured.scores.toReversed().map(scoreCards),
    measured.evaluations.toReversed().map(evaluationCards),
  ];
}

// One line for each environment, with a point for each of its rows.
function environmentLines(rows, across) {
  return environmentsOf(rows).map((name, i) => ({
    name,
    colour: colour(i),
    points: rows.filter((row) => row.environment === name)
      .map((row) => estimateAt(across(row), row)).sort((a, b) => a.x - b.x),
  }));
}

const validationChart = () =>
  chartCard("validation_success", environmentLines(measured.validation, (row) => row.round), "round");

function accuracyChart() {
  const lines = unique(measured.accuracy.map((row) => row.condition.dataset)).map((name, i) => ({
    name,
    colour: colour(i),
    points: measured.accuracy.filter((row) => row.condition.dataset === name).map((row) => estimateAt(row.round, row)),
  }));
  return chartCard("validation_accuracy", lines, "round");
}

const OUTCOME_TONES = { right: "good", wrong: "bad" };

function scoreCards({ dataset, split, policy, round, unreadable, accuracies, baselines, replies }) {
  const heads = ["questions", "accuracy", "95% interval"];
  const estimate = (row) => [row.caption, number(row.count), percent(row.value), span(row, percent)];
  const withChance = baselines.map((row) => [...estimate(row), percent(row.condition.chance)]);
  const examples = replies.map((row) => [
    tag(row.outcome, OUTCOME_TONES[row.outcome]), row.reply, row.label, [rowLink("samples", row.sample), `, turn ${row.turn}`],
  ]);
  return [
    html("h2.part", `${policy} on the ${split} samples of ${dataset}, after round ${round}`),
    html("div.cards",
      card("Accuracy", table(["slice", ...heads], accuracies.map(estimate)),
        note(`${percent(unreadable)} of the replies are unreadable, and score 0.`)),
      withChance.length > 0 && card("Strongest baselines", table(["baseline", ...heads, "chance"], withChance)),
    ),
    html("div.cards", card("Some replies", table(["", "reply", "label", "sample"], examples, Infinity))),
  ];
}

function evaluationCards(rows) {
  const successes = rows.filter((row) => row.environment && ["success", "success_under"].includes(row.name));
  const main = (row) => successes.find((r) => r.name === "success" && r.environment === row.environment).condition;
  const isMain = (row) => ["horizon", "answers"].every((key) => row.condition[key] === main(row)[key]);
  const byLength = rows.filter((row) => row.name === "success_by_length" && isMain(row));
  const failures = address("episodes", [], { split: rows[0].split, round: rows[0].round, outcome: "failure" });
  const { policy, split, round } = rows[0];
  const conditions = successes.map((row) => [
    row.environment, conditionText(row.condition), number(row.count), percent(row.value), span(row, percent),
  ]);
  return [
    html("h2.part", `${policy} on the ${split} split, after round ${round}`),
    html("div.cards",
      successCurve(successes, "horizon", "answers", "horizon"),
      successCurve(successes, "answers", "horizon", "the answer that counts"),
      chartCard("success", environmentLines(byLength, (row) => row.condition.solution_length), "solution length", "Success by solution length"),
    ),
    html("div.cards",
      card("Success", table(["environment", "condition", "episodes", "success", "95% interval"], conditions, 2),
        html("a", { href: failures }, "Failed episodes")),
      effectsCard(rows),
    ),
  ];
}

// Against one part of the condition, with the other as in the main one.
function successCurve(successes, varied, held, across) {
  const main = (row) => successes.find((r) => r.name === "success" && r.environment === row.environment);
  const plain = successes.filter(({ condition }) => !condition.switches && !condition.difficulty);
  const rows = plain.filter((row) => row.condition[held] === main(row)?.condition[held]);
  const lines = environmentLines(rows, (row) => row.condition[varied]).filter((line) => line.points.length > 1);
  return chartCard("success", lines, across, `Success against ${varied === "answers" ? "check-again" : varied}`);
}

function conditionText({ horizon, answers, difficulty, switches }) {
  if (switches) return `with ${Object.keys(switches).filter((name) => switches[name]).join(", ") || "none"}`;
  return [`horizon ${horizon}`, answers > 1 && `${answers} answers`, difficulty].filter(Boolean).join(", ");
}

function effectsCard(rows) {
  const label = (row) => `${row.environment}: ${row.condition.of.join(" × ")}`;
  const pValue = (row) => rows.find((r) => r.name === "effect_p_value" && label(r) === label(row)).value;
  const effects = rows.filter((row) => row.name === "effect").map((row) => [
    label(row), number(row.count), percent(row.value), span(row, percent), pValue(row).toPrecision(2),
  ]);
  return effects.length > 0 && card("Effects of the switches", table(["", "pairs", "on success", "95% interval", "p"], effects));
}

const regimes = () => measured.diagnoses.filter((row) => row.name === DIAGNOSED[0]);
const isCollapse = (row) => measured.regimes[row.condition.regime]?.[1];

function collapseWarnings() {
  const last = regimes().at(-1)?.round;
  return regimes().filter((row) => row.round === last && isCollapse(row)).map(({ environment, condition }) =>
    html("p.warning", tag(condition.regime, "bad"),
      ` The ${condition.field} of ${environment} in round ${last}: ${measured.regimes[condition.regime][0]}.`),
  );
}

function diagnosisCards(environment) {
  const rows = measured.diagnoses.filter((row) => row.environment === environment);
  const fields = unique(rows.map((row) => row.condition.field));
  const of = (name, field) => rows.filter((row) => row.name === name && row.condition.field === field);
  const charts = DIAGNOSED.map((metric) => {
    const lines = fields.map((name, i) => ({
      name, colour: colour(i), points: of(metric, name).map((row) => estimateAt(row.round, row)),
    }));
    const chance = of("retrieval_chance_level", fields[0]).map((row) => ({ x: row.round, y: row.value }));
    if (metric === "retrieval_accuracy") lines.push({ name: "chance level", colour: "var(--faint)", points: chance });
    return chartCard(metric, lines, "round");
  });
  const named = unique(rows.map((row) => row.round)).slice(-MOST_TABLE_ROUNDS).map((round) => [
    round,
    ...fields.map((field) => {
      const row = of(DIAGNOSED[0], field).find((found) => found.round === round);
      return row ? tag(row.condition.regime, isCollapse(row) ? "bad" : "plain") : NOTHING;
    }),
  ]);
  return [
    html("h2.part", `Does the reasoning in ${environment} follow its input?`),
    html("div.cards", charts, card("Regime", table(["round", ...fields], named, Infinity))),
  ];
}
