// The Mirror tab. One frame is in flight at a time, and the next is captured when it returns, so a slow server drops
// frames and never falls behind.
const MIRROR_FRAME_PX = 640;
const MIRROR_RETRY_MS = 300;
const FRAME_RATE_WINDOW = 20; // frames
const MIRROR_TRANSITIONS = {
  off: { start: "starting" },
  starting: { open: "waiting", fail: "failed", stop: "off" },
  waiting: { frame: "live", stop: "off" }, // the camera is on, and its picture is shown as it is
  live: { frame: "live", interrupt: "waiting", stop: "off" },
  failed: { start: "starting", stop: "off" },
};

class MirrorTab {
  #session = null; // {id, stream, abortController, isUpdating, error} while the camera is on

  constructor(form, services) {
    this.form = form;
    this.inputs = new RequestForm(form, services, () => this.#session?.stream && this.#updateGarment(this.#session));
    this.screen = form.querySelector(".mirror");
    this.video = this.screen.querySelector("video");
    this.image = this.screen.querySelector("img");
    this.machine = new StateMachine(form, MIRROR_TRANSITIONS);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#startCamera();
    });
    handleActions(form, {
      example: (button) => {
        this.inputs.loadExample(button);
        this.#startCamera();
      },
      stop: () => this.stopCamera(),
    });
    document.addEventListener("visibilitychange", () => document.hidden && this.stopCamera());
  }

  endVisit() {
    this.stopCamera();
  }

  stopCamera() {
    this.#session?.abortController?.abort();
    closeCamera(this.#session?.stream);
    this.#session = null;
    this.image.removeAttribute("src");
    this.machine.dispatch("stop");
  }

  async #startCamera() {
    if (!this.machine.dispatch("start")) return;
    const session = (this.#session = { id: createRandomId() });
    this.#showMessage("Allow this page to use the camera.");
    scrollIntoView(this.screen);
    try {
      session.stream = await openCamera({ facingMode: "user" });
      if (session !== this.#session) return closeCamera(session.stream);
      session.stream.getVideoTracks()[0].onended = () => this.stopCamera();
      this.video.srcObject = session.stream;
      await this.video.play();
    } catch (error) {
      closeCamera(session.stream);
      if (session !== this.#session) return;
      this.#session = null;
      this.machine.dispatch("fail");
      return this.#showMessage(error.message);
    }
    if (session !== this.#session) return;
    this.machine.dispatch("open");
    this.#updateGarment(session);
    await this.#streamFrames(session);
    callServer("close_session", { session_id: session.id }).catch(() => {}); // else it closes when idle
  }

  async #updateGarment(session) {
    session.abortController?.abort();
    const { signal } = (session.abortController = new AbortController());
    session.isUpdating = true;
    session.error = null;
    const garmentCard = this.form.querySelector(".garment-card");
    const handleEvent = ({ type, position, html }) => {
      if (type === "queue") this.#showMessage(`Waiting: you are number ${position} in the queue.`);
      if (type === "start") this.#showMessage("Preparing the garment…");
      if (type === "garment") garmentCard.innerHTML = html;
    };
    garmentCard.replaceChildren();
    this.#showMessage("Preparing the garment…");
    try {
      await sleep(TYPING_DELAY_MS); // a further keystroke aborts this update before it is queued
      const { values } = await this.inputs.getRequest();
      await streamJob("mirror", { ...values, session_id: session.id }, handleEvent, signal);
    } catch (error) {
      if (signal.aborted) return;
      session.error = error;
      this.machine.dispatch("interrupt");
      this.#showMessage(error.message);
    }
    session.isUpdating = false;
  }

  async #streamFrames(session) {
    let frameTimesMs = [];
    while (session === this.#session) {
      if (session.error || (session.isUpdating && this.machine.state === "waiting")) {
        frameTimesMs = [];
        await sleep(MIRROR_RETRY_MS);
        if (session === this.#session && session.error instanceof ConnectionError) await this.#updateGarment(session);
        continue;
      }
      // Flipped before it is dressed, so that the visitor moves as in a mirror and lettering still reads.
      const canvas = drawVideoFrame(this.video, { maxSidePx: MIRROR_FRAME_PX, isFlipped: true });
      const parameters = { session_id: session.id, frame_uri: canvas.toDataURL("image/jpeg", 0.9) };
      let frame = null;
      try {
        frame = await callServer("render_frame", parameters);
      } catch (error) {
        session.error = error;
      }
      if (session !== this.#session) return;
      if (!frame || session.error) {
        this.machine.dispatch("interrupt");
        if (session.error) this.#showMessage(session.error.message);
        else if (!session.isUpdating) this.#updateGarment(session); // the server closed the session during a stall
        continue;
      }
      this.image.src = frame;
      this.machine.dispatch("frame");
      frameTimesMs = [...frameTimesMs.slice(1 - FRAME_RATE_WINDOW), performance.now()];
      if (!session.isUpdating) this.#showFrameRate(frameTimesMs);
    }
  }

  #showFrameRate(frameTimesMs) {
    const frameRate = (1000 * (frameTimesMs.length - 1)) / (frameTimesMs.at(-1) - frameTimesMs[0]);
    this.#showMessage("Step back until your hips show.", frameRate ? `${Number(frameRate.toPrecision(2))} frames a second` : "");
  }

  // `detail` is drawn by CSS, outside the live region, so that a screen reader does not announce every frame.
  #showMessage(text, detail = "") {
    const status = this.screen.querySelector("[role=status]");
    if (status.textContent !== text) status.textContent = text;
    status.dataset.detail = detail;
  }
}
