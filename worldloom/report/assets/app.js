// The header, and the choice of a page by the address: #page/item/part.

const PAGES = new Map(
  report.groups
    ? [["comparison", comparisonPage]]
    : [
        ["overview", overviewPage],
        ...(hasMeasurements() ? [["policy", policyPage]] : []),
        ...(allDecisions().length ? [["curriculum", curriculumPage]] : []),
        ["scenes", scenesPage],
        ["episodes", episodesPage],
        ["samples", samplesPage],
        ...(report.audits.length ? [["audit", auditPage]] : []),
        ["faults", faultsPage],
      ],
);

const stateTag = (run) => (run.complete ? tag("complete", "good") : tag("unfinished", "bad"));

function logo() {
  const threads = [5, 12, 19].map((at) => svg("path", { d: `M${at},2 V22 M2,${at} H22` }));
  const knots = [[5, 19], [12, 12], [19, 5]].map(([cx, cy]) => svg("circle", { cx, cy, r: 3.2 }));
  return svg("svg.logo", { viewBox: "0 0 24 24" }, threads, knots);
}

function header(current) {
  const focus = Object.entries(report.focus ?? {}).filter(([, value]) => value != null);
  const tabs = [...PAGES.keys()].map((name) =>
    html("a", { href: `#${name}`, "aria-current": name === current }, name),
  );
  return [
    html("span.brand", logo(), "Worldloom"),
    html("h1", report.title),
    report.run && stateTag(report.run),
    focus.map(([name, value]) => tag(`${name} ${value}`, "accent")),
    html("nav.tabs", tabs),
  ];
}

function firstPage() {
  if (report.focus?.episode) return "episodes";
  return report.focus?.scene ? "scenes" : [...PAGES.keys()][0];
}

function showPage() {
  const [asked, ...parts] = location.hash.slice(1).split("/");
  const name = PAGES.has(asked) ? asked : firstPage();
  const scrolled = document.querySelector(".items")?.scrollTop;
  fill(document.querySelector("header"), header(name));
  fill(document.querySelector("main"), PAGES.get(name)(...parts));
  document.querySelector(".items")?.scrollTo(0, scrolled);
  document.querySelector(".item[aria-current]")?.scrollIntoView({ block: "nearest" });
  scrollTo(0, 0);
}

addEventListener("hashchange", showPage);
showPage();
