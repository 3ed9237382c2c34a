"""Stores that earlier releases wrote, and the ids that people kept from them."""

import json
import shutil

import pytest

from tests.support import FIXTURES, analysed, caught, crashtriage, json_lines

OLD_ID = "ct0-000000000000"


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items() if key != "private_names")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_a_store_of_the_first_release_opens_whole_with_its_marks(store_home):
    shutil.copytree(FIXTURES / "store-0.1.0", store_home)
    shown = {}
    for path in store_home.glob("records/*/*.json"):
        record = json.loads(path.read_text())
        (crash,) = json_lines("show", "--json", record["summary"]["signature"])
        assert contains(crash, record["crash"])
        shown[record["summary"]["signature"]] = crash
    assert shown["ct1-c0ba2e016504"]["fixed"]
    assert shown["ct1-9b215a8b7c19"]["issue"] == "https://example.org/issues/2"
    assert sorted(row["count"] for row in json_lines("list", "--json")) == [1, 1, 1, 2]


@pytest.fixture
def old_store(store_home):
    shutil.copytree(FIXTURES / "store-format-1", store_home)
    return store_home


def test_an_old_id_shows_marks_and_removes(old_store):
    (crash,) = json_lines("show", "--json", OLD_ID)
    assert (crash["signature"]["id"], crash["former_ids"]) == ("ct1-b25e99197970", [OLD_ID])
    crashtriage("mark", OLD_ID, "--fixed")
    assert json_lines("show", "--json", "ct1-b25e")[0]["fixed"]
    crashtriage("remove", OLD_ID)
    assert json_lines("list", "--json") == []


def test_an_old_id_matches_in_a_teams_known_crashes(old_store):
    (old_store / "known").mkdir()
    (old_store / "known/team.toml").write_text(
        f'[[known]]\ntitle = "Ours"\nmatch.signature = "{OLD_ID}"\ncause = "Known."\nconfidence = "reproduced"\n'
    )
    assert analysed(FIXTURES / "pastes/001a-derived-release-wheel.txt")["known"][0]["title"] == "Ours"
    assert analysed(FIXTURES / "pastes/017a-derived-lldb.txt")["known"] == []


def test_check_takes_an_old_id(faults, store_home):
    current = caught(faults, "write_null")["signature"]["id"]
    (path,) = store_home.glob("records/*/*.json")
    path.write_text(json.dumps(json.loads(path.read_text().replace(current, OLD_ID)) | {"rules": 0}))
    assert crashtriage("check", OLD_ID, "--", faults, "write_null").returncode == 1
    assert crashtriage("check", OLD_ID, "--", faults, "read_unmapped").returncode == 125
