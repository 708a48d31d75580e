// Sorts a table on a click on a heading. A long table is collapsed, and gets a filter.
const COLLAPSED_ROW_COUNT = 12;

function buildElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Ignores case and treats underscores as spaces, so that "card arrival" matches card_arrival.
function matchesFilter(fields, query) {
  const normaliseText = text => text.toLowerCase().replace(/[\s_]+/g, " ");
  const normalisedQuery = normaliseText(query).trim();
  return fields.some(field => normaliseText(field).includes(normalisedQuery));
}

// A table that is wider than its container shows each row as a block of named cells.
function stackIfTooWide(table) {
  const container = table.parentNode;
  table.classList.remove("stacked");
  table.classList.toggle("stacked", container.scrollWidth > container.clientWidth);
}

function initialiseTable(table) {
  const body = table.tBodies[0], rows = [...body.rows], headings = [...table.tHead.rows[0].cells];
  const filterInput = buildElement("input", {type: "search", placeholder: "Filter", ariaLabel: "Filter the rows"});
  const expandButton = buildElement("button", {className: "button"});
  const isLong = rows.length > 2 * COLLAPSED_ROW_COUNT;
  let isExpanded = !isLong;

  function updateRows() {
    let matchCount = 0;
    for (const row of rows) {
      row.hidden = !matchesFilter([...row.cells].map(cell => cell.textContent), filterInput.value);
      if (!row.hidden) matchCount++;
      row.classList.toggle("collapsed", !row.hidden && matchCount > COLLAPSED_ROW_COUNT && !isExpanded);
    }
    expandButton.hidden = matchCount <= COLLAPSED_ROW_COUNT;
    expandButton.textContent = isExpanded ? `Show the first ${COLLAPSED_ROW_COUNT}`
      : `Show all ${matchCount.toLocaleString("en")}`;
    stackIfTooWide(table);
  }

  function sortRows(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const otherHeading of headings) otherHeading.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compareText = new Intl.Collator(undefined, {numeric: true}).compare;
    rows.sort((leftRow, rightRow) => {
      const [left, right] = [leftRow, rightRow].map(row => row.cells[heading.cellIndex]);
      // Empty cells sort last in both directions.
      if (!left.textContent || !right.textContent) return !left.textContent - !right.textContent;
      const areNumeric = left.dataset.key && right.dataset.key;
      return sign * (areNumeric ? left.dataset.key - right.dataset.key : compareText(left.textContent, right.textContent));
    });
    body.append(...rows);
    updateRows();
  }

  if (rows.length > 2) {
    for (const heading of headings) {
      heading.replaceChildren(buildElement("button", {onclick: () => sortRows(heading)}, heading.textContent));
    }
  }
  if (isLong) {
    filterInput.oninput = updateRows;
    expandButton.onclick = () => {
      isExpanded = !isExpanded;
      updateRows();
    };
    table.parentNode.before(buildElement("p", {className: "controls"}, filterInput));
    table.parentNode.after(expandButton);
    updateRows();
  }
  stackIfTooWide(table);
  let containerWidth = table.parentNode.clientWidth;
  new ResizeObserver(() => {
    if (containerWidth === table.parentNode.clientWidth) return;
    containerWidth = table.parentNode.clientWidth;
    requestAnimationFrame(() => stackIfTooWide(table));
  }).observe(table.parentNode);
}

document.querySelectorAll("table.data").forEach(initialiseTable);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(details => details.open = true));
