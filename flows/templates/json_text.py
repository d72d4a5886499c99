"""Templates in JSON text. What is filled in is a value, and cannot add members or end a string."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sealflow.flows.templates.rendering import MISSING, Templates, parse, read_json
from sealflow.flows.values import as_text, encode

_ESCAPE = re.compile(r"\\.", re.DOTALL)


def is_json(text: str) -> bool:
    return read_json(text) is not MISSING


@lru_cache(maxsize=4096)
def _is_written_as_json(template: str, prose: bool) -> bool:
    skeleton = "".join(part if isinstance(part, str) else "0" for part in parse(template)).strip()
    return skeleton.startswith(("{", "[")) and not (prose and '"' not in skeleton) and is_json(skeleton)


def render_json(templates: Templates, template: str, *, surely: bool = False, prose: bool = False) -> str:
    """Like `render`; but if the author wrote a JSON object or list, or `surely` JSON, the result has its shape.

    Where the text may be `prose`, brackets alone, as in `[{{level}}]`, do not make it JSON.
    """
    if not (surely or _is_written_as_json(template, prose)):
        return templates.render(template)
    return templates.join(_pieces(templates, template))


def _pieces(templates: Templates, template: str) -> Iterator[str]:
    quoted = False
    for part in parse(template):
        if isinstance(part, str):
            quoted ^= _ESCAPE.sub("", part).count('"') % 2 == 1
            yield part
            continue
        text = as_text(templates.value(part))
        if quoted:
            yield encode(text).decode()[1:-1]
        else:
            yield text if is_json(text) else encode(text).decode()
