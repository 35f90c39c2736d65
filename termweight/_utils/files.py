"""Replace a file atomically, and preserve its permissions."""

import errno
import os
import stat
from contextlib import suppress
from functools import partial

#: The extended attribute in which Linux stores a file's access control list.
_ACL_ATTRIBUTE = "system.posix_acl_access"


def write_file_atomically(destination: str | os.PathLike, data: bytes) -> None:
    """Replace a regular file atomically, or write to any other kind of file."""
    path = os.fspath(destination)
    try:
        status = os.stat(path)
    except FileNotFoundError:
        status = None
    if status and not stat.S_ISREG(status.st_mode):
        with open(path, "wb") as file:
            file.write(data)
        return
    target = os.path.realpath(path)
    temporary_name = f".termweight-{os.urandom(16).hex()}"
    temporary_path = os.path.join(os.path.dirname(target), temporary_name)
    # Permissions are checked on opening, so the file must be private from its creation.
    mode = status.st_mode & 0o600 if status else 0o666
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            if status and os.name == "posix":
                _copy_permissions(target, status, file.fileno())
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    except OSError as error:
        if error.filename:  # name the caller's path, and not the temporary one
            raise OSError(error.errno, error.strerror, path) from error
        raise
    finally:
        with suppress(OSError):
            os.unlink(temporary_path)


def _copy_permissions(source: str, status: os.stat_result, descriptor: int) -> None:
    """Give an open file the owner, group, ACL and mode of `source`, where permitted."""
    with suppress(OSError):
        os.fchown(descriptor, -1, status.st_gid)
    mode = stat.S_IMODE(status.st_mode)
    if os.fstat(descriptor).st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG  # another group must not gain access
    elif hasattr(os, "getxattr"):
        try:
            os.setxattr(descriptor, _ACL_ATTRIBUTE, os.getxattr(source, _ACL_ATTRIBUTE))
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.ENOTSUP):
                raise
            with suppress(OSError):  # drop any ACL inherited from the directory
                os.removexattr(descriptor, _ACL_ATTRIBUTE)
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, mode)
    with suppress(OSError):
        os.fchown(descriptor, status.st_uid, -1)
