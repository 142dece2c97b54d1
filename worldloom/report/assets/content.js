// What environments and agents said and showed.

const IMAGE_MARK = "<image>";

function picture(frame, alt = "") {
  const src = report.pictures[frame];
  if (!src) return html("div.no-picture", "no image");
  return html("img", { src, alt, loading: "lazy" });
}

function enlargeable(frame, alt) {
  if (!report.pictures[frame]) return picture(frame);
  const dialog = document.querySelector("dialog");
  const enlarge = () => fill(dialog, html("button", { onclick: () => dialog.close(), "aria-label": "Close" }, picture(frame, alt))).showModal();
  return html("button.enlarge", { onclick: enlarge, "aria-label": `Enlarge ${alt || "the image"}` }, picture(frame, alt));
}

// Text with a mark for each picture, as figures and stretches of text in their order. A picture's
// caption is on its line. `frames` is used up from the front.
function observationParts(text, frames) {
  const parts = [];
  for (const line of text.split("\n")) {
    if (line.includes(IMAGE_MARK) && frames.length) {
      for (const caption of captions(line)) parts.push({ frame: frames.shift(), caption });
    } else if (parts.at(-1)?.lines) parts.at(-1).lines.push(line);
    else parts.push({ lines: [line] });
  }
  return parts;
}

// One for each mark in a line: the words before it, unless the line opens with a picture.
function captions(line) {
  const words = line.split(IMAGE_MARK);
  if (words[0].trim()) words.push(words.splice(-2).join(""));
  else words.shift();
  return words.map((caption) => caption.trim());
}

function observationPart({ frame, caption, lines }) {
  if (lines) return lines.some(Boolean) && html("pre", lines.join("\n"));
  return html("figure", enlargeable(frame, caption), html("figcaption", caption.replace(/:$/, "")));
}

// All pictures in a row above the text, which suits flipping through turns.
function observation({ observation: text, frames }) {
  const unmarked = [...frames];
  const parts = observationParts(text, unmarked);
  const figures = [...parts.filter((p) => !p.lines), ...unmarked.map((frame) => ({ frame, caption: "" }))];
  const lines = parts.flatMap((part) => part.lines ?? []);
  return html("div.observation", figures.map(observationPart), observationPart({ lines }));
}

const faultBlock = (fault) =>
  html("div.fault",
    fault.reply && html("div.cause", html("h2", "The reply that caused it"), html("pre", fault.reply)),
    html("strong", fault.error), fault.traceback && html("pre.traceback", fault.traceback));
