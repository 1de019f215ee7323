"""The wheel holds both packages, and works away from the checkout."""

import subprocess
import sys
import zipfile

from tests.support.docs import examples
from tests.support.paths import ROOT

CLIENT = """
import asyncio
import httpx

async def use():
    seven, three = [16] * 32 + [0] * 32, [0] * 32 + [16] * 32
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        assert (await client.post("/learn/7", json=seven)).status_code == 200
        assert (await client.post("/learn/3", json=three)).status_code == 200
        for route, image in ("/learn/10", seven), ("/learn/3", [17] * 64), ("/predict", [0]):
            assert (await client.post(route, json=image)).status_code == 422
        answers = await asyncio.gather(*(client.post("/predict", json=x) for x in (seven, three)))
        assert [answer.json() for answer in answers] == [7, 3]

asyncio.run(use())
"""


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
    script = examples(ROOT / "README.md")[0] + CLIENT + origins
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=site, text=True)
    assert [line.startswith(str(site)) for line in printed.splitlines()] == [True, True]
