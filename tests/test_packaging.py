"""The wheel holds both packages, and works away from the checkout."""

import subprocess
import sys
import zipfile

from tests.support.docs import examples
from tests.support.paths import ROOT


def test_the_wheel_runs_the_readme_example(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    packages = {"aarray", "aarray_engine"}
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {*packages, "pytest_aarray.py"}
    assert all((site / package / "py.typed").exists() for package in packages)

    origins = "import aarray_engine; print(aa.__file__, aarray_engine.__file__, sep='\\n')"
    script = examples(ROOT / "README.md")[0] + origins
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=site, text=True)
    assert [line.startswith(str(site)) for line in printed.splitlines()] == [True, True]
