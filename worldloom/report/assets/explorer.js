// A list of rows that can be searched, beside the chosen row. The rows are those in the file or,
// if the report is served, all of the run's. An address is #page/id/part?filters.

const FILTERS = ["dataset", "environment", "split", "round", "outcome"];
const PAGE_ROWS = 50;
const NOUNS = { episodes: "episode", samples: "sample", scenes: "scene" };

function address(page, parts = [], query = currentAddress().query) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#${[page, ...parts.map(encodeURIComponent)].join("/")}${search && `?${search}`}`;
}

function currentAddress() {
  const [path, search] = location.hash.slice(1).split("?");
  const [page, ...parts] = path.split("/").map((part) => new URLSearchParams(`=${part}`).get(""));
  return { page, parts, query: Object.fromEntries(new URLSearchParams(search)) };
}

const rowLink = (page, id) => html("a", { href: address(page, [id], {}) }, id);

async function ask(kind, query) {
  const response = await fetch(`${kind}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function searchRows(kind, query) {
  if (report.served) return ask(kind, query);
  const all = report[kind];
  const names = FILTERS.filter((name) => all.some((row) => row[name] != null));
  const values = (name) => unique(all.map((row) => row[name])).sort((a, b) => (a < b ? -1 : 1));
  const text = (query.text ?? "").toLowerCase();
  const rows = all.filter((row) =>
    names.every((name) => !query[name] || String(row[name]) === query[name]) &&
    [row.id, row.scene].some((id) => id?.toLowerCase().includes(text)));
  const start = +query.start || 0;
  const choices = Object.fromEntries(names.map((name) => [name, values(name)]));
  return { rows: rows.slice(start, start + PAGE_ROWS), total: rows.length, choices };
}

// The row, and the scenes that came with it.
async function findRow(kind, id) {
  const found = report.served ? await ask(kind, { id }) : report;
  Object.assign(report.pictures, found.pictures);
  return [found[kind].find((row) => row.id === id), found.scenes];
}

// `show(row, scenes)` gives the row's `content`, and perhaps `showPart(part)` for its turns or nodes.
async function explorerPage(kind, describe, show) {
  const { parts, query } = currentAddress();
  const { rows, total, choices } = await searchRows(kind, query);
  const id = parts[0] ?? rows[0]?.id;
  const [row, scenes] = id ? await findRow(kind, id) : [];
  const chosen = row ? show(row, scenes) : { content: missingRow(kind, id) };
  const items = rows.map((each) => {
    const { title, detail, lead } = describe(each);
    const link = { href: address(kind, [each.id]), "aria-current": each.id === id || null, "data-key": each.id };
    return html("a.item", link, lead, html("span", html("strong", title), html("small", detail)));
  });
  const list = html("aside", filterForm(kind, query, choices), html("nav.items", items), pager(kind, query, rows.length, total));
  return { ...chosen, id, content: html("div.explorer", list, html("div.chosen", chosen.content)) };
}

function missingRow(kind, id) {
  const noun = NOUNS[kind];
  if (!id) return empty(report.totals[kind] ? `No ${noun} here passes the filters.` : `There are no ${kind} to show.`);
  if (report.served) return empty(`This run has no ${kind === "scenes" ? "graph of a scene" : noun} ${id}.`);
  return html("p.empty", `The ${noun} ${id} is not in this report. To see it, run `,
    html("code", `worldloom report RUN --${noun} ID`), " or ", html("code", "worldloom report RUN --serve"), ".");
}

function filterForm(kind, query, choices) {
  const narrow = (name) => (event) => {
    location.hash = address(kind, [], { ...query, start: 0, [name]: event.target.value.trim() });
  };
  const select = ([name, values]) =>
    (values.length > 1 || query[name]) && html("select", { "aria-label": name, "data-key": name, onchange: narrow(name) },
      html("option", { value: "" }, `any ${name}`),
      values.map((value) => html("option", { value, selected: String(value) === query[name] || null }, words(value))));
  const search = { type: "search", value: query.text, placeholder: "Search ids", "aria-label": "Search ids" };
  return html("div.filters", html("input", { ...search, "data-key": "text", onchange: narrow("text") }), Object.entries(choices).map(select));
}

function pager(kind, query, shown, total) {
  const start = +query.start || 0;
  const link = (text, to) => html("a", { href: address(kind, [], { ...query, start: to }), "data-key": text }, text);
  const all = report.totals[kind] + (report.totals[`other_${kind}`] ?? 0);
  return html("p.note.pager",
    shown < total ? `${number(start + 1)} to ${number(start + shown)} of ${number(total)}` : counted(total, NOUNS[kind]),
    !report.served && report[kind].length < all && `; this file has ${report[kind].length} of the run's ${number(all)}`,
    start > 0 && [" ", link("Previous", Math.max(start - PAGE_ROWS, 0))],
    start + shown < total && [" ", link("Next", start + PAGE_ROWS)]);
}
