"""What the tests of `reduce` share."""

import re


def script_in(issue_text):
    return re.search(r"```python\n(.*?)```", issue_text, re.DOTALL)[1]
