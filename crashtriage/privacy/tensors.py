"""Take the values of tensors out of text, and leave their types and shapes."""

import re

_NUMBER = r"-?(?:\d{1,30}\.\d{0,30}(?:e[-+]?\d{1,3})?|nan|inf)"
# Each pattern is tried only on text that has its word.
_RULES = [
    # prim::Constant[value= 0.18  0.15 [ CUDAFloatType{2} ]]
    ("Type{", re.compile(r"(?s)(value=)(?:(?!value=).){0,4000}?\[ ?(\w+Type\{[\d,]*\}) ?\]"), r"\1<\2>"),
    # prim::Constant[value={0.18}]
    ("value={", re.compile(r"(value=)\{[^{}]{1,60}\}"), r"\1<Tensor>"),
    # tensor([[0.18, 2.5]]), and NumPy's array(...)
    ("(", re.compile(r"\b(tensor|array)\((?:\[[^()]*|-?\d[\d.e+-]*)"), r"\1(..."),
    # Three or more fractions in a row
    (".", re.compile(rf"(?<![\w.])(?:{_NUMBER}f?[\s,\[\]]{{1,12}}){{3,}}(?:{_NUMBER})?"), "<values> "),
    # A line with only one or two, as the last row of a printed tensor is
    (".", re.compile(rf"^[\s\[]{{0,40}}{_NUMBER}(?:[\s,]{{1,12}}{_NUMBER})?[\],]{{0,9}}$"), "<values>"),
]


def without_tensor_values(text: str) -> str:
    for word, pattern, replacement in _RULES:
        if word in text:
            text = pattern.sub(replacement, text)
    return text
