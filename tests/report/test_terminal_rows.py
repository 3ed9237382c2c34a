from tests.support import crashtriage


def test_a_label_stands_apart_from_its_text(faults):
    error = "ERROR: Unexpected segmentation fault encountered in worker."
    result = crashtriage("run", "--", "sh", "-c", f'echo {error}; exec "$0" write_null', faults)
    assert f" {error}" in result.stderr
