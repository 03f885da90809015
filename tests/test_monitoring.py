"""The files in monitoring/, with a real Prometheus, Alertmanager and Pushgateway on loopback."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import oracle
import pytest
import yaml
from lakes import ROOT, documents
from servers import Servers, until

FOLDER = ROOT / "monitoring"
PROGRAMS = ("prometheus", "promtool", "prometheus-alertmanager", "prometheus-pushgateway")
CONTRACT = ROOT / "contracts" / "documents.yaml"


@pytest.fixture
def start(tmp_path):
    """Starts a server with its `{address}` filled in, and returns that once it listens."""
    if not all(map(shutil.which, PROGRAMS)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs Debian's Prometheus"
        )

    with Servers(tmp_path) as servers:
        yield servers.start


def fetch(address, path):
    with build_opener(ProxyHandler({})).open(f"http://{address}/{path}", timeout=20) as reply:
        return reply.read().decode()


def promtool(*arguments, **options):
    done = subprocess.run(
        ["promtool", *arguments], capture_output=True, text=True, cwd=FOLDER, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def shipped(name):
    return yaml.safe_load((FOLDER / name).read_bytes())


def test_each_alert_has_a_passing_rule_test_and_a_runbook(start):
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")
    names = [rule["alert"] for rule in shipped("alerts.yml")["groups"][0]["rules"]]
    assert [f"Lakesieve{own['name']}" for own in shipped("alerts_test.yml")["tests"]] == names
    assert re.findall("^## (.*)", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE) == names


def test_the_dashboards_are_those_that_the_builder_writes():
    built = runpy.run_path(str(FOLDER / "grafana/build.py"))["built"]()
    assert {
        file.name: file.read_text() for file in (FOLDER / "grafana/dashboards").iterdir()
    } == built


@pytest.fixture
def webhook():
    """Its address, and each alert's latest status."""
    statuses = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            statuses.update({own["labels"]["alertname"]: own["status"] for own in body["alerts"]})
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", statuses
        server.shutdown()


def start_prometheus(start, folder, exporter, hook):
    """The shipped files, with other ports and no waiting."""
    routing = shipped("alertmanager.yml")
    routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    routing["receivers"][0]["webhook_configs"] = [{"url": f"http://{hook}", "send_resolved": True}]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(routing))
    flags = ("--web.listen-address={address}", "--cluster.listen-address=", "--storage.path=state")
    manager = start("prometheus-alertmanager", "--config.file=alertmanager.yml", *flags)
    config = (FOLDER / "prometheus.yml").read_text().replace("15s", "500ms")
    config = config.replace("127.0.0.1:9093", manager).replace("127.0.0.1:9464", exporter)
    (folder / "prometheus.yml").write_text(config)
    (folder / "alerts.yml").write_text(
        re.sub(r" +for: .*\n", "", (FOLDER / "alerts.yml").read_text())
    )
    return start("prometheus", "--config.file=prometheus.yml", flags[0], "--storage.tsdb.path=tsdb")


def test_alerts_reach_a_webhook_and_resolve_and_every_panel_has_data(lakes, start, webhook):
    reference, (hook, statuses) = lakes.file(documents(oracle.prose(0))), webhook

    def append(first, count, words):
        rows = documents(*(oracle.prose(n, words) for n in range(first, first + count)))
        return lakes.curate(
            rows + rows[:1], "lake", append=True, contract=CONTRACT, against=reference
        ).lake

    lake = append(1, 2000, 30)
    watch = ("--lake", f"chats={lake}", "--stale-after", "chats=10", "--port", "{port}")
    exporter = start(sys.executable, "-m", "lakesieve", "exporter", *watch)
    prometheus = start_prometheus(start, lakes.folder, exporter, hook)
    append(3000, 30, 60)
    watched = ("LakesieveTableStale", "LakesieveDrift")
    until(lambda: all(statuses.get(name) == "firing" for name in watched))
    append(4000, 30, 30)
    until(lambda: all(statuses[name] == "resolved" for name in watched))

    promtool("check", "metrics", input=fetch(exporter, "metrics"))
    dashboards = (
        json.loads(file.read_bytes()) for file in (FOLDER / "grafana/dashboards").iterdir()
    )
    queries = [
        own["expr"] for board in dashboards for panel in board["panels"] for own in panel["targets"]
    ]
    assert len(queries) > 20
    for query in queries:
        asked = urlencode({"query": query.replace("$dataset", "chats")})
        assert json.loads(fetch(prometheus, f"api/v1/query?{asked}"))["data"]["result"], query


def test_a_failed_run_that_pushes_leaves_the_last_success(lakes, start, caplog):
    gateway = start(
        "prometheus-pushgateway", "--web.listen-address={address}", "--persistence.file="
    )
    options = {"push": f"http://{gateway}", "push_name": "my/pages"}

    def pushed(name):
        (value,) = re.findall(
            rf"^lakesieve_{name}.* (\S+)$", fetch(gateway, "metrics"), re.MULTILINE
        )
        return float(value)

    lakes.gate(documents("a"), CONTRACT, **options)
    success = pushed("run_last_success")
    lakes.gate(documents(" "), CONTRACT, **options)
    assert (pushed("run_last_success"), pushed('run_verdict.*"fail"')) == (success, 1)
    assert pushed("run_last_timestamp") > success
    lakes.gate(documents("a"), CONTRACT, **options)
    assert "run_removed_rows" not in fetch(gateway, "metrics")
    assert lakes.gate(documents("a"), CONTRACT, push=f"http://{gateway}/nothing/here").summary[
        "published"
    ]
    assert "no metrics were pushed" in caplog.text
