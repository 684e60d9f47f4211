"""Every Python example in the manual prints what it says, and has the right types."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "bindings/python/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize(
    "code", [it for it in EXAMPLES if "# Prints: " in it], ids=lambda code: str(EXAMPLES.index(code))
)
def test_an_example_prints_what_it_says(code, tmp_path):
    url = os.environ["TEST_POSTGRES"]
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA IF EXISTS leasekit CASCADE; DROP TABLE IF EXISTS pages")
        connection.execute("CREATE TABLE pages (tenant text, page integer)")
    line = [os.environ.get("TEST_PYTHON", sys.executable), "-c", code]
    env = {**os.environ, "DATABASE_URL": url}
    output = subprocess.run(
        line, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, timeout=120, check=True
    ).stdout
    for promised in re.findall(r"# Prints: (.*)", code):
        assert promised in output


def test_the_examples_pass_strict_mypy(tmp_path):
    assert len(EXAMPLES) > 5
    for index, code in enumerate(EXAMPLES):
        (tmp_path / f"example_{index}.py").write_text(code)
    python = ["--python-executable", os.environ.get("TEST_PYTHON", sys.executable)]
    subprocess.run([sys.executable, "-m", "mypy", "--strict", *python, "."], cwd=tmp_path, check=True)
