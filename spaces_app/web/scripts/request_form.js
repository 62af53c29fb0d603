// The inputs of one tab. `onChange` is called after each change to them.
class RequestForm {
  constructor(form, { camera, chartEditor, maskEditor }, onChange) {
    this.form = form;
    this.tab = form.dataset.tab;
    this.chartEditor = chartEditor;
    this.tiles = [...form.querySelectorAll("[data-upload]")].map((root) => new UploadTile(root, camera));
    const lengthInputs = [...form.querySelectorAll("[data-length]")];
    let lastKey = this.getKey();
    const detectChange = () => {
      if (lastKey === this.getKey()) return;
      lastKey = this.getKey();
      onChange();
    };
    form.addEventListener("input", ({ target }) => {
      if (lengthInputs.includes(target)) this.#echoLength(target);
      if (target.dataset.upload === "person") form.elements.keep_mask.value = ""; // it was drawn on the previous picture
      detectChange();
    });
    handleActions(form, {
      "edit-mask": async () => {
        const personTile = this.tiles.find(({ name }) => name === "person");
        if (personTile.machine.state !== "ready") return personTile.root.querySelector("input").click();
        const maskInput = form.elements.keep_mask;
        maskInput.value = await maskEditor.editMask(personTile.root.querySelector("img").src, maskInput.value);
        detectChange();
      },
    });
    chartEditor.addEventListener("change", () => {
      lengthInputs.forEach((input) => this.#echoLength(input));
      detectChange();
    });
  }

  // Returns a string that is equal for equal inputs.
  getKey() {
    const chartKey = this.#usesChart() && [this.chartEditor.revision, this.chartEditor.unit];
    return JSON.stringify([this.#getFields(), this.tiles.map((tile) => tile.revision), chartKey]);
  }

  // Waits for uploads and chart imports, and returns the values for `parse_request` with their key.
  async getRequest() {
    for (;;) {
      const key = this.getKey();
      const values = this.#usesChart() ? await this.chartEditor.getValue() : {};
      values.extra_garments = [];
      for (const tile of this.tiles) {
        if (tile.name === "extra_garments") values.extra_garments.push(await tile.getValue());
        else values[tile.name] = await tile.getValue();
      }
      if (key === this.getKey()) return { key, values: { ...this.#getFields(), ...values, selected_unit: this.chartEditor.unit } };
    }
  }

  // Fills the inputs that the example of `button` has, and resets the others, apart from the size chart.
  loadExample(button) {
    const inputNames = button.dataset.inputs.split(" ");
    const createLoader = (name) => () => callServer("load_example", { tab: this.tab, index: Number(button.dataset.index), name });
    for (const field of this.form.querySelectorAll("[name]:not([name=unit])")) {
      if (field.type === "radio") field.checked = field.defaultChecked;
      else field.value = "";
    }
    this.form.querySelectorAll("[data-length]").forEach((input) => this.#echoLength(input));
    for (const tile of this.tiles) tile.setSource(inputNames.includes(tile.name) ? createLoader(tile.name) : null);
    if (inputNames.includes("chart")) this.chartEditor.loadExample(createLoader("chart"));
  }

  // A pasted image goes to the tile under the pointer or with the focus, else to the first empty one, else to the garment.
  pasteImage(file) {
    const tiles = this.tiles.filter((tile) => !tile.isVideo && !tile.root.closest("details:not([open])"));
    const tile =
      tiles.find(({ root }) => root.matches(":hover")) ??
      tiles.find(({ root }) => root.matches(":has(:focus-visible)")) ??
      tiles.find(({ root, machine }) => machine.state !== "ready" && machine.state !== "uploading") ??
      tiles.find(({ name }) => name === "garment");
    tile.setFile(file);
  }

  #getFields() {
    const { overlay, unit, ...fields } = Object.fromEntries(new FormData(this.form)); // these two are not job inputs
    return fields;
  }

  #usesChart() {
    return this.tab === "size" || Boolean(this.form.elements.size?.value);
  }

  async #echoLength(input) {
    const output = input.closest(".field").querySelector("output");
    const text = input.value;
    await sleep(TYPING_DELAY_MS);
    if (text !== input.value) return;
    let description = "";
    let isInvalid = false;
    try {
      if (text.trim()) description = await callServer("describe_length", { text, name: input.name, unit: this.chartEditor.unit });
    } catch (error) {
      isInvalid = !(error instanceof ConnectionError);
      if (isInvalid) description = error.message;
    }
    if (text !== input.value) return;
    output.value = description;
    input.ariaInvalid = isInvalid ? "true" : null;
  }
}
