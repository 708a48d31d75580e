// The page advances only after the server has acknowledged a save. Each event has an id, so a
// request can be retried, and each label event states the label that it expects to replace.
const SHORTCUT_KEYS = "123456789", MAX_CHOICES = 200, BATCH_SIZE = 10, MAX_UNDO_STEPS = 200;
const RETRY_DELAYS_MS = [100, 400], REQUEST_TIMEOUT_MS = 60_000, DOUBLE_PRESS_MS = 1000;
const TRAINING_POLL_MS = 700, IDLE_POLL_MS = 5000;
const getElement = id => document.getElementById(id);

// A duplicated tab starts with a copy of sessionStorage, which only a reload may keep.
if (performance.getEntriesByType("navigation")[0]?.type !== "reload") sessionStorage.clear();
const tabId = sessionStorage.tab ??= crypto.randomUUID();
const undoSteps = JSON.parse(sessionStorage.undoSteps ?? "[]");  // {ids, keys, view, description}
let view = "one", texts = [], serverStatus = null, selectedNames = new Set(), choices = [];
let isBusy = false, pollTimer, stepCount = 0;
let pendingRequest = null;  // the last events whose outcome is unknown, and their JSON without ids

const getNames = label => label === null ? [] : [label].flat();
const formatLabel = label => getNames(label).join(" | ") || "no label";
const formatCount = count => count.toLocaleString("en");
const normaliseName = name => name.toLowerCase().replace(/[\s_.-]+/g, " ").trim();
const collapseSpaces = text => text.trim().replace(/\s+/g, " ");
const getClassNames = () => serverStatus.classes.map(([name]) => name).sort(new Intl.Collator().compare);

// Requests

class RejectedRequestError extends Error {}  // the server replied, and saved nothing

async function postStep(step) {
  const response = await fetch("step", {
    method: "POST",
    headers: {"content-type": "application/json"},
    body: JSON.stringify({tab: tabId, ...step}),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  const reply = await response.json();
  if (response.ok) return reply;
  const ErrorType = response.status === 422 ? RejectedRequestError : Error;
  throw Object.assign(new ErrorType(reply.detail), {reply});
}

async function postWithRetries(step) {
  for (const delay of RETRY_DELAYS_MS) {
    try {
      return await postStep(step);
    } catch (error) {
      if (error.reply) throw error;
      await new Promise(resolve => setTimeout(resolve, delay));
    }
  }
  return postStep(step);
}

// Repeating an action whose reply was lost sends the same ids, so that it is saved once.
function assignIds(events) {
  const json = JSON.stringify(events);
  if (pendingRequest?.json !== json) {
    pendingRequest = {json, events: events.map(event => ({...event, id: crypto.randomUUID()}))};
  }
  return pendingRequest.events;
}

// Saves `events` and shows the next texts, starting with `keys`. Returns the server's reply, an
// Error, or null if a step is in progress: that key press applied to the previous text.
async function runStep({events = [], keys = [], nextView = view, description = "", onRetry = null} = {}) {
  if (isBusy) return null;
  document.querySelector("main").ariaBusy = isBusy = true;
  stepCount++;
  getElement("retry").hidden = true;
  const sentEvents = events.length ? assignIds(events) : [];
  try {
    const count = {screenful: BATCH_SIZE, classes: 0}[nextView] ?? 1;
    const queue = ["review", "skipped"].includes(nextView) ? nextView : "unlabelled";
    const reply = await postWithRetries({events: sentEvents, count, queue, keys});
    if (events.length) pendingRequest = null;
    const savedEvents = sentEvents.filter(event => !reply.conflicts.includes(event.key));
    if (description && savedEvents.length) {
      const savedKeys = savedEvents.flatMap(event => event.key ?? []);
      undoSteps.push({ids: savedEvents.map(event => event.id), keys: savedKeys, view, description});
    }
    showMessage(description && `Saved: ${description}.`);
    [view, texts] = [nextView, reply.texts];
    selectedNames = new Set(getNames(texts[0]?.label ?? null));
    getElement("search").value = "";
    showStatus(reply.status);
    showView();
    return reply;
  } catch (error) {
    if (error.reply?.status) showStatus(error.reply.status);
    const cause = error.reply ? error.message : "Check that textmill label is running.";
    const outcome = error.reply ? "This was not saved." : "This was not saved, or the reply was lost.";
    showMessage(events.length ? `${outcome} ${cause}` : cause, true);
    getElement("retry").hidden = error instanceof RejectedRequestError;
    getElement("retry").onclick = onRetry ?? (() => runStep({events, keys, nextView, description}));
    return error;
  } finally {
    document.querySelector("main").ariaBusy = isBusy = false;
    schedulePoll();
  }
}

const isReply = result => result !== null && !(result instanceof Error);

function schedulePoll() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollStatus, serverStatus?.is_model_current ? IDLE_POLL_MS : TRAINING_POLL_MS);
}

