// The scenes page: a map, and the chosen node with its edges.

const scenesPage = () =>
  explorerPage(
    "scenes",
    (scene) => ({ title: scene.name, detail: `${scene.environment} · ${scene.split}`, lead: scene.map && sceneThumbnail(scene) }),
    sceneExplorer,
  );

// Each chosen node is an entry in the browser's history, so Back returns to the node before.
function sceneExplorer(scene) {
  const panel = html("section.card.node-panel");
  const choose = (place) => (location.hash = address("scenes", [scene.id, scene.nodes[place].node]));
  const map = new SceneMap(scene, choose);
  const options = scene.nodes.map((node, place) => html("option", { value: place }, node.node));
  const chooser = html("select", { "aria-label": "Node", onchange: () => choose(+chooser.value) }, options);
  let wasShown = false;

  function showPart(id) {
    const place = id ? scene.nodes.findIndex((node) => node.node === id) : busiestNode(map);
    if (place < 0) return fill(panel, empty(`The node ${id} is not in this report.`));
    const focused = panel.contains(document.activeElement) && document.activeElement.dataset.key;
    map.select(place);
    chooser.value = place;
    fill(panel, nodeDetails(scene, place, choose)).scrollTo(0, 0);
    if (focused) ["node", focused].forEach(refocus); // the same action, if this node has it too
    if (wasShown) panel.querySelector(".view").scrollIntoView({ block: "nearest" });
    wasShown = true;
  }
  return { content: html("div.with-panel.graph", mapCard(scene, map, chooser), panel), showPart };
}

function busiestNode(map) {
  const exits = map.scene.nodes.map((node, place) => (node.flaw ? 0 : map.exits(place).length));
  return exits.indexOf(Math.max(...exits));
}

function sceneThumbnail({ map, nodes }) {
  if (map.grid?.length) {
    return svg("svg.thumbnail", { viewBox: `0 0 ${mapWidth(map)} ${MAP_HEIGHT}` }, backdrop({ map, nodes }));
  }
  const frame = map.frame ?? nodes[0].frame;
  return frame && html("span.thumbnail", picture(frame));
}

function mapCard(scene, map, chooser) {
  const { figures } = scene;
  const control = (text, label, action) => html("button", { onclick: action, "aria-label": label }, text);
  const key = (kind, text) => html("span", html(`i.key.${kind}`), text);
  return html(
    "section.card.map-card",
    html("div.heading", html("h1", scene.name), tag(scene.environment), tag(scene.split), chooser),
    facts([
      ["nodes", number(figures.nodes)],
      ["usable", number(figures.usable_nodes)],
      ["observed edges", number(figures.observed_edges)],
      ["inferred edges", number(figures.inferred_edges)],
      ["mean degree", figures.mean_degree.toFixed(1)],
      ["coverage", percent(figures.coverage)],
    ]),
    html("div.map-frame", map.element, html(
      "div.map-controls",
      control("+", "Zoom in", () => map.zoom(1.5)),
      control("−", "Zoom out", () => map.zoom(1 / 1.5)),
      control("Fit", "Fit the map", () => map.fit()),
    )),
    html(
      "div.legend",
      key("selected", "chosen"), key("neighbour", "one action away"), key("usable", "node"),
      key("flawed", "unusable"), key("observed", "observed"), key("inferred", "inferred"),
      html("span.shown", `${number(scene.nodes.length)} of ${counted(figures.nodes, "node")} shown`),
    ),
    scene.map.note && note(scene.map.note),
  );
}

function nodeView(node, show = picture) {
  if (node.frame) return show(node.frame, `The view at node ${node.node}`);
  if (!node.text) return html("div.no-picture", "no image");
  const lines = node.text.split("\n");
  const isGrid = lines.length > 1 && lines.every((line) => line.length === lines[0].length);
  return html(isGrid ? "pre.board.grid" : "pre.board", node.text);
}

function nodeDetails(scene, place, choose) {
  const node = scene.nodes[place];
  const link = (kind, target, key, ...label) =>
    html(`button.${kind}`, { onclick: () => choose(target), "data-node": scene.nodes[target].node, "data-key": `${kind} ${key}` },
      nodeView(scene.nodes[target]), label);
  const edge = ([action, target, count]) => {
    const label = [html("strong", { title: action }, action), html("small", count ? `taken ${number(count)}×` : "inferred")];
    if (scene.nodes[target]) return link("edge", target, action, label);
    return html("button.edge", { disabled: "" }, html("div.no-picture", "left out"), label);
  };
  // Markers that cover each other can be reached from here.
  const hidden = scene.nodes.flatMap((other, i) =>
    i !== place && String(other.spot) === String(node.spot) ? [link("covered", i, other.node)] : [],
  );
  const more = node.degree - node.edges.length;
  return [
    html("div.heading", html("h2", "Node"), html("code.node-id", { tabindex: -1, "data-key": "node" }, node.node), node.flaw && tag(node.flaw, "bad")),
    html("div.view", nodeView(node, enlargeable)),
    node.frame && node.text && html("pre", node.text),
    html("pre.state", node.state),
    html("h2", `${counted(node.degree, "edge")} out`),
    html("div.links", node.edges.map(edge)),
    more > 0 && note(`and ${number(more)} more`),
    hidden.length > 0 && [html("h2", "Under the same marker"), html("div.links", hidden)],
  ];
}
