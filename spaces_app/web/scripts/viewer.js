// The dialog that shows one result at full size, or several side by side.
class Viewer {
  constructor(dialog) {
    this.dialog = dialog;
    this.figures = dialog.querySelector(".figures");
    handleActions(dialog, { close: () => dialog.close() });
    dialog.addEventListener("close", () => dialog.open || this.figures.replaceChildren());
  }

  // Each item has the URLs `source` and, optionally, `download`, and a `caption`.
  showItems(items) {
    this.figures.replaceChildren(...items.map((item) => this.#createFigure(item)));
    this.dialog.showModal();
  }

  #createFigure({ source, download = source, caption }) {
    const figure = this.dialog.querySelector("template").content.firstElementChild.cloneNode(true);
    const frame = figure.querySelector(".media");
    figure.querySelector("span").textContent = caption;
    Object.assign(figure.querySelector("a"), { href: download, download: download.split(/\/|%5C/).at(-1) });
    if (source.endsWith(".mp4")) {
      const options = { src: source, ariaLabel: caption, controls: true, autoplay: true, loop: true, muted: true, playsInline: true };
      frame.append(Object.assign(document.createElement("video"), options));
      return figure;
    }
    const image = Object.assign(new Image(), { src: source, alt: caption });
    image.addEventListener("click", ({ offsetX, offsetY }) => {
      const xFraction = offsetX / image.clientWidth;
      const yFraction = offsetY / image.clientHeight;
      frame.classList.toggle("zoomed");
      frame.scrollTo(xFraction * (frame.scrollWidth - frame.clientWidth), yFraction * (frame.scrollHeight - frame.clientHeight));
    });
    frame.append(image);
    return figure;
  }
}

const MAX_VIDEO_DRIFT_S = 0.15;

// Activates the before-and-after views in the HTML of a result.
function activateComparison(result) {
  const slider = result.querySelector(".comparison input");
  slider?.addEventListener("input", () => slider.parentElement.style.setProperty("--split", `${slider.value}%`));

  const [before, after] = result.querySelectorAll(".videos video");
  if (!after) return;
  after.addEventListener("loadedmetadata", () => after.closest(".videos").classList.toggle("portrait", after.videoHeight >= after.videoWidth));
  for (const type of ["error", "loadedmetadata"]) {
    before.addEventListener(type, () => (before.parentElement.hidden = !before.videoWidth)); // a GIF, or some HEVC
  }
  for (const type of ["play", "pause", "seeked", "timeupdate"]) {
    after.addEventListener(type, () => {
      const timeS = Number(before.dataset.startS) + after.currentTime;
      if (Math.abs(before.currentTime - timeS) > MAX_VIDEO_DRIFT_S) before.currentTime = timeS;
      if (after.paused) before.pause();
      else before.play().catch(() => {});
    });
  }
}
