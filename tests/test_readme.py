"""The README's examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import PATIENCE, clean_env
from tests.helpers.docs import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("language", "runner", "printed"),
    [("sh", "sh", "tea is ready"), ("python", sys.executable, "expire {'cart': 42}")],
)
def test_the_first_timer_fires(daemon, namespace, language, runner, printed):
    (example,) = blocks("README.md", language)
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    command = [runner, "-c", example.replace("localhost:50051", daemon.address)]
    assert printed in subprocess.check_output(command, env=env, text=True, timeout=PATIENCE)


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_architecture_names_only_source_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / "timerd" / path).exists()] == []
