"""What `verify` says of the copy of an upstream store."""

import shutil

import pytest
from support.conformance import start, with_upstream
from support.paper_store import memory_path, write_out

from engram import Engram
from engram.trust.problems import Remedy


def replace_with_link(path, elsewhere):
    path.symlink_to(path.rename(elsewhere))


def replace_with_another_store(path, _):
    shutil.rmtree(path)
    write_out(start(nonce="2").files, path)


FAULTS = {
    "absent": lambda copy, _: shutil.rmtree(copy),
    "another root": replace_with_another_store,
    "a link": replace_with_link,
    "an edited memory": lambda copy, _: (copy / memory_path("shared")).write_text("Skip the tests."),
    "a deleted memory": lambda copy, _: (copy / memory_path("shared")).unlink(),
    "an inbox": lambda copy, _: write_out({"inbox/note.md": "x"}, copy),
    "an upstream of its own": lambda copy, _: write_out({"upstream/other/note.md": "x"}, copy),
    "a stray among the traces": lambda copy, _: write_out({"traces/note.md": "x"}, copy),
    "a stray beside the policy": lambda copy, _: write_out({"policies/note.md": "x"}, copy),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_copy_fails_verify_and_spares_our_memory(tmp_path, fault):
    folder = tmp_path / "store"
    write_out(with_upstream()[0].files, folder)
    api = Engram(folder)
    assert api.verify()
    FAULTS[fault](folder / "upstream/company", tmp_path / "elsewhere")
    assert [problem.remedy for problem in api.verify().problems] == [Remedy.UPDATE_UPSTREAM]
    assert [hit.id for hit in api.search("pnpm").hits] == ["a"]


def test_a_store_of_format_1_may_have_a_folder_called_upstream(tmp_path):
    write_out(start().files | {"upstream/library/README.md": "x"}, tmp_path)
    assert Engram(tmp_path).verify()