// Also renews this tab's reservation of its texts, and gets other tabs' changes to the classes.
async function pollStatus() {
  const stepCountAtStart = stepCount;
  const reply = isBusy ? null : await postStep({keys: texts.map(text => text.key)}).catch(() => null);
  schedulePoll();
  if (!reply || stepCount !== stepCountAtStart) return;  // a step's reply is more recent
  showStatus(reply.status);
  if (view !== "classes" && !texts.length) {
    const availableCount = {review: reply.status.review_count, skipped: reply.status.skipped_count}[view]
      ?? reply.status.text_count - reply.status.labelled_count - reply.status.skipped_count;
    if (availableCount > 0 && getElement("retry").hidden) runStep();
    else showEmptyQueue();
  }
}

// Actions

async function saveLabels(pairs) {
  if (!pairs.length) return;
  const events = pairs.map(([text, label]) => ({event: "label", key: text.key, label, expected: text.label}));
  const description = pairs.length > 1 ? `${pairs.length} labels` : formatLabel(pairs[0][1]);
  const result = await runStep({events, description, onRetry: () => saveLabels(pairs)});
  if (!isReply(result)) return;
  if (view === "screenful") suppressDoublePress();
  const conflictCount = result.conflicts.length;
  if (conflictCount && view === "screenful") {
    showMessage(`Saved ${pairs.length - conflictCount} of ${pairs.length} labels. The first ${conflictCount} texts `
      + "here were labelled in another tab or in the file, and show that label.", true);
    scrollTo(0, 0);
  } else if (conflictCount) {
    showMessage(`${description} was not saved: another tab or the file changed this text's label to `
      + `${formatLabel(texts[0].label)}. Choose again to replace it.`, true);
  }
}

function suppressDoublePress() {
  const button = getElement("screenful").querySelector("button");
  button.ariaDisabled = true;
  setTimeout(() => button.ariaDisabled = false, DOUBLE_PRESS_MS);
}

function skipText() {
  runStep({events: [{event: "skip", key: texts[0].key}], description: "skipped a text"});
}

async function undoLastStep() {
  const step = undoSteps.at(-1);
  if (!step) return;
  const events = step.ids.map(target => ({event: "undo", target}));
  const keys = step.keys.length ? step.keys : texts.map(text => text.key);
  const result = await runStep({events, keys, nextView: step.keys.length ? step.view : view, onRetry: undoLastStep});
  if (!isReply(result) && !(result instanceof RejectedRequestError)) return;
  undoSteps.pop();  // also if it was refused, so that earlier steps stay reachable
  storeUndoSteps();
  if (result instanceof RejectedRequestError) showMessage(`Not undone: ${step.description}. ${result.message}`, true);
  else if (!result.conflicts.length) showMessage(`Undone: ${step.description}.`);
  else if (step.ids.length === 1) showMessage("Not undone: this text's label has been changed since.", true);
  else showMessage(`Undone, except ${result.conflicts.length} labels that have been changed since.`, true);
}

function storeUndoSteps() {
  sessionStorage.undoSteps = JSON.stringify(undoSteps.slice(-MAX_UNDO_STEPS));
  getElement("undo").disabled = !undoSteps.length;
}

function chooseClass(name) {
  if (isBusy) return;
  getElement("search").blur();
  if (!getElement("several").checked) return saveLabels([[texts[0], name]]);
  if (!selectedNames.delete(name)) selectedNames.add(name);
  clearSearch();
}

function acceptLabel() {
  const [text] = texts, label = getElement("several").checked ? [...selectedNames] : text.label ?? text.ranked[0];
  if (label !== undefined) saveLabels([[text, label]]);
}

function clearSearch() {
  getElement("search").value = "";
  getElement("search").blur();
  showChoices();
}

