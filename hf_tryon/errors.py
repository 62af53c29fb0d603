"""The exception for invalid input, whose message is shown to users."""


class TryOnError(ValueError):
    """Input that cannot be tried on. The message is one or two sentences: the cause and the remedy."""


def create_no_person_error(source_name: str, who: int) -> TryOnError:
    """The error for a photo or a video in which the person with the index `who` was not detected."""
    if who:
        return TryOnError(f"{source_name} shows fewer than {who + 1} people. Choose a more prominent person.")
    advice = "Use one that shows someone upright, from the neck to the hips."
    return TryOnError(f"No person was found in {source_name}. {advice}")
