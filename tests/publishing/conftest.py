import threading
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub.utils import _http, httpx

from hf_tryon.models import hub_utils
from tests.publishing.fake_hub import FakeHubServer


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Sends every request of the Hub client to the fake. `retry_delays` records the waits, which are skipped."""
    server = FakeHubServer()
    server.retry_delays = []

    def redirect_request(request):
        request.headers["X-Origin"] = f"{request.url.scheme}://{request.url.netloc.decode()}"
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=server.server_port)

    monkeypatch.setenv("HF_TOKEN", "hf_fake")
    monkeypatch.setattr(hub_utils, "time", SimpleNamespace(sleep=server.retry_delays.append))
    constants = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}
    constants |= {"HF_HUB_ETAG_TIMEOUT": 60, "HF_HUB_DISABLE_TELEMETRY": True}
    for name, value in constants.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    huggingface_hub.set_client_factory(
        lambda: httpx.Client(event_hooks={"request": [redirect_request]}, trust_env=False)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    huggingface_hub.set_client_factory(_http.default_client_factory)