function submitBatch(event) {
  event.preventDefault();
  if (getElement("screenful").querySelector("button").ariaDisabled === "true") return;
  const classNames = getClassNames(), pairs = [];
  const findClass = typed => classNames.includes(typed) ? typed
    : classNames.find(name => normaliseName(name) === normaliseName(typed));
  const inputs = [...getElement("screenful").querySelectorAll("input")];
  for (const [index, input] of inputs.entries()) {
    const typedNames = (classNames.includes(input.value) ? [input.value] : input.value.split("|")).map(collapseSpaces).filter(Boolean);
    const unknownName = typedNames.find(typed => !findClass(typed)), names = typedNames.map(findClass);
    showRowError(input, unknownName ? `There is no class “${unknownName}”.` : "");
    if (names.length) pairs.push([texts[index], names.length > 1 ? names : names[0]]);
  }
  const invalidInput = inputs.find(input => input.ariaInvalid === "true");
  if (!invalidInput) return saveLabels(pairs);
  showMessage("Nothing was saved. Correct the marked labels, or add their classes under Classes.", true);
  invalidInput.focus();
}

// Dialogs

// `onConfirm` gets the form's values, and returns the result of runStep.
function openDialog({title, body, action, isDestructive = false, onConfirm}) {
  getElement("dialog-title").textContent = title;
  getElement("dialog-body").replaceChildren(...body);
  getElement("dialog-error").textContent = "";
  getElement("confirm").textContent = action;
  getElement("confirm").classList.toggle("destructive", isDestructive);
  getElement("dialog").querySelector("form").onsubmit = async event => {
    event.preventDefault();
    const result = await onConfirm(Object.fromEntries(new FormData(event.target)));
    if (isReply(result)) getElement("dialog").close();
    else if (result) getElement("dialog-error").textContent = getElement("message").textContent;
  };
  getElement("dialog").showModal();
  if (isDestructive) getElement("cancel").focus();
}

const buildField = (title, control) => buildElement("label", {}, title, control);

function openAddDialog(typedName = "") {
  const text = view === "classes" ? null : texts[0];
  openDialog({
    title: "Add a class",
    body: [
      buildField("Name", buildElement("input", {name: "title", value: typedName, required: true, dir: "auto", autocomplete: "off"})),
      buildField("What it covers (optional)", buildElement("input", {name: "description", dir: "auto", autocomplete: "off"})),
      buildElement("p", {className: "note"}, "The model can predict a class as soon as it exists."),
    ],
    action: text ? "Add it, and label the text" : "Add",
    async onConfirm({title, description}) {
      const name = collapseSpaces(title), previousNames = selectedNames;
      const events = [{event: "add", name, description}];
      const result = await runStep({events, keys: text ? [text.key] : [], description: `added the class ${name}`});
      if (isReply(result) && text && texts[0]?.key === text.key) {
        selectedNames = previousNames;
        texts[0].label = text.label;  // the expected label is the one that the user saw
        chooseClass(name);
      }
      return result;
    },
  });
}

function openMergeDialog(name, count) {
  const options = getClassNames().filter(other => other !== name).map(other => new Option(other, other));
  openDialog({
    title: `Merge “${name}”`,
    body: [
      buildField("Into", buildElement("select", {name: "to", required: true}, new Option("Choose a class", ""), ...options)),
      buildElement("p", {className: "note"}, `Its ${formatCount(count)} labels move to the other class. Your files are not changed.`),
    ],
    action: "Merge",
    onConfirm: ({to}) => runStep({events: [{event: "merge", name, to}], description: `merged ${name} into ${to}`}),
  });
}

function openDeleteDialog(name, count) {
  openDialog({
    title: `Delete “${name}”?`,
    body: [buildElement("p", {}, `This removes the class and its ${formatCount(count)} labels. Undo restores them, and your files are not changed.`)],
    action: "Delete",
    isDestructive: true,
    onConfirm: () => runStep({events: [{event: "delete", name}], description: `deleted the class ${name}`}),
  });
}

// Rendering

function showMessage(message, isError = false) {
  Object.assign(getElement("message"), {textContent: message, className: isError ? "failed" : "note"});
}

function showRowError(input, message) {
  input.ariaInvalid = Boolean(message);
  input.closest("li").querySelector(".row-error").textContent = message;
}

