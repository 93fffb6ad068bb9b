"""Opens a page in Chromium, with no network."""

import os
import shutil
import subprocess

import pytest

OFFLINE = ("--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--disable-component-update")


def rendered(page):
    """The body once its scripts have run. They must log no error, nor ask for anything that the page lacks."""
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on the PATH")
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", *OFFLINE]
    command += [f"--user-data-dir={page.parent / 'profile'}", "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
    return done.stdout.partition("<body>")[2]
