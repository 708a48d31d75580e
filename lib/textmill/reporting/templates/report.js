// Shows one evaluation set at a time. A click on a class, a confused pair or a cell of the
// confusion matrix opens a dialog with the matching examples.
const EXAMPLES_PER_PAGE = 100;
const evalSets = JSON.parse(document.getElementById("texts").textContent);
const sections = [...document.querySelectorAll("section.set")];
const setButtons = [...document.querySelectorAll("#choice button")];
const dialog = document.querySelector("dialog");
const [dialogTitle, countLabel, searchInput, exampleList, showMoreButton] =
  ["h3", ".count", "input", "ol", ".show-more"].map(selector => dialog.querySelector(selector));

setButtons.forEach((button, selectedIndex) => button.onclick = () => {
  setButtons.forEach((otherButton, index) => otherButton.setAttribute("aria-pressed", index === selectedIndex));
  sections.forEach((section, index) => section.hidden = index !== selectedIndex);
});

// A query selects one class (`class_index`), one cell (`gold` and `predicted`), or else all errors.
function matchesQuery(example, {class_index: classIndex, gold, predicted}) {
  if (classIndex !== undefined) {
    const isInGold = example.gold.includes(classIndex);
    return example.is_error ? isInGold !== example.predicted.includes(classIndex) : isInGold;
  }
  if (gold === undefined) return example.is_error;
  return example.gold[0] === gold && example.predicted[0] === predicted;
}

function formatClasses(evalSet, classes) {
  return classes.map(value => evalSet.continuous ? value : evalSet.classes[value]).join(", ") || "none";
}

// A row without a user-supplied id is referred to by its location, such as "line 12".
function formatReference(example) {
  return /(^|, )(line|row) \d+$/.test(example.id) ? example.id : `id ${example.id}`;
}

function formatDialogTitle(evalSet, {class_index: classIndex, gold, predicted}) {
  const {classes} = evalSet;
  if (classIndex !== undefined) return classes[classIndex];
  if (gold !== undefined) return `Labelled ${classes[gold]}, answered ${classes[predicted]}`;
  return evalSet.continuous ? "Misses" : "Mistakes";
}

function formatMatchCount(evalSet, matches) {
  const countErrors = examples => examples.filter(example => example.is_error).length;
  const errorCount = countErrors(matches), correctCount = matches.length - errorCount;
  const embeddedErrorCount = countErrors(evalSet.examples);
  const showsErrorCount = errorCount || !correctCount;
  return [
    showsErrorCount ? `${errorCount.toLocaleString("en")} ${errorCount === 1 ? "mistake" : "mistakes"}` : "",
    showsErrorCount && embeddedErrorCount < evalSet.error_count ? `among the surest ${embeddedErrorCount.toLocaleString("en")}` : "",
    correctCount ? `${errorCount ? "and " : ""}${correctCount} of the right answers` : "",
  ].join(" ");
}

function getSearchableFields(evalSet, example) {
  const classNames = [example.gold, example.predicted].map(classes => formatClasses(evalSet, classes));
  return [...example.segments.map(segments => segments.join("")), ...classNames, formatReference(example)];
}

// `segments` alternate between plain and highlighted text.
function buildParagraph(segments) {
  const children = segments.map((segment, index) => index % 2 ? buildElement("mark", {}, segment) : segment);
  return buildElement("p", {className: "text", dir: "auto"}, ...children);
}

function buildListItem(evalSet, example) {
  const [gold, predicted] = [example.gold, example.predicted].map(
    classes => buildElement("bdi", {}, formatClasses(evalSet, classes)));
  const prefix = example.is_error ? ["labelled ", gold, ", answered "] : ["rightly answered "];
  const magnitude = `${evalSet.continuous ? "off by" : "confidence"} ${example.magnitude.toFixed(2)}`;
  return buildElement("li", {}, ...example.segments.map(buildParagraph),
    buildElement("p", {className: "note"}, ...prefix, predicted, ` · ${magnitude} · ${formatReference(example)}`));
}

function openExampleDialog(evalSet, query) {
  const examples = evalSet.examples.filter(example => matchesQuery(example, query));
  dialogTitle.textContent = formatDialogTitle(evalSet, query);
  searchInput.value = "";
  searchInput.oninput = () => {
    const matches = examples.filter(example => matchesFilter(getSearchableFields(evalSet, example), searchInput.value));
    countLabel.textContent = formatMatchCount(evalSet, matches);
    exampleList.replaceChildren();
    showMoreButton.onclick = () => {
      const offset = exampleList.children.length;
      exampleList.append(...matches.slice(offset, offset + EXAMPLES_PER_PAGE).map(example => buildListItem(evalSet, example)));
      showMoreButton.hidden = exampleList.children.length === matches.length;
    };
    showMoreButton.onclick();
  };
  searchInput.oninput();
  dialog.showModal();
  dialog.scrollTop = 0;
}

sections.forEach((section, index) => section.addEventListener("click", event => {
  const trigger = event.target.closest("[data-query]");
  if (trigger) openExampleDialog(evalSets[index], JSON.parse(trigger.dataset.query));
}));
dialog.querySelector(".close").onclick = () => dialog.close();

// A drag that selects text also ends in a click on the dialog, so both ends must be on the backdrop.
function isOnBackdrop({target, clientX, clientY}) {
  const {left, right, top, bottom} = dialog.getBoundingClientRect();
  return target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom);
}
let wasPressedOnBackdrop = false;
dialog.onpointerdown = event => { wasPressedOnBackdrop = isOnBackdrop(event); };
dialog.onclick = event => { if (wasPressedOnBackdrop && isOnBackdrop(event)) dialog.close(); };
