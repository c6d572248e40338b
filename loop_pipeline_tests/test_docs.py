import re
from pathlib import Path

from pydantic_core import to_json

from loop_pipeline.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def setting_row(name):
    field = Settings.model_fields[name]
    default = field.get_default(call_default_factory=True)
    shown = "" if default is None else f"`{to_json(default).decode().removeprefix(chr(34)).removesuffix(chr(34))}`"
    return f"| `LOOP_{name.upper()}` | {shown} | {field.description} |"


def test_the_settings_page_has_each_setting_as_the_code_has_it():
    rows = [line for line in (ROOT / "docs/settings.md").read_text().splitlines() if line.startswith("| `LOOP_")]
    assert sorted(rows) == sorted(map(setting_row, Settings.model_fields))


def test_pages_name_only_real_settings_and_files():
    settings = {f"LOOP_{name.upper()}" for name in Settings.model_fields} | {"LOOP_COPY_TO", "LOOP_URL"}
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"LOOP_[A-Z_]*[A-Z]", text)) <= settings, page
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            assert (page.parent / link).exists(), (page, link)
