// The Video, Photo and Size tabs. A new submission is accepted in every state, and cancels the job in progress.
const ACTIVE_JOB_TRANSITIONS = { submit: "submitting", fail: "failed", cancel: "idle" };
const JOB_TRANSITIONS = {
  idle: { submit: "submitting", show: "done" },
  submitting: { ...ACTIVE_JOB_TRANSITIONS, queue: "queued", start: "running" },
  queued: { ...ACTIVE_JOB_TRANSITIONS, queue: "queued", start: "running" },
  running: { ...ACTIVE_JOB_TRANSITIONS, finish: "done" },
  done: { submit: "submitting", show: "done", change: "stale", expire: "idle" },
  stale: { submit: "submitting", show: "done", revert: "done", expire: "idle" },
  failed: { submit: "submitting", show: "done", change: "idle", cancel: "idle" },
};

class JobTab {
  #abortController = null;
  #results = []; // the "result" events of this visit, each with the `key` of its inputs and its `garmentHtml`
  #shownResult = null;
  #resultCount = 0;

  constructor(form, services) {
    this.services = services;
    this.inputs = new RequestForm(form, services, () => this.#handleChange());
    this.panel = form.querySelector(".result-panel");
    this.history = form.querySelector(".history");
    this.garmentCard = form.querySelector(".garment-card");
    this.machine = new StateMachine(this.panel, JOB_TRANSITIONS);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submitJob();
    });
    handleActions(this.panel, {
      example: (button) => {
        this.inputs.loadExample(button);
        this.#submitJob();
      },
      cancel: () => this.#cancelJob(),
      view: (button) => services.viewer.showItems([button.dataset]),
      compare: () => services.viewer.showItems(this.#results.map((result) => this.#getViewerItem(result))),
    });
  }

  endVisit() {
    this.#cancelJob();
    this.#results.forEach((result) => this.#expireResult(result));
  }

  #cancelJob() {
    this.#abortController?.abort();
    this.machine.dispatch("cancel");
  }

  async #submitJob() {
    this.#abortController?.abort();
    const { signal } = (this.#abortController = new AbortController());
    this.machine.dispatch("submit");
    this.#setShownResult(null);
    this.#showProgress("Sending your pictures…");
    scrollIntoView(this.panel.querySelector(".working"));
    try {
      const { key, values } = await this.inputs.getRequest();
      await streamJob(this.inputs.tab, { ...values, visit_id: this.services.visitId }, (event) => this.#handleEvent(event, key), signal);
    } catch (error) {
      if (signal.aborted || !this.machine.dispatch("fail")) return;
      this.panel.querySelector(".failure [role=alert]").textContent = error.message;
    }
  }

  #handleEvent(event, key) {
    switch (event.type) {
      case "queue":
        if (this.machine.dispatch("queue")) this.#showProgress(`Waiting: you are number ${event.position} in the queue.`);
        break;
      case "start":
        if (this.machine.dispatch("start")) this.#showProgress("Working on it…");
        break;
      case "garment":
        this.garmentCard.innerHTML = event.html;
        break;
      case "progress":
        this.#showProgress(`Frame ${event.completed_frames} of ${event.total_frames}`, event);
        break;
      case "result":
        this.#addResult({ ...event, key, garmentHtml: this.garmentCard.innerHTML, label: `Result ${++this.#resultCount}` });
    }
  }

  #showProgress(message, progressEvent = null) {
    const [status, progress, preview] = ["[role=status]", "progress", ".preview"].map((selector) => this.panel.querySelector(`.working ${selector}`));
    status.textContent = message;
    progress.hidden = preview.hidden = !progressEvent;
    if (!progressEvent) return preview.removeAttribute("src");
    preview.src = progressEvent.preview;
    progress.max = progressEvent.total_frames;
    progress.value = progressEvent.completed_frames;
  }

  #handleChange() {
    this.machine.dispatch(this.#shownResult?.key === this.inputs.getKey() ? "revert" : "change");
  }

  #addResult(result) {
    this.#results.push(result);
    setTimeout(() => this.#expireResult(result), 1000 * this.services.retentionS);
    this.machine.dispatch("finish");
    this.#setShownResult(result);
  }

  #expireResult(result) {
    this.#results = this.#results.filter((other) => other !== result);
    if (result !== this.#shownResult) return this.#renderHistory();
    this.machine.dispatch("expire");
    this.#setShownResult(null);
  }

  #setShownResult(result) {
    const container = this.panel.querySelector(".result");
    this.#shownResult = result;
    this.garmentCard.innerHTML = result?.garmentHtml ?? "";
    container.innerHTML = result?.html ?? ""; // escaped by the server's templates
    this.#renderHistory();
    if (!result) return;
    this.#handleChange();
    activateComparison(container);
    const suggested = container.querySelector(".suggested");
    suggested?.parentElement.scrollTo(suggested.offsetLeft - suggested.offsetWidth / 2, 0);
  }

  #getViewerItem({ after, download, label }) {
    return { source: after ?? download, download, caption: label };
  }

  #renderHistory() {
    if (!this.history) return;
    this.history.hidden = !this.#results.length;
    this.history.querySelector("[data-action=compare]").hidden = this.#results.length < 2;
    const list = this.history.querySelector("ol");
    const shownItems = new Set(list.children);
    for (const result of this.#results) {
      result.item ??= list.appendChild(this.#createHistoryItem(result));
      result.item.firstChild.ariaPressed = String(result === this.#shownResult);
      shownItems.delete(result.item);
    }
    shownItems.forEach((item) => item.remove());
  }

  #createHistoryItem(result) {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(Object.assign(new Image(), { src: result.thumbnail, alt: result.label }));
    button.addEventListener("click", () => {
      if (this.machine.dispatch("show")) this.#setShownResult(result);
      else this.services.viewer.showItems([this.#getViewerItem(result)]); // the panel is showing a job's progress
    });
    const item = document.createElement("li");
    item.append(button);
    return item;
  }
}
