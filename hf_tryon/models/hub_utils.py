"""Hub requests with retries and errors that name the cause, and `push_to_hub` for models and pipelines."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import HfApi, ModelCard
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RevisionNotFoundError,
)
from huggingface_hub.utils import httpx

from hf_tryon.errors import TryOnError
from hf_tryon.models.devices import get_first_line

DOWNLOAD_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")
UPLOAD_OPTIONS = ("repo_id", "commit_message", "commit_description", "private", "token", "revision", "create_pr")
# Options that transformers passes by itself, or that ask for what loading always does.
NEUTRAL_OPTIONS = {
    "_from_auto", "_from_pipeline", "code_revision", "low_cpu_mem_usage", "name_or_path", "trust_remote_code",
    "use_safetensors", "weights_only",
}  # fmt: skip
RETRY_DELAYS_S = (1, 3, 9)
MAX_RETRY_AFTER_S = 60
ADVICE_BY_STATUS = {
    401: "Check the name and, for a private repository or an upload, run `hf auth login` or set HF_TOKEN.",
    402: "The account's plan does not cover this.",
    403: "Check that the token has permission for this repository.",
    404: "Check the name and, for a private repository, run `hf auth login` or set HF_TOKEN.",
    429: "The rate limit was reached. Wait a few minutes and try again.",
}
PLAN_STATUSES = HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.FORBIDDEN
DEFAULT_MODEL_CARD = """---
library_name: hf-tryon
tags: [virtual-try-on]
---

Weights for the `hf-tryon` package. Load them with `TryOnPipeline.from_pretrained("{repo_id}")`.
"""


def pop_download_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the `options` that say which repository files to load and where to cache them."""
    return {name: options.pop(name) for name in (*DOWNLOAD_OPTIONS, "revision", "subfolder") if name in options}


def reject_unsupported_options(options: dict[str, Any], subject: str) -> None:
    """Raise if any of `options` is set and would have an effect in transformers."""
    if names := [name for name, value in options.items() if value and name not in NEUTRAL_OPTIONS]:
        raise TryOnError(f"{subject} does not support {', '.join(names)}. Remove the option.")


def call_hub[T](send_requests: Callable[[], T], action: str, plan_advice: str = "") -> T:
    """Return `send_requests()`, retrying it after a 429 or 5xx status. It must be safe to repeat.

    Args:
        send_requests: A function that calls the Hub client.
        action: What it does, for the error message, such as "download acme/hf-tryon".
        plan_advice: A sentence to add to the message for the statuses 402 and 403.
    """
    delays_s = list(RETRY_DELAYS_S)
    while True:
        try:
            return send_requests()
        except TryOnError:
            raise
        except (httpx.HTTPError, OSError, ValueError) as error:
            if not delays_s or (delay_s := _get_retry_delay(error, delays_s.pop(0))) is None:
                raise TryOnError(f"Cannot {action}: {_describe_error(error, plan_advice)}") from error
            time.sleep(delay_s)


class HubUploadMixin:
    """Adds `push_to_hub` to a class that has `save_pretrained`."""

    def push_to_hub(
        self,
        repo_id: str,
        *,
        commit_message: str | None = None,
        commit_description: str | None = None,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        tags: Sequence[str] | None = None,
        **save_options: Any,
    ) -> str:
        """Upload what `save_pretrained` writes, and return the commit's URL. The options are those of transformers.

        An existing model card is kept.
        """
        api = HfApi(token=token)

        def upload_files() -> str:
            full_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
            if revision is not None and not revision.startswith("refs/pr") and not create_pr:
                api.create_branch(full_id, branch=revision, exist_ok=True)
            try:
                card = ModelCard.load(api.hf_hub_download(full_id, "README.md", revision=revision))
            except LocalEntryNotFoundError:  # the request failed, so a card may exist
                raise
            except EntryNotFoundError:
                card = ModelCard(DEFAULT_MODEL_CARD.format(repo_id=full_id))
            if tags:
                card.data.tags = list(dict.fromkeys([*(card.data.tags or []), *tags]))
            card.save(Path(directory, "README.md"))
            return api.upload_folder(
                repo_id=full_id,
                folder_path=directory,
                commit_message=commit_message or f"Upload {type(self).__name__}",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )

        with TemporaryDirectory() as directory:
            self.save_pretrained(directory, **save_options)  # type: ignore[attr-defined]
            return call_hub(upload_files, f"upload to {repo_id}")

    @staticmethod
    def _pop_upload_options(save_directory: str | os.PathLike[str], options: dict[str, Any]) -> dict[str, Any]:
        """Remove and return the arguments of `push_to_hub`. `repo_id` defaults to the directory's name."""
        upload_options = {name: options.pop(name) for name in UPLOAD_OPTIONS if name in options}
        return {"repo_id": Path(save_directory).absolute().name} | upload_options


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _find_http_error(error: BaseException) -> HfHubHTTPError | None:
    """The client wraps the HTTP error of a download in `LocalEntryNotFoundError`."""
    return next((cause for cause in _iterate_causes(error) if isinstance(cause, HfHubHTTPError)), None)


def _get_retry_delay(error: Exception, default_s: float) -> float | None:
    """Return the seconds to wait before the next attempt, or None if `error` is permanent."""
    if (http_error := _find_http_error(error)) is None:
        # Card validation parses a gateway's error page before its status.
        return default_s if isinstance(error, json.JSONDecodeError) else None
    response = http_error.response
    if response.status_code != HTTPStatus.TOO_MANY_REQUESTS and not response.is_server_error:
        return None
    retry_after = response.headers.get("Retry-After", "")
    return min(int(retry_after), MAX_RETRY_AFTER_S) if retry_after.isdecimal() else default_s


def _describe_error(error: Exception, plan_advice: str) -> str:
    http_error = _find_http_error(error)
    if isinstance(http_error, RevisionNotFoundError):
        return "the revision does not exist. Give an existing branch, tag or commit as `revision`."
    if http_error is not None:
        status = http_error.response.status_code
        advice = ADVICE_BY_STATUS.get(
            status, "The Hub has a fault. Try again later." if http_error.response.is_server_error else ""
        )
        details = f" ({get_first_line(http_error.server_message)})" if http_error.server_message else ""
        if status == HTTPStatus.BAD_REQUEST:  # the client's own message lists the invalid fields of a card
            details = f" ({' '.join(str(error).split())})"
        return f"the Hub returned status {status}{details}. {advice} {plan_advice * (status in PLAN_STATUSES)}".strip()
    if isinstance(error, json.JSONDecodeError):
        return "the Hub's response is not JSON, which indicates a server fault. Try again later."
    *_, root_cause = _iterate_causes(error)
    if isinstance(root_cause, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE forbids network requests. Run once without it."
    if isinstance(root_cause, LocalEntryNotFoundError):
        return "it is not in the cache, and local_files_only=True forbids a download. Run once without it."
    if any(isinstance(cause, httpx.TransportError) for cause in _iterate_causes(error)):
        return f"the Hub is unreachable ({get_first_line(root_cause)}). Check the network and try again."
    return get_first_line(error)
