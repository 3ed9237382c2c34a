"""Made-up lines, as CI logs and commands show them. In a shape, `{KIND}` stands for a secret of that kind."""

import random
import re
import string
import uuid
from pathlib import Path

import pytest

from crashtriage.privacy.secrets import scrub_text

SECRET_SHAPES = Path(__file__).with_name("secret-shapes.txt").read_text().splitlines()
INNOCENT_LINES = Path(__file__).with_name("innocent-lines.txt").read_text().splitlines()
ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "alphanumeric": (ALPHANUMERIC, 32),
    "base64": (ALPHANUMERIC + "+/", 44),
    "base64url": (ALPHANUMERIC + "-_", 35),
    "hexadecimal": ("0123456789abcdef", 32),
    "short": (string.ascii_lowercase + string.digits, 16),
    "upper": (string.ascii_uppercase + string.digits, 20),
}


def made_up(kind, chance):
    if kind == "password":
        return f"Winter{chance.randrange(1000, 9999)}!x"
    if kind == "uuid":
        return str(uuid.UUID(int=chance.getrandbits(128)))
    alphabet, length = ALPHABETS[kind]
    return "".join(chance.choices(alphabet, k=length))


@pytest.mark.parametrize("shape", SECRET_SHAPES)
def test_no_part_of_a_secret_stays(shape):
    place = re.search(r"\{(\w+)\}", shape)
    secret = made_up(place[1], random.Random(shape))
    cleaned = scrub_text(shape.replace(place[0], secret))
    assert not any(secret[start : start + 6] in cleaned for start in range(len(secret) - 5)), cleaned


@pytest.mark.parametrize("line", INNOCENT_LINES)
def test_an_innocent_line_stays(line):
    assert scrub_text(line) == line
