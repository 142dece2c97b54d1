// Faults and their tracebacks.

function faultsPage() {
  const { faults, totals } = report;
  if (!faults.length) return empty("There are no faults to show.");
  return [note(`${faults.length} of ${counted(totals.faults, "fault")}`), faults.map(faultCard)];
}

function faultCard(fault) {
  const place = report.episodes.findIndex((episode) => episode.episode === fault.episode);
  const episode = place < 0 ? fault.episode : html("a", { href: `#episodes/${place}` }, fault.episode);
  const labels = ["stage", "round", "environment", "scene", "task"].map((name) => [name, fault[name]]);
  const known = [...labels, ["episode", episode]].filter(([, value]) => value != null);
  return html("section.card", facts(known), faultBlock(fault));
}
