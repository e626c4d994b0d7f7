"""Unpacks Debian's packages into a folder: no root, no service started, no clash with an installed server."""

import re
import shlex
import subprocess
import tempfile
from pathlib import Path

_PROGRAM_FOLDERS = ("usr/bin", "usr/sbin", "usr/lib/postgresql/*/bin", "usr/lib/jvm/*/bin")


def unpack(packages: tuple[str, ...], prefix: Path) -> None:
    """Unpacks the packages, and those of their dependencies that the system lacks."""
    with tempfile.TemporaryDirectory(prefix="tailrace-debs-") as scratch:
        folder = Path(scratch)
        try:
            _download(packages, folder, [])
        except subprocess.CalledProcessError:
            # The system's package lists are stale or absent. Private ones can be refreshed without root.
            (folder / "lists/partial").mkdir(parents=True)
            private = ["-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
            _run(["apt-get", *private, "update"], folder)
            _download(packages, folder, private)
        prefix.mkdir(parents=True)
        for archive in folder.glob("*.deb"):
            _run(["dpkg-deb", "--extract", str(archive), str(prefix)], folder)
    _repoint_links(prefix)
    _wrap_programs(prefix)


def _download(packages: tuple[str, ...], folder: Path, options: list[str]) -> None:
    plan = _run(["apt-get", *options, "install", "--simulate", "--no-install-recommends", *packages], folder)
    wanted = {*packages, *re.findall(r"(?m)^Inst (\S+)", plan)}
    _run(["apt-get", *options, "download", *sorted(wanted)], folder)


def _repoint_links(prefix: Path) -> None:
    """Absolute links assume an installation at /; Java's settings are reached through them."""
    for link in [path for path in prefix.rglob("*") if path.is_symlink()]:
        target = link.readlink()
        if target.is_absolute() and (unpacked := prefix / target.relative_to("/")).exists():
            link.unlink()
            link.symlink_to(unpacked)


def _wrap_programs(prefix: Path) -> None:
    """Puts a script in each program's place that shows it the unpacked libraries, so callers need not."""
    libraries = ":".join(
        str(path) for pattern in ("usr/lib/*-linux-*", "lib/*-linux-*") for path in prefix.glob(pattern)
    )
    if not libraries:
        return
    for program in [path for pattern in _PROGRAM_FOLDERS for path in prefix.glob(f"{pattern}/*")]:
        if program.is_symlink() or not _is_binary(program):
            continue
        real = program.rename(program.with_name(f"{program.name}.real"))
        program.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(libraries)} exec {shlex.quote(str(real))} "$@"\n')
        program.chmod(0o755)


def _is_binary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _run(command: list[str], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
