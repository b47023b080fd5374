const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

const sortBy = (table, header) => {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[header.cellIndex]);
    const [x, y] = [Number(a.dataset.key), Number(b.dataset.key)];
    // Undefined figures go last in both directions.
    if (isNaN(x) !== isNaN(y)) return isNaN(x) - isNaN(y);
    return sign * (isNaN(x) ? byText(a.textContent, b.textContent) : x - y);
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
};

const addFilter = (before, items, footer) => {
  const box = element("p", { className: "filter" });
  const input = element("input", { type: "search", placeholder: "Filter", autocomplete: "off" });
  const status = element("span", { className: "detail" });
  input.setAttribute("aria-label", "Filter");
  status.setAttribute("role", "status");
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    for (const item of items) item.hidden = !item.textContent.toLowerCase().includes(wanted);
    status.textContent = wanted && `${items.filter((it) => !it.hidden).length} of ${items.length}`;
    // The totals are those of all rows.
    if (footer) footer.hidden = Boolean(wanted);
  });
  box.append(input, status);
  before.before(box);
};

for (const table of document.querySelectorAll("table.data")) {
  for (const header of table.tHead.rows[0].cells) {
    const button = element("button", { type: "button", textContent: header.textContent });
    button.addEventListener("click", () => sortBy(table, header));
    header.replaceChildren(button);
  }
  const rows = [...table.tBodies[0].rows];
  if (rows.length > 10) addFilter(table.parentElement, rows, table.tFoot);
}
for (const cards of document.querySelectorAll("details .weakest")) {
  if (cards.children.length > 10) addFilter(cards, [...cards.children]);
}

for (const button of document.querySelectorAll(".command button")) {
  const code = button.previousElementSibling;
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
