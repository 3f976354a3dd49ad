from pathlib import Path

import pytest
from support.people import Checkout


def test_init_signs_the_root_with_gits_key(repo):
    made = repo.json("init")
    assert Path(made["store"]) == repo.store and made["public_key"] == repo.person.public_key
    assert next(repo.store.glob("traces/receipts/*/*")).name == made["store_id"]
    repo.git("verify-commit", "HEAD")
    assert repo.git("status", "--porcelain") == ""


def test_init_makes_a_repository_where_there_is_none(approver, tmp_path):
    folder = Checkout(approver, tmp_path)
    folder.run("init")
    assert folder.found("cache") == [] and [folder.save("The cache is Redis 7.")] == folder.found("cache")


@pytest.mark.parametrize("sandboxed", [".", "app"])
@pytest.mark.parametrize("leftover", ["", "engram"])
def test_an_empty_git_folder_is_no_repository(approver, tmp_path, sandboxed, leftover):
    (tmp_path / sandboxed / ".git" / leftover).mkdir(parents=True)
    (tmp_path / "app").mkdir(exist_ok=True)
    folder = Checkout(approver, tmp_path / "app")
    assert Path(folder.json("init")["store"]) == folder.store
    assert [folder.save("The cache is Redis 7.")] == folder.found("cache")
    assert Path(folder.git("rev-parse", "--show-toplevel")) == folder.path


def test_an_empty_git_folder_does_not_hide_the_store_above_it(project):
    identifier = project.save("The cache is Redis 7.")
    (project.path / "src" / ".git").mkdir(parents=True)
    below = Checkout(project.person, project.path / "src")
    assert below.found("cache") == [identifier] and below.json("init")["created"] is False


def test_a_damaged_repository_is_not_taken_for_part_of_the_one_above(project):
    project.save("The cache is Redis 7.")
    inner = project.person.new_repository(project.path / "inner")
    (inner.path / ".git" / "HEAD").unlink()
    assert "Redis" not in inner.run("search", "cache", status=2).stdout


def test_init_here_makes_the_folder_the_store(approver, tmp_path):
    folder = Checkout(approver, tmp_path)
    assert Path(folder.json("init", "--here")["store"]) == folder.path
    identifier = folder.save("The cache is Redis 7.")
    assert (folder.path / "memory" / "knowledge" / f"{identifier}.md").exists()


def test_a_named_key_comes_before_gits(repo, colleague):
    assert repo.json("init", "--key", colleague.key)["public_key"] == colleague.public_key
    repo.save("The cache is Redis 7.")
    assert repo.problems() == {}


def test_a_missing_key_is_refused_before_anything_is_made(repo):
    assert "no-such-key" in repo.run("init", "--key", "no-such-key", status=None).stderr
    assert not repo.store.exists()


def test_with_no_key_one_is_generated_outside_the_repository(repo):
    repo.git("config", "--global", "--unset", "user.signingkey")
    made = repo.json("init")
    assert Path(made["key"]).is_relative_to(repo.person.home / "engram")
    repo.save("The cache is Redis 7.")
    repo.git("verify-commit", "HEAD")


def test_a_second_init_destroys_nothing(project):
    identifier = project.save("The cache is Redis 7.")
    head = project.git("rev-parse", "HEAD")
    assert project.json("init")["created"] is False
    assert (project.git("rev-parse", "HEAD"), project.found("cache")) == (head, [identifier])


def test_formatter_ignores_are_offered_and_added_only_on_request(repo):
    repo.write(".prettierrc", "{}")
    ignore = repo.write(".prettierignore", "dist\n")
    assert "--ignore-formatters" in repo.run("init").stdout and ignore.read_text() == "dist\n"
    repo.run("init", "--ignore-formatters")
    assert ignore.read_text() == "dist\n.agents/.engram/\n"


def test_the_store_is_found_from_below_or_by_name(project, tmp_path):
    identifier = project.save("The cache is Redis 7.")
    (project.path / "src").mkdir()
    assert Checkout(project.person, project.path / "src").found("cache") == [identifier]
    outside = Checkout(project.person, tmp_path)
    assert "engram init" in outside.run("search", "cache", status=2).stderr
    assert outside.json("--store", project.store, "search", "cache")["hits"]
    assert outside.json("search", "cache", environment={"ENGRAM_STORE": str(project.store)})["hits"]
