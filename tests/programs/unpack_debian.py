"""Unpacks Debian's packages, with the libraries that they need, into a folder. It needs no root.

    unpack_debian.py FOLDER PACKAGE...

The C library stays the machine's own, and must be glibc 2.36 or later.
"""

import hashlib
import io
import lzma
import os
import platform
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from debian.deb822 import Packages
from debian.debfile import DebFile

MIRROR = os.environ.get("DEBIAN_MIRROR", "https://deb.debian.org/debian")
SUITE = "bookworm"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def download(path: str) -> bytes:
    with urllib.request.urlopen(f"{MIRROR}/{path}", timeout=120) as response:
        body: bytes = response.read()
    return body


def read_index() -> dict[str, Packages]:
    text = lzma.decompress(download(f"dists/{SUITE}/main/binary-{ARCHITECTURE}/Packages.xz"))
    return {package["Package"]: package for package in Packages.iter_paragraphs(io.BytesIO(text), use_apt_pkg=False)}


def is_needed(name: str) -> bool:
    """Other dependencies are services and scripts, which nothing here starts."""
    return name != "libc6" and (name.startswith(("lib", "chromium")) or name == "zlib1g")


def with_libraries(names: list[str], index: dict[str, Packages]) -> list[Packages]:
    found: dict[str, Packages] = {}
    while names:
        name = names.pop()
        if name in found or name not in index:
            continue
        found[name] = index[name]
        relations = index[name].relations
        first_choices = [choices[0]["name"] for choices in relations["depends"] + relations["pre-depends"]]
        names.extend(filter(is_needed, first_choices))
    return list(found.values())


def fetch(package: Packages) -> bytes:
    archive = download(package["Filename"])
    if hashlib.sha256(archive).hexdigest() != package["SHA256"]:
        sys.exit(f"{package['Filename']} does not match its digest; try again")
    return archive


def main() -> None:
    folder = Path(sys.argv[1])
    packages = with_libraries(sys.argv[2:], read_index())
    with ThreadPoolExecutor(4) as pool:
        for archive in pool.map(fetch, packages):
            DebFile(fileobj=io.BytesIO(archive)).data.tgz().extractall(folder, filter="tar")


main()
