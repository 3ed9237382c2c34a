import json

import pytest

from tests.support import FIXTURES, PYTHON, crashtriage

pytestmark = pytest.mark.wheels
RELEASED = "has no storage and holds the fault address"


@pytest.fixture(scope="module")
def crashes(built):
    """By the function that made each."""

    def record(path):
        environment = {"CRASHTRIAGE_HOME": f"{path}.store"}
        crashtriage("run", "--json", path, "--", PYTHON, FIXTURES / "tensor_faults.py", env=environment)

    def maker(crash):
        threads = [crash, *crash["other_threads"]]
        return next(thread["python_frames"][-2]["function"] for thread in threads if thread["python_frames"])

    records = map(json.loads, built("tensor-faults.jsonl", record).read_text().splitlines())
    return {maker(crash): crash for crash in records}


def test_an_eager_operators_released_input(crashes):
    node, cause = crashes["eager"]["node"], crashes["eager"]["cause"]
    assert (node["kind"], node["tensors"][0]["problem"]) == ("aten::add", RELEASED)
    assert (cause["owner"], cause["basis"]) == ("user", "observed")


def test_a_storage_that_is_too_short(crashes):
    (tensor,) = crashes["short"]["node"]["tensors"]
    assert tensor["problem"] == f"needs {4 << 26} bytes of storage but has {1 << 27} and holds the fault address"
    assert crashes["short"]["cause"]["owner"] == "user"


def test_only_the_faulty_operand_of_a_scripted_node_has_a_problem(crashes):
    problems = {tensor["name"]: tensor["problem"] for tensor in crashes["scripted"]["node"]["tensors"]}
    assert problems == {"%features.1": None, "%gain.1": RELEASED}
    assert "%gain.1" in crashes["scripted"]["cause"]["summary"]


def test_the_newest_type_has_its_name(crashes):
    assert crashes["packed"]["node"]["tensors"][0]["dtype"] == "Float4_e2m1fn_x2"
