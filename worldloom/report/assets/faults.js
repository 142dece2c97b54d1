// Faults and their tracebacks.

function faultsPage() {
  const { faults, totals } = report;
  if (!faults.length) return [stopCard(), empty("There are no faults to show.")];
  return [stopCard(), note(`${faults.length} of ${counted(totals.faults, "fault")}`), faults.map(faultCard)];
}

function stopCard() {
  const { stop, complete } = report.run;
  return stop && !complete && card("Why the run stopped", html("pre.stop", stop.message));
}

function faultCard(fault) {
  const labels = ["stage", "round", "environment", "scene", "task"].map((name) => [name, fault[name]]);
  const episode = ["episode", fault.episode && rowLink("episodes", fault.episode)];
  return html("section.card", facts([...labels, episode].filter(([, value]) => value != null)), faultBlock(fault));
}
