"""What can be said of a URL without loading an HTTP client."""

import re


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_on_hub(location: str) -> bool:
    return location.lower().startswith("hf://")


def without_secrets(url: str) -> str:
    """The URL with no password and no query, which often holds a signature."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url, flags=re.DOTALL)
