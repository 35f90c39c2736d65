"""Test how the benchmarks load a corpus when TERMWEIGHT_CORPORA is not set."""

import pytest

import common


@pytest.mark.parametrize("name", ["banking77", "wap"])
def test_load_corpus_without_directory_raises_file_not_found_error(name, monkeypatch):
    monkeypatch.setattr(common, "CORPORA_DIRECTORY", None)
    monkeypatch.delattr(common, "fetch_20newsgroups")  # so that nothing can download
    with pytest.raises(
        FileNotFoundError, match=f"'{name}' requires TERMWEIGHT_CORPORA"
    ):
        common.load_corpus.__wrapped__(name)
