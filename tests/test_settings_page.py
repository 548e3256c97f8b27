"""docs/settings.md is made from `Settings`. To write it, run `python -m tests.test_settings_page`."""

import inspect
import json
import re
from pathlib import Path

from freshrank.config import Settings

PAGE = Path(__file__).resolve().parent.parent / "docs/settings.md"
HEAD = """# Settings

Each is a keyword of `Engine`, and [a flag, a variable and a key of `freshrank.toml`](cli.md#settings).
Those marked *shape* are stored with the model at first use, and cannot change afterwards.
"""


def page():
    lines = [HEAD.rstrip()]
    for title, name in re.findall(r"^    # (.+)$|^    (\w+): ", inspect.getsource(Settings), re.MULTILINE):
        if title:
            lines += ["", f"## {title}", "", "| setting | default | meaning |", "| --- | --- | --- |"]
            continue
        field = Settings.model_fields[name]
        text = json.dumps(field.default, default=lambda x: sorted(x) if isinstance(x, frozenset) else str(x))
        default = "" if field.default is None else f"`{text.removesuffix('.0')}`"
        lines.append(
            f"| `{name}` | {default} | {field.description}{'; *shape*' * bool(field.json_schema_extra)} |"
        )
    return "\n".join(lines) + "\n"


def test_the_page_has_every_setting_as_it_is():
    assert all(f"| `{name}` |" in page() for name in Settings.model_fields)
    assert PAGE.read_text() == page(), "run python -m tests.test_settings_page"


if __name__ == "__main__":
    PAGE.write_text(page())
