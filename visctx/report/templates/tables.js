// Lets a reader sort each table of classes by any column, and filter it by any text.
for (const table of document.querySelectorAll("table.classes")) {
  const body = table.tBodies[0], rows = [...body.rows];
  const filter = Object.assign(document.createElement("input"), {
    type: "search", placeholder: `Filter ${rows.length} classes`, ariaLabel: "Filter the classes",
  });
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
  table.parentElement.before(filter);
  const heads = [...table.tHead.lastElementChild.cells];
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.addEventListener("click", () => {
      const isText = column === 0 || head.classList.contains("text");
      const rising = head.ariaSort ? head.ariaSort === "descending" : isText;
      const text = (row) => row.cells[column].textContent;
      const compare = (a, b) =>
        isText ? a.localeCompare(b) : (parseFloat(a) || 0) - (parseFloat(b) || 0);
      body.append(...[...rows].sort((a, b) => (rising ? 1 : -1) * compare(text(a), text(b))));
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = rising ? "ascending" : "descending";
    });
  });
}
