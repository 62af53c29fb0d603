// The size chart, which the Size tab shows and every tab uses. It emits "change" when its sizes or its unit change.
const TYPING_DELAY_MS = 300;

class ChartEditor extends EventTarget {
  unit = "cm";
  revision = 0;
  isFromVisitor = false;
  #importError = null; // why the last pasted or opened chart was refused
  #operations = Promise.resolve(); // imports and conversions run in order
  #textByUnit = new WeakMap(); // for each cell, its text in each unit shown so far: switching back is lossless

  constructor(root, sizeSelects) {
    super();
    this.root = root;
    this.sizeSelects = sizeSelects;
    this.body = root.querySelector("tbody");
    this.textarea = root.querySelector("textarea");
    this.headings = [...root.querySelectorAll("th")];
    this.#replaceRows(JSON.parse(root.dataset.rows));

    handleActions(root, { "show-columns": () => this.#setVisibleColumns(() => true) });
    this.body.addEventListener("input", ({ target }) => {
      this.#setCellText(target, target.value);
      this.#acceptEdit({ keepsSelection: true });
    });
    this.body.addEventListener("paste", (event) => this.#pasteCells(event));
    this.textarea.addEventListener("input", () => this.#importTypedText());
    root.querySelector(".pills").addEventListener("change", ({ target }) => this.#enqueue(() => this.#switchUnit(target.value)));
    root.querySelector("[type=file]").addEventListener("change", ({ target }) => {
      const [file] = target.files;
      target.value = "";
      if (!file) return;
      this.textarea.value = "";
      this.isFromVisitor = true;
      this.#enqueue(() => this.#importChart(async () => ({ path: await uploadFile(file) })));
    });
  }

  // Returns the chart's part of a request, or throws if the visitor's last chart was refused.
  async getValue() {
    await this.#operations;
    if (this.#importError) throw new Error(`The size chart could not be read. ${this.#importError.message}`);
    // Prefer the unit that the cells were given in, whose numbers are not rounded.
    const filledCells = this.#getCells().flatMap((row) => row.slice(1)).filter((cell) => cell.value);
    const [originalUnit] = Object.keys(this.#textByUnit.get(filledCells[0]) ?? { [this.unit]: "" });
    const unit = filledCells.every((cell) => originalUnit in this.#textByUnit.get(cell)) ? originalUnit : this.unit;
    return { chart: this.#getCells().map((row) => row.map((cell) => this.#textByUnit.get(cell)?.[unit] ?? cell.value)), unit };
  }

  // `loadUpload` is an async function that returns {path}. The visitor's own chart is never replaced.
  loadExample(loadUpload) {
    this.#enqueue(() => this.isFromVisitor || this.#importChart(loadUpload));
  }

  #enqueue(operation) {
    this.#operations = this.#operations.then(operation);
  }

  #importTypedText() {
    const text = this.textarea.value;
    const delay = sleep(TYPING_DELAY_MS);
    this.isFromVisitor = true;
    this.#enqueue(async () => {
      await delay;
      if (text !== this.textarea.value) return;
      if (text.trim()) await this.#importChart(() => text);
      else this.#acceptEdit({ keepsSelection: true });
    });
  }

  async #importChart(getSource) {
    try {
      const { rows, note } = await callServer("import_chart", { source: await getSource(), unit: this.unit });
      this.#replaceRows(rows);
      this.#setImportError(null);
      this.#showNote(note);
    } catch (error) {
      this.#setImportError(error);
      this.#showNote(`${error.message} Add another chart, or edit the table to use it.`, true);
    }
    this.#emitChange();
  }

  // Spreadsheet cells with a header replace the table. Without one, they fill it from the focused cell.
  #pasteCells(event) {
    const text = event.clipboardData.getData("text/plain").replace(/[\r\n]+$/, "");
    if (!/[\t\n]/.test(text)) return;
    event.preventDefault();
    const firstRow = event.target.closest("tr").sectionRowIndex;
    const firstColumn = event.target.closest("td").cellIndex;
    this.#enqueue(async () => {
      const chart = await callServer("import_chart", { source: text, unit: this.unit }).catch(() => null);
      if (chart) this.#replaceRows(chart.rows);
      else this.#fillCells(text.split(/\r?\n/).map((line) => line.split("\t")), firstRow, firstColumn);
      this.#acceptEdit({ keepsSelection: false });
      this.#showNote(chart?.note ?? "");
    });
  }

  async #switchUnit(unit) {
    if (unit === this.unit) return;
    const cells = this.#getCells();
    const revision = this.revision;
    const parameters = { rows: cells.map((row) => row.map((cell) => cell.value)), source_unit: this.unit, target_unit: unit };
    const response = await callServer("convert_table", parameters).catch((error) => ({ note: error.message }));
    if (revision !== this.revision) return this.#switchUnit(unit); // a cell was edited during the request
    const { rows, note = "", invalid_cells: invalidCells = [] } = response;
    for (const [rowIndex, columnIndex] of invalidCells) cells[rowIndex][columnIndex].ariaInvalid = "true";
    this.body.querySelector("[aria-invalid]")?.focus();
    if (rows) {
      this.unit = unit;
      cells.forEach((row, rowIndex) => row.forEach((cell, columnIndex) => {
        const textByUnit = (!note && this.#textByUnit.get(cell)) || {}; // with a note, the numbers were not converted
        cell.value = textByUnit[unit] ??= String(rows[rowIndex][columnIndex] ?? "");
        cell.ariaInvalid = null;
        this.#textByUnit.set(cell, textByUnit);
      }));
    }
    this.root.querySelector(`[value=${this.unit}]`).checked = true;
    if (this.#importError && this.textarea.value) return this.#importChart(() => this.textarea.value);
    if (!this.#importError) this.#showNote(note, !rows);
    if (rows && note) this.revision++;
    this.dispatchEvent(new Event("change"));
  }

  #acceptEdit({ keepsSelection }) {
    this.isFromVisitor = true;
    this.#setImportError(null);
    if (!this.body.querySelector("[aria-invalid]")) this.#showNote("");
    this.#finishTable(keepsSelection);
    this.#emitChange();
  }

  #emitChange() {
    this.revision++;
    this.dispatchEvent(new Event("change"));
  }

  #replaceRows(rows) {
    this.body.replaceChildren();
    this.#setVisibleColumns(() => true);
    this.#fillCells(rows, 0, 0);
    this.#finishTable(false);
    this.#setVisibleColumns((columnIndex) => rows.some((row) => row[columnIndex] != null));
  }

