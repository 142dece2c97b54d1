// A sample, as the chat that a trainer gets.

const samplesPage = () =>
  explorerPage(
    "samples",
    (sample) => ({ title: sample.id, detail: `${sample.dataset} · ${sample.split} · round ${sample.round}` }),
    (sample) => ({ content: [sampleCard(sample), scoredCard(sample)] }),
  );

function sampleCard(sample) {
  const frames = [...sample.frames];
  const message = ({ role, content }, place) => {
    // What a model wrote holds no images, even where it spells their mark.
    const parts = observationParts(content, role === "assistant" ? [] : frames);
    const body = html("div.observation", parts.map((part) => markedIfRight(part, sample.answer)));
    if (role !== "assistant") return html(`div.message.${role === "system" ? "system" : "prompt"}`, html("h2", role), body);
    const isTarget = sample.targets.includes(place);
    return html(isTarget ? "div.message.assistant" : "div.message", html("h2", role), body, !isTarget && tag("context only"));
  };
  // A cloned reply is its own answer, and may be a whole program.
  const answer = sample.answer === sample.messages.at(-1)?.content ? html("span", "The last reply") : html("pre", sample.answer);
  return html(
    "section.card.sample",
    html(
      "div.heading",
      html("h1", sample.dataset), html("code", sample.id),
      sample.kind !== sample.dataset && tag(sample.kind), tag(sample.split), tag(`round ${sample.round}`),
    ),
    facts([
      ["scene", rowLink("scenes", sample.scene)],
      ...(sample.episode ? [["episode", rowLink("episodes", sample.episode)]] : []),
      ...Object.entries(sample.measures).map(([name, value]) => [words(name), number(value)]),
    ]),
    sample.tools && html("details.message", html("summary", "tools"), html("pre", sample.tools)),
    sample.messages.map(message),
    sample.labelled_by && html("div.answer", html("h2", "Answer"), answer, html("small", `labelled by ${sample.labelled_by}`)),
  );
}

function scoredCard({ replies }) {
  const rows = replies.map((row) => [row.policy, row.turn, row.reply, row.error ? tag(row.error, "bad") : number(row.score)]);
  return rows.length > 0 && card("Scored replies", table(["policy", "turn", "reply", "score"], rows, Infinity));
}

// An option's image is captioned with its letter.
function markedIfRight(part, answer) {
  const element = observationPart(part);
  if (part.caption === `${answer}.`) element.classList.add("right");
  return element;
}
