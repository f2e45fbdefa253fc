"""Helpers that read report.html, as text and in a browser."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from tempfile import TemporaryDirectory

from conftest import skip_or_fail

DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html.replace("<wbr>", ""))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def run_chromium(page, *arguments):
    """Open the file `page` in headless Chromium with `arguments`, and return its stdout."""
    if (program := shutil.which("chromium")) is None:
        skip_or_fail("Chromium is not installed")
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in DISABLED_FEATURES)]
        flags += [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        return subprocess.run([program, *flags, *arguments, page], capture_output=True, text=True, check=True).stdout
