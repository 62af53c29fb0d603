// The dialog in which the visitor paints the keep mask. A mask is a JPEG data URI, white on black, or "" for none.
const BRUSH_WIDTH_FRACTION = 0.06; // of the image's longer side

class MaskEditor {
  #isEmpty = true;

  constructor(dialog) {
    this.dialog = dialog;
    this.image = dialog.querySelector("img");
    this.canvas = dialog.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    handleActions(dialog, { close: () => dialog.close(), clear: () => this.#clearMask() });
    this.canvas.addEventListener("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.context.beginPath();
      const [x, y] = this.#getCanvasPoint(event);
      this.context.moveTo(x - 0.1, y); // a tap must draw a dot, and a line of zero length draws nothing
      this.#extendStroke(event);
    });
    this.canvas.addEventListener("pointermove", (event) => this.canvas.hasPointerCapture(event.pointerId) && this.#extendStroke(event));
  }

  // Shows `mask` over the image at `imageUrl`, and returns the edited mask when the dialog closes.
  async editMask(imageUrl, mask) {
    this.image.src = imageUrl;
    await this.image.decode();
    const { naturalWidth: width, naturalHeight: height } = this.image;
    Object.assign(this.canvas, { width, height });
    Object.assign(this.context, { strokeStyle: "#fff", lineCap: "round", lineJoin: "round", lineWidth: BRUSH_WIDTH_FRACTION * Math.max(width, height) });
    this.#clearMask();
    if (mask) {
      const maskImage = Object.assign(new Image(), { src: mask });
      await maskImage.decode();
      this.context.drawImage(maskImage, 0, 0);
      this.#isEmpty = false;
    }
    this.dialog.showModal();
    await new Promise((resolve) => (this.dialog.onclose = resolve));
    return this.#isEmpty ? "" : this.canvas.toDataURL("image/jpeg", 0.9);
  }

  #clearMask() {
    this.context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    this.#isEmpty = true;
  }

  #extendStroke(event) {
    this.context.lineTo(...this.#getCanvasPoint(event));
    this.context.stroke();
    this.#isEmpty = false;
  }

  #getCanvasPoint({ offsetX, offsetY }) {
    const scale = this.canvas.width / this.canvas.clientWidth;
    return [offsetX * scale, offsetY * scale];
  }
}
