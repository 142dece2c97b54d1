// A scene's graph on its map, which can be zoomed and dragged. The map is MAP_HEIGHT units high.

const MAP_HEIGHT = 1000;
// A node with a heading is a wedge whose tip is its place, so those at one place fan out.
const WEDGE = "M0,0 L-5,-15 A16,16 0 0 1 5,-15 Z";
const DISC = "M-7,0 a7,7 0 1 0 14,0 a7,7 0 1 0 -14,0";
const TILE_COLOURS = [7, 6, 4, 1, 5]; // no red or green, which would suggest a meaning

const gridColumns = (grid) => Math.max(1, ...grid.map((row) => [...row].length));

function mapWidth({ aspect, grid }) {
  return MAP_HEIGHT * (grid?.length ? gridColumns(grid) / grid.length : (aspect ?? 1));
}

// The character under most nodes is the ground. Any other has the same colour in every scene.
function gridTiles(grid, nodes) {
  const size = MAP_HEIGHT / grid.length;
  const columns = gridColumns(grid);
  const tally = new Map();
  for (const { spot: [x, y] } of nodes) {
    const mark = [...(grid[Math.floor(y * grid.length)] ?? "")][Math.floor(x * columns)];
    tally.set(mark, (tally.get(mark) ?? 0) + 1);
  }
  const ground = [...tally].sort((a, b) => b[1] - a[1])[0]?.[0];
  const tile = (mark, row, column) =>
    svg(
      mark === ground ? "g.tile.ground" : "g.tile",
      { transform: `translate(${column * size} ${row * size}) scale(${size / 100})`,
        style: `color: ${colour(TILE_COLOURS[mark.codePointAt(0) % TILE_COLOURS.length])}` },
      svg("rect", { x: 2, y: 2, width: 96, height: 96, rx: 8 }),
      mark !== ground && svg("text", { x: 10, y: 26 }, mark),
    );
  return grid.map((marks, row) => [...marks].map((mark, column) => tile(mark, row, column)));
}

function backdrop({ map, nodes }) {
  const href = report.pictures[map.frame];
  if (href) return svg("image", { href, width: mapWidth(map), height: MAP_HEIGHT });
  return map.grid?.length > 0 && gridTiles(map.grid, nodes);
}

class SceneMap {
  constructor(scene, onChoose) {
    this.scene = scene;
    this.points = scene.nodes.map(({ spot }) => [spot[0] * mapWidth(scene.map), spot[1] * MAP_HEIGHT]);
    this.overlay = svg("g.overlay");
    const isPictured = scene.nodes.some((node) => node.frame);
    const nodes = scene.nodes.map((node, place) => {
      const isUsable = !node.flaw && (node.frame || !isPictured);
      const marker = this.marker(place, isUsable ? "usable" : "flawed");
      marker.dataset.node = node.node;
      marker.addEventListener("click", () => this.wasDragged || onChoose(place));
      return marker;
    });
    const edges = scene.nodes.flatMap((_, source) =>
      this.exits(source).map(([, target, count]) => this.line(count ? "observed" : "inferred", [source, target])),
    );
    this.element = svg(
      scene.map.frame ? "svg.map.pictured" : "svg.map",
      { role: "img", "aria-label": `The graph of ${scene.name}` },
      backdrop(scene), svg("g.edges", edges), svg("g.nodes", nodes), this.overlay,
    );
    this.listen();
    this.fit();
  }

  // The edges of a node whose targets are in the report.
  exits(place) {
    return this.scene.nodes[place].edges.filter(([, target]) => this.scene.nodes[target]);
  }

  marker(place, kind) {
    const heading = this.scene.nodes[place].spot[2];
    const [x, y] = this.points[place];
    const style = `transform: translate(${x}px, ${y}px) rotate(${heading ?? 0}deg) scale(calc(var(--unit) * var(--size)))`;
    return svg(`path.node.${kind}`, { d: heading == null ? DISC : WEDGE, style });
  }

  line(kind, places) {
    return svg(`polyline.${kind}`, { points: places.map((place) => this.points[place]).join(" ") });
  }

  select(place) {
    const targets = this.exits(place).map(([, target]) => target);
    fill(
      this.overlay,
      targets.map((target) => [this.line("exit", [place, target]), this.marker(target, "neighbour")]),
      this.marker(place, "selected"),
    );
  }

  showRoute(places) {
    this.element.classList.add("routed");
    const end = places.length > 0 && this.marker(places.at(-1), "selected");
    fill(this.overlay, this.line("exit", places), places.map((p) => this.marker(p, "neighbour")), end);
  }

  // Show the map without its margins, and every node.
  fit() {
    const { map } = this.scene;
    const [left, top, right, bottom] = map.filled ?? [0, 0, 1, 1];
    const corners = [[left * mapWidth(map), top * MAP_HEIGHT], [right * mapWidth(map), bottom * MAP_HEIGHT]];
    const all = map.frame || map.grid?.length ? [...this.points, ...corners] : this.points;
    const [[x, width], [y, height]] = [0, 1].map((axis) => {
      const values = all.map((point) => point[axis]);
      return [Math.min(...values), Math.max(...values) - Math.min(...values)];
    });
    const margin = 0.04 * Math.max(width, height, 200);
    this.look([x - margin, y - margin, width + 2 * margin, height + 2 * margin]);
  }

  look(box) {
    this.box = box;
    this.element.setAttribute("viewBox", box.join(" "));
    this.rescale();
  }

  // Markers keep their size on the screen, so zooming in parts them.
  rescale() {
    const { width, height } = this.element.getBoundingClientRect();
    this.unit = width ? Math.max(this.box[2] / width, this.box[3] / height) : 1;
    this.element.style.setProperty("--unit", this.unit);
  }

  zoom(factor, around) {
    const [x, y, width, height] = this.box;
    const { x: cx, y: cy } = around ?? { x: x + width / 2, y: y + height / 2 };
    const kept = 1 / clamp(factor, width / (4 * MAP_HEIGHT), width / 10);
    this.look([cx - (cx - x) * kept, cy - (cy - y) * kept, width * kept, height * kept]);
  }

  listen() {
    const map = this.element;
    let grip;
    new ResizeObserver(() => this.rescale()).observe(map);
    map.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pointer = new DOMPoint(event.clientX, event.clientY);
      this.zoom(1.002 ** -event.deltaY, pointer.matrixTransform(map.getScreenCTM().inverse()));
    }, { passive: false });
    map.addEventListener("pointerdown", (event) => {
      grip = { x: event.clientX, y: event.clientY, box: this.box };
      this.wasDragged = false;
    });
    map.addEventListener("pointermove", (event) => {
      if (!event.buttons) grip = null;
      if (!grip) return;
      const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
      const [x, y, ...size] = grip.box;
      this.wasDragged ||= Math.hypot(dx, dy) > 4;
      if (this.wasDragged) this.look([x - dx * this.unit, y - dy * this.unit, ...size]);
    });
  }
}
