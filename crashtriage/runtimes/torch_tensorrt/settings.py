"""The settings of a compile, from its log or from the code in an issue."""

from crashtriage.model.crash import Crash
from crashtriage.text.patterns import lazy

# min_block_size=1, enabled_precisions={torch.half} or "workspace_size": 1 << 30
_KEYWORD = lazy(
    r"\b(min_block_size|workspace_size|truncate_(?:long_and_)?double|require_full_compilation|enabled_precisions|"
    r'torch_executed_ops|optimization_level)"?(?: ?= ?|: )(\{[^{}\n]{0,100}\}|\[[^\[\]\n]{0,100}\]|\d+ << \d+'
    r"|\d+|[Tt]rue|[Ff]alse)"
)
_SPEC_FIELD = lazy(r'"(Enabled Precision|Workspace Size|Precision)": (.+)')
_PYTHON_NAMES = {
    "Enabled Precision": "enabled_precisions",
    "Workspace Size": "workspace_size",
    "Precision": "precision",
}
_INPUT_SHAPE = lazy(r"Input\(shape=\(([\d, ]+?),?\), dtype=(\w+)")
_MOST_INPUTS = 16


def add_context(crash: Crash, lines: list[str], text: str) -> None:
    settings: dict[str, str] = {}
    if 'Precision"' in text:
        settings = {_PYTHON_NAMES[label]: value.strip("[], ") for label, value in _SPEC_FIELD.findall(text)}
    if "_size" in text or "enabled_precisions" in text:
        for line in lines:
            if "_size" in line or "precisions" in line or "_double" in line or "_ops" in line[:60]:
                settings = dict(_KEYWORD.findall(line)) | settings
    if "Input(shape=" in text and (shapes := _INPUT_SHAPE.findall(text)[:_MOST_INPUTS]):
        settings["inputs"] = ", ".join(dict.fromkeys(f"{dtype}[{shape}]" for shape, dtype in shapes))
    crash.settings = settings | crash.settings
