"""The search by itself, against crashes that are only a condition on the graph."""

from hypothesis import given
from hypothesis import strategies as st

from crashtriage.experiments.reduce.evidence import suspects
from crashtriage.experiments.reduce.graph import Feed, Graph, Operator
from crashtriage.experiments.reduce.search import Answer, Search
from crashtriage.model.crash import Crash, Layer, Node
from crashtriage.model.enums import Kind


def chain(count):
    operators = [Operator(f"node{n}", f"kind{n % 2}", [f"v{n}"], [f"v{n + 1}"], line=f"m.py:{n}") for n in range(count)]
    return Graph(operators, ["v0"], {f"v{n}": "float" for n in range(count + 1)})


def search(graph, guilty, suspected=(), jobs=1, unclear=()):
    asked = set()

    def test(sets):
        asked.update(sets)
        return [answer(kept) for kept in sets]

    def answer(kept):
        if len(kept) in unclear:
            return Answer.UNCLEAR
        return Answer.CRASHES if guilty <= kept else Answer.PASSES

    return Search(test, jobs).fewest_operators(graph, frozenset(suspected)), len(asked)


@given(st.frozensets(st.integers(0, 59), min_size=1, max_size=8), st.frozensets(st.integers(0, 59)), st.integers(1, 5))
def test_exactly_the_guilty_operators_are_found(guilty, suspected, jobs):
    assert search(chain(60), guilty, suspected, jobs)[0] == guilty


@given(st.frozensets(st.integers(0, 59), min_size=1, max_size=3), st.frozensets(st.integers(4, 59), max_size=10))
def test_other_failures_never_lose_the_crash(guilty, unclear):
    assert search(chain(60), guilty, unclear=unclear)[0] >= guilty


def test_the_node_that_the_record_names_takes_one_trial():
    graph = chain(500)
    crash = Crash(Kind.CRASH, node=Node("kind1", name="node321"))
    crash.activity.layer_groups = [[Layer("node7")]]
    assert search(graph, {321}, suspects(graph, crash)) == ({321}, 1)


def test_a_node_with_no_name_is_found_by_its_kind_and_line():
    assert suspects(chain(50), Crash(Kind.CRASH, node=Node("kind1", source="/src/m.py:31:8"))) == {31}
    assert suspects(chain(50), Crash(Kind.CRASH, node=Node("kind0", source="/src/m.py:31:8"))) == set()


def test_a_generated_kernel_points_at_the_operators_in_its_name():
    graph = chain(4)
    graph.operators[1].kind, graph.operators[2].kind = "aten.div.Tensor_mode", "aten.divide.Tensor"
    assert suspects(graph, Crash(Kind.CRASH, node=Node("cos, div", name="cpp_fused_cos_div_0"))) == {1}


def test_only_values_of_one_type_stand_in_for_each_other():
    graph = chain(4)
    assert graph.cut(frozenset({0, 3}), Feed.NEW_INPUTS).bypasses == {"v3": "v1"}
    graph.types["v3"] = "int"
    assert graph.cut(frozenset({0, 3}), Feed.NEW_INPUTS).loose == ["v3"]
    graph.uncuttable = {"v3"}
    assert graph.cut(frozenset({0, 3}), Feed.NEW_INPUTS).kept == [0, 2, 3]


def test_fifty_thousand_operators():
    kept, trials = search(chain(50_000), {31_000, 31_001, 31_002})
    assert (len(kept), trials <= 22) == (3, True)
