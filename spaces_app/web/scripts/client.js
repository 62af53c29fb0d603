// Communication with the server. Gradio provides `server`, which holds the server functions of page.py.
const STREAM_TIMEOUT_MS = 60_000; // Gradio sends a heartbeat every 15 s
const HUB_ORIGIN = "https://huggingface.co";

class ConnectionError extends Error {
  constructor() {
    super("The server could not be reached. Your pictures are still here: check the connection and try again.");
  }
}

function createRandomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-"); // randomUUID is missing on plain HTTP
}

async function callServer(functionName, parameters) {
  const response = await server[functionName](parameters); // undefined after any failure
  if (!response) throw new ConnectionError();
  if ("error" in response) throw new Error(response.error);
  return response.value;
}

async function postRequest(route, options) {
  const response = await fetch(`gradio_api/${route}`, { method: "POST", ...options }).catch(() => null);
  if (response?.status === 503) throw new Error("The queue is full. Try again in a minute.");
  if (!response?.ok) throw new ConnectionError();
  return response.json();
}

function postJson(route, body, { headers, ...options }) {
  return postRequest(route, { body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers }, ...options });
}

// Returns the file's path on the server.
async function uploadFile(file) {
  const maxMegabytes = element.querySelector("#app").dataset.maxUploadMb;
  if (file.size > maxMegabytes * 2 ** 20) {
    throw new Error(`${file.name} is over the limit of ${maxMegabytes} MB. Trim it or scale it down.`);
  }
  const body = new FormData();
  body.append("files", file);
  const [path] = await postRequest("upload", { body });
  return path;
}

// On a Space, the embedding page provides the headers that charge ZeroGPU time to the signed-in visitor's quota.
function getZeroGpuHeaders() {
  if (!window.supports_zerogpu_headers) return {};
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = (event) => resolve(event.data);
    window.parent.postMessage("zerogpu-headers", HUB_ORIGIN, [channel.port2]);
  });
}

// Runs the job of `tab` in Gradio's queue. `onEvent` receives {type: "queue", position}, {type: "start"} and the events
// of page.py. Each job has a session of its own, so aborting `signal` closes its stream, which cancels it alone.
async function streamJob(tab, form, onEvent, signal) {
  const sessionHash = createRandomId();
  const endpoint = window.gradio_config.dependencies.find(({ api_name }) => api_name === `page_${tab}`);
  const headers = { "x-gradio-user": "app", ...(await getZeroGpuHeaders()) };
  signal.throwIfAborted();
  await postJson("queue/join", { data: [form], fn_index: endpoint.id, session_hash: sessionHash, simple_format: true }, { headers });

  const stream = new EventSource(`gradio_api/queue/data?session_hash=${sessionHash}`);
  let timeout;
  try {
    await new Promise((resolve, reject) => {
      const failConnection = () => reject(new ConnectionError());
      const restartTimeout = () => {
        clearTimeout(timeout);
        timeout = setTimeout(failConnection, STREAM_TIMEOUT_MS);
      };
      restartTimeout();
      signal.addEventListener("abort", () => reject(signal.reason));
      stream.onerror = failConnection;
      stream.onmessage = ({ data }) => {
        if (signal.aborted) return reject(signal.reason);
        restartTimeout();
        const { msg: messageType, rank, output, success } = JSON.parse(data);
        const event = messageType === "process_generating" ? output.data[0] : null;
        if (success === false) reject(new Error("Something went wrong on the server. Try again, or use another picture."));
        else if (event?.type === "error") reject(new Error(event.message));
        else if (event) onEvent(event);
        else if (messageType === "estimation") onEvent({ type: "queue", position: rank + 1 });
        else if (messageType === "process_starts") onEvent({ type: "start" });
        else if (messageType === "process_completed") resolve();
      };
    });
  } finally {
    clearTimeout(timeout);
    stream.close();
  }
}
