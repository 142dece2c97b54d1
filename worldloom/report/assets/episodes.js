// The episode player.

const MILLISECONDS_PER_TURN = 800;

const outcomeTag = ({ outcome }) => tag(words(outcome), { success: "good", failure: "plain" }[outcome] ?? "bad");
const isEvaluation = (episode) => episode.table === "evaluation_episodes";

const episodesPage = () =>
  explorerPage(
    "episodes",
    (episode) => ({
      title: episode.id,
      detail: [outcomeTag(episode), ` round ${episode.round} · ${isEvaluation(episode) ? "evaluation" : episode.split} · ${episode.environment}`],
    }),
    (episode, scenes) => {
      const { content, showPart } = episodePlayer(episode, scenes);
      return { content: [episodeHeading(episode), content], showPart };
    },
  );

function episodeHeading(episode) {
  const left = episode.turns - (episode.moments.length - 1);
  return html(
    "section.card",
    html("div.heading", html("h1", "Episode"), html("code", episode.id), outcomeTag(episode), tag(episode.split),
      isEvaluation(episode) && tag("evaluation", "accent")),
    episode.task && html("p.task", episode.task),
    facts([
      ["scene", rowLink("scenes", episode.scene)],
      ["policy", episode.policy],
      ["round", episode.round],
      ["turns", `${episode.turns} of ${number(episode.horizon)}`],
      ["stop reason", words(episode.stop_reason)],
      ["reward", number(episode.reward)],
      ...Object.entries(episode.measures).map(([name, value]) => [words(name), number(value)]),
    ]),
    left > 0 && note(`The last ${counted(left, "turn")} did not fit in this report.`),
    episode.fault && faultBlock(episode.fault),
  );
}

// A turn shows an observation, and then the reply to it. After the last turn comes the end.
function episodePlayer(episode, scenes) {
  const { moments } = episode;
  const end = moments.length;
  const route = routeMap(episode, scenes);
  const stage = html("div.stage");
  const counter = html("span.counter");
  const slider = html("input", { type: "range", min: 1, max: end, "aria-label": "Turn", oninput: () => jump(+slider.value) });
  const playButton = html("button.play", { onclick: () => (timer ? pause() : play()) }, "Play");
  const caption = (i) => (i < end ? `${i} · ${moments[i].actions.map(briefly).join(", ") || "no action"}` : "end");
  const strip = moments.map((moment, i) =>
    html("button.moment", { onclick: () => jump(i + 1) }, moment.frames.length > 0 && picture(moment.frames[0]), html("small", caption(i + 1))),
  );
  const film = html("div.film", strip);
  let turn, timer;

  function show(wanted) {
    turn = clamp(Math.trunc(wanted) || 1, 1, end);
    slider.value = turn;
    fill(counter, turn < end ? `Turn ${turn} of ${episode.turns}` : "End");
    fill(stage, html("div.seen", html("h2", "Observation"), observation(moments[turn - 1])), turn < end && replyBlock(moments[turn]));
    strip.forEach((button, i) => button.setAttribute("aria-current", i + 1 === turn));
    film.scrollLeft = strip[turn - 1].offsetLeft - film.clientWidth / 2;
    route?.show(turn - 1);
    history.replaceState(null, "", address("episodes", [episode.id, turn]));
  }
  function pause() {
    timer = clearInterval(timer);
    fill(playButton, "Play");
  }
  function play() {
    show(turn === end ? 1 : turn + 1);
    const advance = () => (turn < end && stage.isConnected && !document.querySelector("[aria-busy]") ? show(turn + 1) : pause());
    timer = setInterval(advance, MILLISECONDS_PER_TURN);
    fill(playButton, "Pause");
  }
  function jump(wanted) {
    pause();
    show(wanted);
  }
  document.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && stage.isConnected && !event.target.matches("input, select") && !event.altKey) jump(turn + step);
  };

  const controls = html(
    "div.controls",
    playButton,
    html("button", { onclick: () => jump(turn - 1), "aria-label": "Previous turn" }, "←"),
    html("button", { onclick: () => jump(turn + 1), "aria-label": "Next turn" }, "→"),
    slider,
    counter,
  );
  const prompt = episode.system && html("details.system", { open: "" }, html("summary", "System prompt"), html("pre", episode.system));
  const side = html("div.stack",
    route?.card,
    moments[0].frames.length > 1 && card("First observation", observation(moments[0])),
    episode.instance && card("Instance", html("pre.instance", episode.instance), note("The agent is not shown this.")));
  return { content: html("div.with-panel", html("section.card.player", controls, film, stage, prompt), side), showPart: jump };
}

// An action of many lines, such as a program, is read in the reply.
const briefly = (action) => (action.includes("\n") ? "several lines" : action);
const actionTag = (action) => tag(briefly(action), "accent");

const callBlock = ({ name, arguments: values, result }) =>
  html("div.call", html("pre", html("strong", name), ` ${values}`), html("pre.result", result.replaceAll(IMAGE_MARK, "(image)")));

function replyBlock({ reply, calls, noise, actions, rewards }) {
  const given = Object.entries(rewards).filter(([, value]) => value);
  return html(
    "div.reply",
    html("h2", "Reply"),
    (reply || !calls.length) && html("pre", reply),
    calls.map(callBlock),
    html(
      "div.heading",
      actions.length ? actions.map(actionTag) : tag("no action", "bad"),
      noise && tag("noise"),
      given.map(([name, value]) => tag(`${words(name)} reward ${number(value)}`, value > 0 ? "good" : "bad")),
    ),
  );
}

// The episode's path across its scene, if that scene is in the report.
function routeMap(episode, scenes) {
  const scene = scenes.find(({ id }) => id === episode.scene);
  if (!scene) return null;
  const places = new Map(scene.nodes.map((node, place) => [node.node, place]));
  const map = new SceneMap(scene, (place) => (location.hash = address("scenes", [scene.id, scene.nodes[place].node], {})));
  const visited = (turn) => episode.moments.slice(0, turn + 1).flatMap((moment) => moment.nodes);
  const isWhole = visited(episode.turns).every((node) => places.has(node));
  return {
    card: card("Route", html("div.map-frame.small", map.element), !isWhole && note("Some of its nodes are left out.")),
    show: (turn) => map.showRoute(visited(turn).filter((n) => places.has(n)).map((n) => places.get(n))),
  };
}
