"""For the fixtures that crash many times in one run, each time in a child."""

import json

from tests.support import crashtriage


def record_crashes(built, name, command, env=None):
    """Runs the command once for the whole suite. Gives each crash by the name of its case."""

    def make(path):
        environment = {"CRASHTRIAGE_HOME": f"{path}.store", "PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        result = crashtriage("run", "--json", path, "--", *command, env=environment)
        assert path.exists(), result.stderr

    return {crash["test"]: crash for crash in map(json.loads, built(name, make).read_text().splitlines())}


def marked(program, comment):
    """The `node.source` of the line that ends with this comment."""
    lines = program.read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"{program.name}:{number}"


def place(crash):
    node = crash["node"]
    return node["module"], node["source"] and node["source"].rpartition("/")[2]


def faulty_tensors(crash):
    return [tensor["name"] for tensor in crash["node"]["tensors"] if tensor["problem"]]
