// The episode player.

const MILLISECONDS_PER_TURN = 800;

function outcomeTag({ success, stop_reason: reason }) {
  if (success == null) return tag(words(reason), "bad");
  return success ? tag("success", "good") : tag("failure");
}

function episodesPage(episodeText, turnText) {
  const { episodes } = report;
  if (!episodes.length) return empty("There are no episodes to show.");
  const chosen = placeIn(episodes, episodeText);
  const items = episodes.map((episode, place) =>
    item(
      `#episodes/${place}`,
      [`Round ${episode.round} `, outcomeTag(episode)],
      `${episode.environment} · ${counted(episode.turns, "turn")}`,
    ),
  );
  const footnote = `${episodes.length} of ${counted(report.totals.episodes, "episode")}`;
  const player = episodePlayer(episodes[chosen], chosen, turnText);
  return explorer(items, chosen, footnote, episodeHeading(episodes[chosen]), player);
}

function episodeHeading(episode) {
  const left = episode.turns - (episode.moments.length - 1);
  return html(
    "section.card",
    html("div.heading", html("h1", "Episode"), html("code", episode.episode), outcomeTag(episode), tag(episode.split)),
    episode.task && html("p.task", episode.task),
    facts([
      ["scene", episode.scene],
      ["policy", episode.policy],
      ["turns", `${episode.turns} of ${number(episode.horizon)}`],
      ["stop reason", words(episode.stop_reason)],
      ["reward", number(episode.reward)],
      ...Object.entries(episode.measures).map(([name, value]) => [words(name), number(value)]),
    ]),
    left > 0 && note(`The last ${counted(left, "turn")} did not fit in this report.`),
    episode.fault && faultBlock(episode.fault),
  );
}

function episodePlayer(episode, chosen, turnText) {
  const { moments } = episode;
  const last = moments.length - 1;
  const route = routeMap(episode);
  const stage = html("div.stage");
  const counter = html("span.counter");
  const slider = html("input", { type: "range", max: last, "aria-label": "Turn", oninput: () => jump(+slider.value) });
  const playButton = html("button.play", { onclick: () => (timer ? pause() : play()) }, "Play");
  const strip = moments.map((moment, i) =>
    html("button.moment", { onclick: () => jump(i) },
      moment.frames.length > 0 && picture(moment.frames[0]),
      html("small", i ? `${i} · ${moment.actions.map(briefly).join(", ") || "no action"}` : "opening")),
  );
  const film = html("div.film", strip);
  let turn, timer;

  function show(wanted) {
    turn = clamp(wanted, 0, last);
    slider.value = turn;
    fill(counter, turn ? `Turn ${turn} of ${episode.turns}` : "Opening");
    fill(stage, observation(moments[turn]), turn > 0 && replyBlock(moments[turn]));
    strip.forEach((button, i) => button.setAttribute("aria-current", i === turn));
    film.scrollLeft = strip[turn].offsetLeft - film.clientWidth / 2;
    route?.show(turn);
    history.replaceState(null, "", `#episodes/${chosen}/${turn}`);
  }
  function pause() {
    timer = clearInterval(timer);
    fill(playButton, "Play");
  }
  function play() {
    show(turn === last ? 0 : turn + 1);
    const advance = () => (turn < last && stage.isConnected ? show(turn + 1) : pause());
    timer = setInterval(advance, MILLISECONDS_PER_TURN);
    fill(playButton, "Pause");
  }
  function jump(wanted) {
    pause();
    show(wanted);
  }
  document.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && stage.isConnected && event.target !== slider && !event.altKey) jump(turn + step);
  };
  show(placeIn(moments, turnText));

  const controls = html(
    "div.controls",
    playButton,
    html("button", { onclick: () => jump(turn - 1), "aria-label": "Previous turn" }, "←"),
    html("button", { onclick: () => jump(turn + 1), "aria-label": "Next turn" }, "→"),
    slider,
    counter,
  );
  const side = html("div.stack", route?.card, card("Opening", observation(moments[0])));
  return html("div.with-panel", html("section.card.player", controls, film, stage), side);
}

// An action of many lines, such as a program, is read in the reply.
const briefly = (action) => (action.includes("\n") ? "several lines" : action);
const actionTag = (action) => tag(briefly(action), "accent");

const callBlock = ({ name, arguments: values, result }) =>
  html("div.call", html("pre", html("strong", name), ` ${values}`), html("pre.result", result.replaceAll(IMAGE_MARK, "(image)")));

function replyBlock({ reply, calls, noise, actions, rewards }) {
  const paid = Object.entries(rewards).filter(([, value]) => value);
  return html(
    "div.reply",
    html("h2", "After the reply"),
    (reply || !calls.length) && html("pre", reply),
    calls.map(callBlock),
    html(
      "div.heading",
      actions.length ? actions.map(actionTag) : tag("no action", "bad"),
      noise && tag("noise"),
      paid.map(([name, value]) => tag(`${words(name)} reward ${number(value)}`, value > 0 ? "good" : "bad")),
    ),
  );
}

// The episode's way across its scene, if that scene is in the report.
function routeMap(episode) {
  const chosen = report.scenes.findIndex((scene) => scene.scene === episode.scene);
  if (chosen < 0) return null;
  const scene = report.scenes[chosen];
  const places = new Map(scene.nodes.map((node, place) => [node.node, place]));
  const map = new SceneMap(scene, (place) => (location.hash = `#scenes/${chosen}/${place}`));
  const visited = (turn) => episode.moments.slice(0, turn + 1).flatMap((moment) => moment.nodes);
  const isWhole = visited(episode.turns).every((node) => places.has(node));
  return {
    card: card("Route", html("div.map-frame.small", map.element), !isWhole && note("Some of its nodes are left out.")),
    show: (turn) => map.showRoute(visited(turn).filter((n) => places.has(n)).map((n) => places.get(n))),
  };
}
