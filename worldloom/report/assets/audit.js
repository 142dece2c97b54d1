// Each dataset's audit: baselines against their chance levels, balance, duplicates and measures.

const VERDICT_TONES = { flagged: "bad", passed: "good" };

const verdictTag = ({ verdict }) => tag(verdict, VERDICT_TONES[verdict]);

function auditLink(name) {
  const audit = report.audits.find((candidate) => candidate.name === name);
  return audit ? html("a", { href: "#audit" }, verdictTag(audit)) : NOTHING;
}

function auditPage() {
  const flaggedFirst = [...report.audits].sort((a, b) => (b.flags.length > 0) - (a.flags.length > 0));
  return [
    note(
      "Each baseline ignores a part of the question, and so should score no better than chance. ",
      "A bar is a 95% interval, and a line is the chance level. All rounds and splits count.",
    ),
    html("div.cards.audits", flaggedFirst.map(auditCard)),
  ];
}

function auditCard(audit) {
  return html(
    "section.card.audit",
    html("div.heading", html("h1", audit.name), verdictTag(audit)),
    audit.flags.length > 0 && html("div.fault", audit.flags.map((flag) => html("p", flag))),
    audit.slices.map(sliceParts),
    html("div", audit.remarks.map((remark) => note(remark))),
    audit.quick_samples && note(
      `Baselines ran on ${counted(audit.quick_samples, "sample")}. `, html("code", "worldloom audit"), " takes more.",
    ),
  );
}

function sliceParts({ environment, question, form, questions, answers, distinct_answers, baselines }) {
  const shares = Object.entries(answers).map(([answer, share]) => `${answer} ${percent(share)}`);
  const rows = baselines.map((baseline) => [
    html(baseline.flagged ? "strong.bad" : "span", baseline.name, baseline.metric !== "accuracy" && ` (${baseline.metric})`),
    intervalBar(baseline), percent(baseline.value), span(baseline, percent), percent(baseline.chance),
  ]);
  return [
    html("h2", [environment, question, form, counted(questions, "question")].filter(Boolean).join(" · ")),
    note(counted(distinct_answers, "different answer"), shares.length > 0 && `: ${shares.join(", ")}`),
    rows.length > 0 && table(["baseline", "", "score", "95% interval", "chance"], rows, 2),
  ];
}

function intervalBar({ low, high, chance, flagged }) {
  return svg(
    flagged ? "svg.interval.bad" : "svg.interval.accent",
    { viewBox: "0 0 100 12", "aria-hidden": true },
    svg("rect.track", { y: 3, width: 100, height: 6 }),
    svg("rect", { x: 100 * low, y: 3, width: 100 * (high - low), height: 6 }),
    svg("path", { d: `M${100 * chance},0 v12` }),
  );
}