function showStatus(status) {
  const listClasses = ({classes, shortcuts}) => JSON.stringify([classes.map(([name]) => name), shortcuts]);
  const haveClassesChanged = !serverStatus || listClasses(status) !== listClasses(serverStatus);
  if (!serverStatus) getElement("several").checked ||= status.is_multilabel;
  serverStatus = status;
  getElement("count").textContent = `${formatCount(status.labelled_count)} of ${formatCount(status.text_count)} labelled.`;
  getElement("score").textContent = status.model_error || status.score;
  for (const [id, count] of [["review-count", status.review_count], ["skipped-count", status.skipped_count]]) {
    getElement(id).textContent = count ? ` (${formatCount(count)})` : "";
  }
  if (!haveClassesChanged) return;
  const classNames = getClassNames();
  getElement("names").replaceChildren(...classNames.map(value => buildElement("option", {value})));
  for (const text of texts) text.ranked = text.ranked.filter(name => classNames.includes(name));
  selectedNames = selectedNames.intersection(new Set(classNames));
  if (view === "classes") showClasses();
  else if (view !== "screenful" && texts.length) showChoices();
}

// Returns the caption of the accept button, or "" if there is no label to accept.
function formatAcceptAction(text) {
  if (getElement("several").checked) return `Save: ${formatLabel([...selectedNames])}`;
  if (text.label !== null) return `Keep: ${formatLabel(text.label)}`;
  return text.ranked.length ? `Accept: ${text.ranked[0]}` : "";
}

function showChoices() {
  const [text] = texts, typedName = collapseSpaces(getElement("search").value), query = normaliseName(typedName);
  const {shortcuts} = serverStatus, classNames = getClassNames();
  // With few classes, each keeps its position and its key. With many, the most probable have the keys.
  const order = shortcuts.length ? shortcuts : [...getNames(text.label), ...text.ranked, ...classNames];
  const matches = [...new Set(order)]
    .filter(name => classNames.includes(name) && query.split(" ").every(word => normaliseName(name).includes(word)))
    .sort((left, right) => (normaliseName(right) === query) - (normaliseName(left) === query));
  choices = matches.slice(0, MAX_CHOICES).map((name, rank) =>
    ({name, key: typedName ? undefined : SHORTCUT_KEYS[shortcuts.length ? shortcuts.indexOf(name) : rank]}));
  getElement("choices").replaceChildren(...choices.map(({name, key}, rank) => buildElement("button",
    {className: typedName && !rank ? "button enter-target" : "button", ariaPressed: selectedNames.has(name), onclick: () => chooseClass(name)},
    key ? buildElement("kbd", {}, key) : "", " ", buildElement("bdi", {}, name))));
  getElement("new-class").hidden = !typedName || matches.some(name => normaliseName(name) === query);
  getElement("no-match").hidden = matches.length > 0;
  getElement("add-typed").textContent = `Add the class “${typedName}”…`;
  const action = formatAcceptAction(text);
  getElement("accept").hidden = !action;
  getElement("accept").replaceChildren(typedName ? "" : buildElement("kbd", {}, "Enter"), ` ${action}`);
}

function showSingleText() {
  const [text] = texts;
  getElement("text").textContent = text.text;
  getElement("text").scrollTop = 0;
  scrollTo(0, 0);
  if (text.label !== null) {
    const alternative = text.ranked.length ? ` The other labels point to ${text.ranked[0]}.` : "";
    getElement("why").textContent = `Its label is ${formatLabel(text.label)}.${alternative}`;
  } else {
    getElement("why").textContent = text.is_held_out ? "A random text, set aside for the score. It has no suggestion."
      : "Accept the model's suggestion, or choose a class.";
  }
  showChoices();
}

function showBatch() {
  getElement("screenful").querySelector("ol").replaceChildren(...texts.map(text => {
    const value = text.label === null ? text.ranked[0] ?? "" : getNames(text.label).join(" | ");
    const placeholder = text.is_held_out ? "set aside: your label" : "your label";
    const input = buildElement("input", {value, placeholder, ariaLabel: "Label", dir: "auto"});
    input.setAttribute("list", "names");
    return buildElement("li", {}, buildElement("p", {className: "row-text", dir: "auto"}, text.text), input, buildElement("p", {className: "row-error failed"}));
  }));
  getElement("screenful").querySelector("button").focus({preventScroll: true});
  scrollTo(0, 0);
}

