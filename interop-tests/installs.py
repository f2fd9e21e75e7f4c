"""Provides what the tests run: the broker's binary, Chromium, servers, and pinned clients in a cache."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crossdock-interop"


class Missing(RuntimeError):
    """Something has to be installed by hand; the message says how."""


def require(program: str, advice: str) -> None:
    if not shutil.which(program):
        raise Missing(f"{program} is not on PATH: {advice}")


def require_node() -> None:
    for program in "node", "npm":
        require(program, "install Node.js 20 or later, with npm")


def crossdock() -> Path:
    """$CROSSDOCK, or else a release build of this checkout."""
    if given := os.environ.get("CROSSDOCK"):
        if not (found := shutil.which(given)):
            raise Missing(f"$CROSSDOCK names {given}, which is not an executable: correct it, or unset it to build one")
        return Path(found).absolute()
    require("cargo", "install Rust, or set $CROSSDOCK to a built broker")
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "crossdock"], cwd=HERE.parent, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=HERE.parent)
    return Path(json.loads(metadata)["target_directory"], "release", "crossdock")


def chromium() -> str:
    """$CHROMIUM, or else the one on PATH, which is installed if there is none."""
    given = os.environ.get("CHROMIUM")
    names = [given] if given else ["chromium", "chromium-browser", "google-chrome"]
    if not given and not any(map(shutil.which, names)):
        subprocess.run([HERE / "debian-package", "chromium"], check=False)
    for name in names:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise Missing(f"found no {' or '.join(names)}: install Chromium, or set $CHROMIUM to its executable")


def postgres() -> Path:
    """The folder of PostgreSQL's programs: $POSTGRES_BIN, or else the system's, installed if there is none."""

    def find() -> Path | None:
        on_path = shutil.which("initdb")
        servers = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        return servers[-1].parent if servers else None

    if given := os.environ.get("POSTGRES_BIN"):
        if not Path(given, "initdb").exists():
            raise Missing(f"$POSTGRES_BIN names {given}, which has no initdb: correct it, or unset it")
        return Path(given).absolute()
    if not find():
        subprocess.run([HERE / "debian-package", "postgresql"], check=False)
    if found := find():
        return found
    raise Missing("found no PostgreSQL server: install one, or set $POSTGRES_BIN to the folder that has initdb")


def mariadbd() -> str:
    """MariaDB's server: $MARIADBD, or else the system's, installed if there is none."""
    if given := os.environ.get("MARIADBD"):
        if not (found := shutil.which(given)):
            raise Missing(f"$MARIADBD names {given}, which is not an executable: correct it, or unset it")
        return os.path.abspath(found)
    return _program("mariadbd", "mariadb-server-core", "install MariaDB's server, or set $MARIADBD to it")


def mariadb_clients() -> Path:
    """The folder of MariaDB's client: $MARIADB_BIN, or else the system's, installed if there is none."""
    if given := os.environ.get("MARIADB_BIN"):
        return Path(given).absolute()
    return Path(_program("mariadb", "mariadb-client-core", "install MariaDB's client, or set $MARIADB_BIN")).parent


def slapd() -> str:
    """OpenLDAP's server, which is installed if there is none."""
    return _program("slapd", "slapd", "install OpenLDAP's server")


def _program(program: str, package: str, advice: str) -> str:
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/libexec"])
    if not shutil.which(program, path=search):
        subprocess.run([HERE / "debian-package", package], check=False)
    if found := shutil.which(program, path=search):
        return found
    raise Missing(f"found no {program}: {advice}")


def _cached(pins: Path, runtime: str, fill: Callable[[Path], None]) -> Path:
    """A folder that is filled once for each content of `pins`, however many runs ask for it at the same time."""
    digest = hashlib.sha256(runtime.encode() + pins.read_bytes()).hexdigest()[:12]
    folder = CACHE / f"{pins.parent.name}-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            print(f"installing {pins.relative_to(HERE.parent)}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def python_with(requirements: Path) -> Path:
    """The interpreter of a virtual environment that has these requirements."""

    def fill(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(folder / "bin/python"), "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--requirement", str(requirements)], check=True)

    return _cached(requirements, sys.version, fill) / "bin/python"


def copy_node_project(project: Path, copy: Path) -> None:
    """Node looks for packages beside the source, so a project runs from a copy that links to the cached ones."""

    def fill(folder: Path) -> None:
        for name in "package.json", "package-lock.json":
            shutil.copy(project / name, folder)
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)

    require_node()
    packages = _cached(project / "package-lock.json", "node", fill) / "node_modules"
    shutil.copytree(project, copy, ignore=shutil.ignore_patterns("node_modules"))
    (copy / "node_modules").symlink_to(packages)


def jars_of(pom: Path) -> Path:
    """The folder of the jars that `pom` depends on. Java and Maven are installed if they are missing."""

    def fill(folder: Path) -> None:
        _program("mvn", "maven", "install Maven")
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", str(pom), *copy], stdout=sys.stderr, check=True)

    _program("javac", "default-jdk-headless", "install a JDK, 17 or later")
    return _cached(pom, "java", fill)


def compile_java(sources: Path, pom: Path, classes: Path) -> str:
    """Compiles the files in `sources` into `classes`, and returns the class path that runs them."""
    jars = f"{jars_of(pom)}/*"
    options = ["-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8"]
    files = map(str, sorted(sources.glob("*.java")))
    subprocess.run(["javac", *options, "-cp", jars, "-d", str(classes), *files], check=True)
    return f"{classes}{os.pathsep}{jars}"
