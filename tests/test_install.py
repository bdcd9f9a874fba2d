import subprocess
import sys
import zipfile
from pathlib import Path

PACKAGES = ["sheaf", "rendezvous_service", "indexer_service", "harvester", "schedules", "sheaf_cli"]


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        tmp_path,
    ]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    files = (path for package in PACKAGES for path in Path(package).rglob("*") if path.is_file())
    wanted = {path.as_posix() for path in files if "__pycache__" not in path.parts}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
