// Only the response to the latest request is displayed, and only while the form is unchanged.
const MAX_FEATURES = 10, MAX_SEGMENT_LENGTH = 5000;
const {reasons: reasonDescriptions, blocks: blockDescriptions} = JSON.parse(document.getElementById("words").textContent);
const form = document.querySelector("form");
const [resultContainer, statusLabel] = ["result", "status"].map(id => document.getElementById(id));
let latestRequest = null;

function resetResult(message = "", isError = false) {
  latestRequest?.abort();
  latestRequest = null;
  resultContainer.replaceChildren();
  statusLabel.textContent = message;
  statusLabel.className = isError ? "failed" : "note";
  form.querySelector("button").setAttribute("aria-busy", Boolean(message) && !isError);
}

// Each of `segments` is a string with its relative contribution, from -1 to 1.
function buildHighlightedText(segments) {
  const paragraph = buildElement("p", {className: "text card", dir: "auto"});
  for (const [segment, contribution] of segments) {
    const text = segment.length > MAX_SEGMENT_LENGTH ? `${segment.slice(0, 200)}… (the rest was read too)` : segment;
    const colour = `rgba(${contribution > 0 ? "35,160,90" : "215,70,55"},${0.6 * Math.abs(contribution)})`;
    paragraph.append(contribution ? buildElement("mark", {style: `background: ${colour}`}, text) : text);
  }
  return paragraph;
}

function buildTableRow(cellTag, cells) {
  return buildElement("tr", {}, ...cells.map(cell => buildElement(cellTag, {}, buildElement("bdi", {}, cell))));
}

function buildExplanationSection(explanation) {
  const rows = explanation.features.map(({block, feature, contribution}) =>
    buildTableRow("td", [feature, (contribution > 0 ? "+" : "") + contribution.toFixed(2), block]));
  const definitions = [...new Set(explanation.features.map(({block}) => block))]
    .filter(block => blockDescriptions[block])
    .flatMap(block => [buildElement("dt", {}, block), buildElement("dd", {}, blockDescriptions[block])]);
  return buildElement("section", {className: "grounds"},
    buildElement("p", {className: "note"},
      "Green words raise the score of ", buildElement("strong", {}, explanation.label), ", and red ones lower it."),
    ...explanation.highlights.map(buildHighlightedText),
    buildElement("table", {className: "compact"},
      buildElement("thead", {}, buildTableRow("th", ["feature", "adds", "block"])), buildElement("tbody", {}, ...rows)),
    buildElement("dl", {className: "terms"}, ...definitions));
}

function showExplanation(explanation) {
  const isFormEmpty = [...new FormData(form).values()].every(value => !value.trim());
  if (isFormEmpty || explanation.review_reason === "empty") {
    resultContainer.append(
      buildElement("h2", {id: "answer"}, "No text to classify"), buildElement("p", {}, "Enter a text, and press Classify."));
    return;
  }
  resultContainer.append(buildElement("h2", {id: "answer"}, explanation.prediction.replaceAll("|", ", ") || "no label"));
  if (explanation.confidence !== null) {
    const percent = Math.min(Math.round(100 * explanation.confidence), 99);
    resultContainer.append(
      buildElement("p", {}, `Confidence ${percent}%: the model's own estimate of the chance that this answer is right.`));
  }
  if (explanation.review_reason) {
    resultContainer.append(
      buildElement("p", {id: "review", className: "worse"}, `Needs review: ${reasonDescriptions[explanation.review_reason]}`));
  }
  resultContainer.append(...[explanation, ...explanation.others].map(buildExplanationSection));
}

form.oninput = () => resetResult();
form.onsubmit = async event => {
  event.preventDefault();
  resetResult("Classifying…");
  const request = latestRequest = new AbortController();
  const body = JSON.stringify({rows: [Object.fromEntries(new FormData(form))], top: MAX_FEATURES});
  let reply;
  try {
    const headers = {"content-type": "application/json"};
    const response = await fetch("explain", {method: "POST", headers, body, signal: request.signal});
    reply = await response.json().catch(() => ({detail: `The server failed, with status ${response.status}.`}));
  } catch {
    reply = {detail: "The server could not be reached."};
  }
  if (request !== latestRequest) return;
  if (!reply.explanations) return resetResult(reply.detail ?? "The server returned no explanation.", true);
  resetResult();
  showExplanation(reply.explanations[0]);
};
