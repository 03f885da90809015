"""The review app without a browser, asked as its own pages ask it."""

import csv
import io
import re
from html import unescape

import lakesieve
from lakes import Run, number, read
from lakesieve.review.app import app_of

CARD = re.compile(r'<article[^>]* data-id="([^"]*)" data-content="([^"]*)"')


class Reviewer:
    def __init__(self, lake, name="Ann", **options):
        self.lake, self.name = lake, name
        self.client = app_of(lake, "token", **options).test_client()

    def get(self, path="", **query):
        response = self.client.get(f"/token/{path}", query_string=query)
        assert response.status_code == 200, response.text
        return response

    def post(self, path, **body):
        response = self.client.post(f"/token/{path}", json={"reviewer": self.name, **body})
        return response.json if response.status_code == 200 else response.text

    def cards(self, path="", **query):
        found = CARD.findall(self.get(path, **query).text)
        return {unescape(name): content or None for name, content in found}

    def id_of(self, record):
        rows = (
            row
            for table in ("data", "quarantine")
            if (self.lake / table).exists()
            for row in read(self.lake / table)
        )
        return next(row["_id"] for row in rows if number(row) == record)

    def decide(self, action, *rows, **more):
        """A row is its id, or its number in the source."""
        names = [self.id_of(row) if isinstance(row, int) else row for row in rows]
        seen = {name: self.cards("row", id=name)[name] for name in names}
        return self.post("decide", action=action, rows=seen, **more)

    def correct(self, row, field, text, number=0, **more):
        return self.decide("correct", row, boxes=[[field, number, text]], **more)

    def sheet(self, name, **query):
        return [*csv.DictReader(io.StringIO(self.get(name, **query).data.decode("utf-8-sig"), ""))]

    def publish(self, **options):
        return Run(lakesieve.publish(self.lake, **options or {"engine": "embedded"}))
