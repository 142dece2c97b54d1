// Samples of each dataset, as the chats that a trainer gets.

function samplesPage(datasetText) {
  const { datasets } = report;
  if (!report.samples.length) return empty("There are no samples to show.");
  const chosen = placeIn(datasets, datasetText);
  const size = (dataset) => counted(sum(Object.values(dataset.splits)), "sample");
  const items = datasets.map((dataset, place) => item(`#samples/${place}`, dataset.name, size(dataset)));
  const samples = report.samples.filter((sample) => sample.dataset === datasets[chosen].name);
  const footnote = `${samples.length} of this dataset's ${size(datasets[chosen])}`;
  return explorer(items, chosen, footnote, html("div.samples", samples.map(sampleCard)));
}

function sampleCard(sample) {
  const frames = [...sample.frames];
  const message = ({ role, content }, place) => {
    // What a model wrote holds no pictures, even where it spells their mark.
    const parts = observationParts(content, role === "assistant" ? [] : frames);
    const body = html("div.observation", parts.map((part) => markedIfRight(part, sample.answer)));
    if (role === "system") return html("details.message", html("summary", role), body);
    if (role !== "assistant") return html("div.message", html("h2", role), body);
    const isTarget = sample.targets.includes(place);
    return html(isTarget ? "div.message.assistant" : "div.message", html("h2", role), body, !isTarget && tag("context only"));
  };
  // A cloned reply is its own answer, and may be a whole program.
  const answer = sample.answer === sample.messages.at(-1)?.content ? html("span", "The last reply") : html("pre", sample.answer);
  return html(
    "section.card.sample",
    html(
      "div.heading",
      html("h1", sample.kind), html("code", sample.id),
      tag(sample.scene), tag(sample.split), tag(`round ${sample.round}`),
    ),
    sample.tools && html("details.message", html("summary", "tools"), html("pre", sample.tools)),
    sample.messages.map(message),
    html("div.answer", html("h2", "Answer"), answer, html("small", `labelled by ${sample.labelled_by}`)),
  );
}

// An option's picture is captioned with its letter.
function markedIfRight(part, answer) {
  const element = observationPart(part);
  if (part.caption === `${answer}.`) element.classList.add("right");
  return element;
}
