"""Takes the images out of a tool's result, so that a model sees pictures and not their base64."""

import re
from typing import Any

_SEEN_BY_MODELS = r"image/(?:png|jpeg|gif|webp)"
_DATA_URL = re.compile(rf"data:{_SEEN_BY_MODELS};base64,[A-Za-z0-9+/]+=*")
_CONTENT_MEMBERS = ("data", "blob", "base64")
"""Of an MCP image or sound, of an MCP resource, and of a file that is written out."""


def without_images(result: Any, images: list[str]) -> Any:
    """The result with a note in place of each image, which is added to `images` as a data URL."""
    if isinstance(result, list):
        return [without_images(item, images) for item in result]
    if isinstance(result, str) and _is_whole_image(result):
        images.append(result)
        return f"[image {len(images)}]"
    if not isinstance(result, dict):
        return result
    for name in _CONTENT_MEMBERS if "mimeType" in result else ():
        if isinstance(content := result.get(name), str):
            if _is_whole_image(url := f"data:{result['mimeType']};base64,{content}"):
                return result | {name: without_images(url, images)}
            if name == "blob" or result.get("type") == "audio":
                return result | {name: "[binary content, left out]"}
    return {name: without_images(member, images) for name, member in result.items()}


def _is_whole_image(url: str) -> bool:
    return bool(_DATA_URL.fullmatch(url)) and (len(url) - url.index(",") - 1) % 4 == 0