function showClasses() {
  const {classes, shortcuts} = serverStatus, counts = new Map(classes);
  const names = shortcuts.length ? shortcuts.filter(Boolean) : getClassNames();
  getElement("classes").querySelector("ol").replaceChildren(...names.map(name => {
    const input = buildElement("input", {value: name, ariaLabel: `Rename ${name}`, dir: "auto"}), count = counts.get(name);
    async function renameClass(event) {
      event.preventDefault();
      const to = collapseSpaces(input.value);
      if (to === name) return;
      const result = await runStep({events: [{event: "rename", name, to}], description: `renamed ${name} to ${to}`});
      if (!(result instanceof RejectedRequestError) || !input.isConnected) return;
      input.value = name;
      showRowError(input, `Not renamed to “${to}”. ${result.message}`);
      input.closest("li").scrollIntoView({block: "nearest"});
    }
    const buildButton = (title, openClassDialog) => buildElement("button",
      {className: "button", ariaLabel: `${title} ${name}`, onclick: () => openClassDialog(name, count)}, `${title}…`);
    return buildElement("li", {},
      buildElement("form", {onsubmit: renameClass}, shortcuts.length ? buildElement("kbd", {}, SHORTCUT_KEYS[shortcuts.indexOf(name)]) : "",
        input, buildElement("button", {className: "button"}, "Rename")),
      buildElement("span", {className: "note"}, `${formatCount(count)} labelled`),
      buildElement("span", {}, buildButton("Merge", openMergeDialog), buildButton("Delete", openDeleteDialog)),
      buildElement("p", {className: "row-error failed"}));
  }));
}

function showEmptyQueue() {
  const {is_model_current, model_error, skipped_count} = serverStatus;
  getElement("empty").textContent = {
    review: model_error || (is_model_current ? "No label looks doubtful." : "The model is still checking the labels…"),
    skipped: "No text is skipped.",
  }[view] ?? (skipped_count ? "Only skipped texts are left. They are under Skipped."
    : "No text is left. Train on the labels with textmill train.");
}

function getActiveSectionId() {
  if (view === "classes") return view;
  if (!texts.length) return "empty";
  return view === "screenful" ? view : "single";
}

function showView() {
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button.dataset.view === view;
  const section = getActiveSectionId();
  const renderers = {single: showSingleText, screenful: showBatch, classes: showClasses, empty: showEmptyQueue};
  for (const id of Object.keys(renderers)) getElement(id).hidden = id !== section;
  renderers[section]();
  storeUndoSteps();
}

// Input

function findKeyAction({key, target}) {
  if (target === getElement("search")) {
    return {Enter: () => choices.length && chooseClass(choices[0].name), Escape: clearSearch}[key];
  }
  if (target.matches("input:not([type=checkbox])") || (key === "Enter" && target.matches("button"))) return;
  if (getElement("single").hidden) return {u: undoLastStep}[key];
  const choice = choices.find(other => other.key === key);
  if (choice) return () => chooseClass(choice.name);
  return {Enter: acceptLabel, s: skipText, u: undoLastStep, Escape: clearSearch, "/": () => getElement("search").focus()}[key];
}

document.onkeydown = event => {
  if (event.repeat && event.key === "Enter") event.preventDefault();  // a held key must not submit
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing || getElement("dialog").open) return;
  const action = findKeyAction(event);
  if (action) {
    event.preventDefault();
    action();
  }
};
// A clicked button is blurred, so that Enter accepts the suggestion and does not repeat it.
function bindButton(button, action) {
  button.onclick = () => {
    button.blur();
    action();
  };
}
for (const button of document.querySelectorAll("nav button")) {
  bindButton(button, () => runStep({nextView: button.dataset.view}));
}
bindButton(getElement("accept"), acceptLabel);
bindButton(getElement("skip"), skipText);
bindButton(getElement("undo"), undoLastStep);
bindButton(getElement("add"), () => openAddDialog());
bindButton(getElement("add-typed"), () => openAddDialog(collapseSpaces(getElement("search").value)));
getElement("cancel").onclick = () => getElement("dialog").close();
getElement("search").oninput = showChoices;
getElement("several").onchange = () => {
  getElement("several").blur();
  showChoices();
};
getElement("screenful").onsubmit = submitBatch;
runStep();