  #setVisibleColumns(isVisible) {
    for (const cell of this.root.querySelectorAll("th, td")) cell.hidden = !isVisible(cell.cellIndex);
    this.root.querySelector("[data-action=show-columns]").hidden = this.headings.every((heading) => !heading.hidden);
  }

  // Fills the visible columns from `firstColumn` on. If they are too few for `rows`, all columns are shown first.
  #fillCells(rows, firstRow, firstColumn) {
    const getColumnIndices = () => this.headings.slice(firstColumn).filter(({ hidden }) => !hidden).map(({ cellIndex }) => cellIndex);
    if (rows.some((row) => row.length > getColumnIndices().length)) this.#setVisibleColumns(() => true);
    rows.forEach((row, rowOffset) => {
      const inputs = (this.body.rows[firstRow + rowOffset] ?? this.#appendRow()).querySelectorAll("input");
      getColumnIndices().slice(0, row.length).forEach((columnIndex, offset) => this.#setCellText(inputs[columnIndex], String(row[offset] ?? "")));
    });
  }

  #setCellText(cell, text) {
    if (cell.value !== text) cell.value = text;
    cell.ariaInvalid = null;
    this.#textByUnit.set(cell, { [this.unit]: text });
  }

  // Keeps an empty last row, for one more size, and updates every list of sizes.
  #finishTable(keepsSelection) {
    if (this.#getCells().at(-1)?.some((cell) => cell.value) ?? true) this.#appendRow();
    const labels = this.#getCells().map(([cell]) => cell.value.trim()).filter(Boolean);
    for (const select of this.sizeSelects) {
      const selection = keepsSelection && labels.includes(select.value) ? select.value : "";
      select.replaceChildren(select.options[0], ...labels.map((label) => new Option(label, label)));
      select.value = selection;
    }
  }

  #appendRow() {
    const row = this.body.insertRow();
    for (const { textContent: column, hidden } of this.headings) {
      const properties = { size: 1, autocomplete: "off", ariaLabel: `${column}, row ${this.body.rows.length}` };
      Object.assign(row.insertCell(), { hidden }).append(Object.assign(document.createElement("input"), properties));
    }
    return row;
  }

  #getCells() {
    return [...this.body.rows].map((row) => [...row.querySelectorAll("input")]);
  }

  #setImportError(error) {
    this.#importError = error;
    this.root.classList.toggle("refused", Boolean(error));
  }

  #showNote(text, isError = false) {
    const note = this.root.querySelector(".chart-note");
    note.textContent = text;
    note.classList.toggle("warning", isError);
  }
}
