// The header, and the choice of a page by the address.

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
    html("a", { href: `#${name}`, "aria-current": name === current, "data-key": `tab ${name}` }, name),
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
  const focused = ["episode", "sample", "scene"].find((name) => report.focus?.[name]);
  return focused ? `${focused}s` : [...PAGES.keys()][0];
}

let shown = {};
let visits = 0;

async function showPage() {
  const { page, parts, query } = currentAddress();
  const name = PAGES.has(page) ? page : firstPage();
  const place = address(name, [], query);
  const visit = ++visits;
  // Within one row only the turn or node changes, so a map keeps its zoom.
  if (shown.showPart && shown.place === place && shown.id === (parts[0] ?? shown.first)) return shown.showPart(parts[1]);
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", "true");
  const built = await Promise.resolve(PAGES.get(name)()).catch((error) => empty(`The run cannot be read: ${error.message}`));
  if (visit !== visits) return;
  const focused = document.activeElement?.dataset?.key;
  const list = document.querySelector(".items");
  const scrolled = shown.place === place && list ? [list.scrollLeft, list.scrollTop] : [0, 0];
  shown = { ...(built.content && built), place, first: parts[0] ? null : built.id };
  fill(document.querySelector("header"), header(name));
  fill(main, built.content ?? built).removeAttribute("aria-busy");
  shown.showPart?.(parts[1]);
  document.querySelector(".items")?.scrollTo(...scrolled);
  document.querySelector(".item[aria-current]")?.scrollIntoView({ block: "nearest" });
  scrollTo(0, 0);
  refocus(focused);
}

addEventListener("hashchange", showPage);
showPage();
