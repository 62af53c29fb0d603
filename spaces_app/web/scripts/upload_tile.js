// One file input. Any file is uploaded as it is, and shown through a thumbnail that the server creates.
const TILE_TRANSITIONS = {
  empty: { load: "uploading", fail: "failed" },
  uploading: { load: "uploading", finish: "ready", fail: "failed", remove: "empty" },
  ready: { load: "uploading", remove: "empty" },
  failed: { load: "uploading", fail: "failed", remove: "empty" },
};

class UploadTile {
  revision = null; // identifies the current file
  #loadUpload = null;
  #upload = null; // a promise of {path, thumbnail}, or null if there is no file or it must be sent again

  constructor(root, camera) {
    this.root = root;
    this.name = root.dataset.upload;
    this.isVideo = "video" in root.dataset;
    this.machine = new StateMachine(root, TILE_TRANSITIONS);
    const input = root.querySelector("input");
    input.addEventListener("change", () => {
      this.setFile(input.files[0]);
      input.value = "";
    });
    root.addEventListener("dragover", (event) => event.preventDefault());
    root.addEventListener("drop", (event) => {
      event.preventDefault();
      this.setFile(event.dataTransfer.files[0]);
    });
    const setFileFrom = (promise) => promise.then((file) => this.setFile(file), (error) => this.#showError(error));
    handleActions(root, {
      remove: () => this.setSource(null),
      paste: () => setFileFrom(readClipboardImage()),
      camera: () => setFileFrom(camera.capture({ isVideo: this.isVideo, isSelfie: this.name === "person" })),
    });
  }

  setFile(file) {
    if (!file) return;
    this.setSource(async () => callServer("inspect_upload", { path: await uploadFile(file), is_video: this.isVideo }));
  }

  // `loadUpload` is an async function that returns {path, thumbnail}, or null to empty the tile.
  setSource(loadUpload) {
    this.#loadUpload = loadUpload;
    this.#upload = null;
    this.revision = loadUpload && createRandomId();
    if (loadUpload) this.#startUpload();
    else this.machine.dispatch("remove");
    this.root.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // Waits for the upload, and repeats one that a lost connection interrupted. Returns {path} or null.
  async getValue() {
    if (!this.#loadUpload) return null;
    if (!this.#upload) this.#startUpload();
    const { path } = await this.#upload;
    return { path };
  }

  async #startUpload() {
    this.machine.dispatch("load");
    const upload = (this.#upload = this.#loadUpload());
    try {
      const { thumbnail } = await upload;
      if (upload !== this.#upload) return;
      this.root.querySelector("img").src = thumbnail;
      this.machine.dispatch("finish");
    } catch (error) {
      if (upload !== this.#upload) return;
      if (error instanceof ConnectionError) this.#upload = null;
      this.#showError(error);
    }
  }

  #showError(error) {
    this.root.querySelector(".error").textContent = error.message;
    this.machine.dispatch("fail");
  }
}

async function readClipboardImage() {
  let items;
  try {
    items = await navigator.clipboard.read();
  } catch {
    throw new Error("The browser did not allow reading the clipboard. Press Ctrl+V or ⌘V instead.");
  }
  const item = items.find(({ types }) => types.includes("image/png"));
  if (!item) throw new Error("There is no picture on the clipboard. Copy one first.");
  return new File([await item.getType("image/png")], "pasted.png");
}
