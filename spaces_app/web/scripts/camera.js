// The dialog that takes a photo or records a video for an upload tile.
const COUNTDOWN_S = 5; // time to step back
const MAX_RECORDING_S = 15;
const CAPTURE_HEIGHT_PX = 1080;
const RECORDING_HEIGHT_PX = 720;
const CAMERA_TRANSITIONS = {
  closed: { open: "ready" },
  ready: { capture: "countdown", close: "closed" },
  countdown: { record: "recording", close: "closed" },
  recording: { close: "closed" },
};

async function openCamera(constraints) {
  try {
    return await navigator.mediaDevices.getUserMedia({ video: constraints });
  } catch {
    throw new Error("The camera could not be started. Allow this page to use it, and open the page over HTTPS or on localhost.");
  }
}

function closeCamera(stream) {
  stream?.getTracks().forEach((track) => track.stop());
}

// Returns a canvas with the current frame of `video`.
function drawVideoFrame(video, { maxSidePx = Infinity, isFlipped = false } = {}) {
  const scale = Math.min(1, maxSidePx / Math.max(video.videoWidth, video.videoHeight));
  const canvas = document.createElement("canvas");
  canvas.width = Math.round(video.videoWidth * scale);
  canvas.height = Math.round(video.videoHeight * scale);
  const context = canvas.getContext("2d");
  if (isFlipped) context.setTransform(-1, 0, 0, 1, canvas.width, 0);
  context.drawImage(video, 0, 0, canvas.width, canvas.height);
  return canvas;
}

class CameraDialog {
  #onAction = {};

  constructor(dialog) {
    this.dialog = dialog;
    this.video = dialog.querySelector("video");
    this.machine = new StateMachine(dialog, CAMERA_TRANSITIONS);
    handleActions(dialog, {
      close: () => dialog.close(),
      capture: () => this.#onAction.capture?.(),
      finish: () => this.#onAction.finish?.(),
    });
  }

  // Returns a File, or undefined if the visitor cancels. A selfie uses the front camera and a countdown.
  async capture({ isVideo, isSelfie }) {
    const facingMode = isSelfie ? "user" : "environment";
    const stream = await openCamera({ facingMode, height: isVideo ? RECORDING_HEIGHT_PX : CAPTURE_HEIGHT_PX });
    if (this.dialog.open) return closeCamera(stream); // a double click
    try {
      this.video.srcObject = stream;
      this.video.classList.toggle("flipped", isSelfie);
      const label = isVideo ? "Record" : "Take the photo";
      this.dialog.querySelector("[data-action=capture]").textContent = isSelfie ? `${label} in ${COUNTDOWN_S} s` : label;
      this.dialog.showModal();
      const closed = new Promise((resolve) => (this.dialog.onclose = () => resolve()));
      return await Promise.race([closed, this.#captureFile(stream, isVideo, isSelfie ? COUNTDOWN_S : 0)]);
    } finally {
      closeCamera(stream);
      this.dialog.close();
      this.machine.dispatch("close");
    }
  }

  async #captureFile(stream, isVideo, countdownS) {
    await this.video.play();
    this.machine.dispatch("open");
    await new Promise((resolve) => (this.#onAction.capture = resolve));
    this.machine.dispatch("capture");
    for (let remainingS = countdownS; remainingS > 0 && stream.active; remainingS--) {
      this.dialog.querySelector("output").value = remainingS;
      await sleep(1000);
    }
    this.dialog.querySelector("output").value = "";
    if (!stream.active) return;
    if (isVideo) return this.#recordVideo(stream);
    const blob = await new Promise((resolve) => drawVideoFrame(this.video).toBlob(resolve, "image/jpeg", 0.95));
    return new File([blob], "camera.jpg");
  }

  async #recordVideo(stream) {
    const recorder = new MediaRecorder(stream);
    const recording = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
    this.#onAction.finish = () => recorder.stop();
    const timeout = setTimeout(() => recorder.stop(), 1000 * MAX_RECORDING_S);
    recorder.start();
    this.machine.dispatch("record");
    const blob = await recording;
    clearTimeout(timeout);
    return new File([blob], blob.type.includes("mp4") ? "camera.mp4" : "camera.webm");
  }
}
