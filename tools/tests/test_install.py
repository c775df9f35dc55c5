"""The project as users get it: installed in a fresh environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from environment import ROOT
from rig.service import ServiceProcess


def run(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("protocol", "firmware", "host"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *identity, *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demo_and_service_run(repository, tmp_path, micropython, eventually, source):
    # After a name and `@`, an older pip takes no URL without a host.
    url = repository.as_uri().replace("file://", "git+file://localhost", 1)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
        (url,) = (wheel.as_uri() for wheel in tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "venv"
    run(*pip, "install", "--no-compile", f"dotswarm[serve] @ {url}")

    for chip in ("rv32imc", "xtensawin"):
        assert list((tmp_path / "venv").rglob(f"dotswarm_node/kernels/multiply_{chip}.bin"))
        assert list((tmp_path / "venv").rglob(f"dotswarm_node/kernels/read_{chip}.bin"))

    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # On real MicroPython, the demo also shows that the firmware came along.
    for options in ([], ["--fleet", "micropython://"]):
        output = run(scripts / "dotswarm", "demo", *options, cwd=tmp_path, env=variables)
        assert output.count("equal to NumPy's answer") == 2

    with closing(
        ServiceProcess(tmp_path, program=[scripts / "dotswarm"], env=variables)
    ) as service:
        assert eventually(lambda: service.status()["prediction"])["label"] == "healthy"
        for file in (ROOT / "host/dotswarm/_service/page").iterdir():
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            assert service.request(path).body == file.read_bytes()
