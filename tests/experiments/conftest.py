import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from fvtf import models
from fvtf.experiments import runs


class Page(HTMLParser):
    """The tags, the text, the table rows, and each chart's text by its title."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self.charts = set(), "", [], {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")
        if tag == "img":
            attributes = dict(attributes)
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.charts[attributes["alt"]] = " ".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data
        if self.lasttag in ("td", "th") and data.strip():
            self.rows[-1].append(data)


@pytest.fixture
def read_page():
    return Page


@pytest.fixture
def trainings(monkeypatch):
    """The settings of each run that is really trained."""
    seen, fit_scorer = [], runs.fit_scorer
    monkeypatch.setattr(runs, "fit_scorer", lambda *given: seen.append(given[2]) or fit_scorer(*given))
    return seen


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(models, "_registered", {})
