"""Test how `CompactClassifier.save` treats permissions, special files and errors."""

import os
import stat
import struct

import pytest
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import CompactClassifier, TermWeightVectorizer, compact_pipeline

from support.datasets import TEXTS, TOPICS

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xz"


@pytest.fixture(scope="module")
def model():
    pipeline = make_pipeline(TermWeightVectorizer(k=2), MultinomialNB())
    return compact_pipeline(pipeline.fit(TEXTS, TOPICS))


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666], ids=oct)
def test_compact_save_over_file_keeps_mode_and_never_exceeds_it(
    mode, model, path, monkeypatch
):
    def open_and_record_mode(*args, open_descriptor=os.open, **kwargs):
        descriptor = open_descriptor(*args, **kwargs)
        initial_modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    initial_modes = []
    path.touch()
    path.chmod(mode)
    monkeypatch.setattr(os, "open", open_and_record_mode)
    model.save(path)
    assert initial_modes == [mode & 0o600]
    assert get_mode(path) == mode


@posix_only
def test_compact_save_to_new_file_obeys_umask(model, path):
    previous_umask = os.umask(0o027)
    try:
        model.save(path)
    finally:
        os.umask(previous_umask)
    assert get_mode(path) == 0o640


@posix_only
@pytest.mark.parametrize("may_change_group", [True, False])
def test_compact_save_over_file_of_other_group_gives_no_new_group_access(
    may_change_group, model, path, monkeypatch
):
    def raise_permission_error(*args):
        raise PermissionError

    path.touch()
    path.chmod(0o640)
    other_group = path.stat().st_gid + 1
    try:
        os.chown(path, -1, other_group)
    except OSError:
        pytest.skip("needs permission to change a file's group")
    if not may_change_group:
        monkeypatch.setattr(os, "fchown", raise_permission_error)
    model.save(path)
    assert (path.stat().st_gid == other_group) == may_change_group
    assert get_mode(path) == (0o640 if may_change_group else 0o600)


def test_compact_save_over_file_with_acl_keeps_acl(model, path):
    # The (tag, permissions, id) of the owner, a user, the group, the mask and others.
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(
        struct.pack("<HHi", *entry) for entry in entries
    )
    path.touch()
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except AttributeError, OSError:
        pytest.skip("needs a file system with POSIX ACLs")
    model.save(path)
    assert os.getxattr(path, "system.posix_acl_access") == acl


@posix_only
@pytest.mark.parametrize("target_exists", [False, True])
def test_compact_save_to_symlink_writes_target(target_exists, model, path):
    link = path.with_name("link")
    link.symlink_to(path)
    if target_exists:
        path.touch()
    model.save(link)
    assert link.is_symlink()
    assert CompactClassifier.load(path).predict(TEXTS).tolist() == TOPICS


@posix_only
def test_compact_save_to_fifo_writes_into_it(model, path):
    fifo = path.with_name("fifo")
    os.mkfifo(fifo)
    model.save(path)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        model.save(fifo)
        assert reader.read() == path.read_bytes()
    assert fifo.is_fifo()


@posix_only
def test_compact_save_to_character_device_keeps_device(model):
    controller, terminal = os.openpty()
    try:
        model.save(os.ttyname(terminal))
        assert os.read(controller, 5) == b"\xfd7zXZ"
    finally:
        os.close(terminal)
        os.close(controller)


def test_compact_save_with_longest_file_name_succeeds(model, tmp_path):
    model.save(tmp_path / ("m" * 255))
    assert len(list(tmp_path.iterdir())) == 1


def test_compact_save_to_missing_directory_names_given_path(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.xz"):
        model.save(tmp_path / "missing" / "model.xz")


def test_compact_save_with_write_error_keeps_old_file(model, path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("the disk is full")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="full"):
        model.save(path)
    assert [entry.read_bytes() for entry in path.parent.iterdir()] == [b"old"]
