"""Adapting the checkout's model cards to the Hub."""

import posixpath
import re

PROJECT_NAME = "hf-tryon"
PIPELINE_NAME = "pipeline"  # the card and repository of all models together
BUNDLED_IMPORT = "from hf_tryon.models.loading import BUNDLED\n"
BUNDLED_PATH_PATTERN = re.compile(r'\bBUNDLED\b(?: / "(\w+)")?')
RELATIVE_LINK_PATTERN = re.compile(r"(!?)\[([^]]*)\]\((?!\w+:|#)([\w./#-]+\.[\w#-]+)\)")
INSTALL_SECTION = """
## Install

The code is in the [Space](https://huggingface.co/spaces/{space_id}).

```sh
hf download {space_id} --repo-type space --local-dir {project_name}
pip install ./{project_name}
```
"""


def get_repo_id(namespace: str, name: str = PIPELINE_NAME) -> str:
    """Return the id of the model `name`. The Space has the same id as the whole pipeline."""
    return f"{namespace}/{PROJECT_NAME}" + ("" if name == PIPELINE_NAME else f"-{name}")


def adapt_card_to_hub(card: str, namespace: str) -> str:
    """Make the snippets of `card` load by Hub id, and its relative links point to the Space's copy of each file."""
    space_id = get_repo_id(namespace)

    def replace_link(match: re.Match[str]) -> str:
        image_marker, text, target = match.groups()
        route = "resolve" if image_marker else "blob"
        path = posixpath.normpath(f"model_cards/{target}")
        return f"{image_marker}[{text}](https://huggingface.co/spaces/{space_id}/{route}/main/{path})"

    card = card.replace(BUNDLED_IMPORT, "")
    card = BUNDLED_PATH_PATTERN.sub(lambda match: f'"{get_repo_id(namespace, match[1] or PIPELINE_NAME)}"', card)
    card = RELATIVE_LINK_PATTERN.sub(replace_link, card)
    return card + INSTALL_SECTION.format(space_id=space_id, project_name=PROJECT_NAME)
