// The entry point. Gradio provides `element`, the parent of the page.
function startApp() {
  const app = element.querySelector("#app");
  const services = {
    visitId: createRandomId(),
    retentionS: Number(app.dataset.retentionS),
    viewer: new Viewer(app.querySelector("dialog.viewer")),
    camera: new CameraDialog(app.querySelector("dialog.camera")),
    maskEditor: new MaskEditor(app.querySelector("dialog.mask-editor")),
    chartEditor: new ChartEditor(app.querySelector(".chart-editor"), app.querySelectorAll("[data-size-labels]")),
  };
  const tabs = [...app.querySelectorAll("form")].map((form) => new (form.dataset.tab === "mirror" ? MirrorTab : JobTab)(form, services));
  const tabButtons = [...app.querySelectorAll("[role=tab]")];
  let activeTab;

  function selectTab(selectedIndex) {
    if (activeTab !== tabs[selectedIndex]) activeTab?.stopCamera?.();
    activeTab = tabs[selectedIndex];
    tabButtons.forEach((button, index) => {
      button.ariaSelected = String(index === selectedIndex);
      button.tabIndex = index === selectedIndex ? 0 : -1;
      app.querySelector(`#${button.getAttribute("aria-controls")}`).hidden = index !== selectedIndex;
    });
  }

  tabButtons.forEach((button, index) => {
    button.addEventListener("click", () => selectTab(index));
    button.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!step) return;
      const nextIndex = (index + step + tabs.length) % tabs.length;
      selectTab(nextIndex);
      tabButtons[nextIndex].focus();
    });
  });
  document.addEventListener("paste", ({ target, clipboardData }) => {
    const file = [...clipboardData.files].find(({ type }) => type.startsWith("image/"));
    // Spreadsheets put a picture of the cells on the clipboard beside their text.
    const isTextPaste = clipboardData.getData("text/plain") && target.matches?.("textarea, input:not([type])");
    if (file && !isTextPaste) activeTab.inputs.pasteImage(file);
  });
  window.addEventListener("pagehide", () => {
    tabs.forEach((tab) => tab.endVisit());
    postJson("run/end_visit", { data: [services.visitId] }, { keepalive: true }).catch(() => {}); // else they expire
  });
  selectTab(0);
  app.hidden = false;
}
