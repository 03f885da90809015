import json
import os
import socket
import subprocess
import sys
import zipfile

import pytest
from lakes import ROOT, SAMPLE, cli, documents, read
from lakesieve.cli.main import status_of
from lakesieve.engine import embedded


def test_the_sample_is_curated_and_explained(tmp_path):
    done = cli("curate", SAMPLE, "--out", "lake", cwd=tmp_path)
    assert done.returncode == 0
    printed = " ".join(done.stdout.split())
    for line in ("read 30 kept 21 removed 9", "near duplicate 2", "broken json 1", "line ends 1"):
        assert line in printed
    assert "different number 1" in printed
    assert [line for line in done.stderr.splitlines() if not line.startswith("[")] == [
        "warning: 3 of 30 records are unreadable, most as broken_json"
    ]


def test_json_prints_only_the_summary_and_flags_win_over_the_config(tmp_path, capsys):
    config = ["--config", str(SAMPLE.with_name("curate.yaml")), "--threshold", "0.9"]
    assert status_of(["dedup", str(SAMPLE), "--out", str(tmp_path), *config, "--json"]) == 0
    settings = json.loads(capsys.readouterr().out)["settings"]["duplicates"]
    assert (settings["threshold"], settings["keep"]) == (0.9, "longest")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jsonl", "--out", "lake"], "missing.jsonl"),
        (["missing", "--out", "lake"], "missing"),
        ([str(SAMPLE), "--out", "lake", "--id", "nope"], "no column 'nope'"),
        ([str(SAMPLE)], "--out"),
        ([str(SAMPLE), "--out", "lake", "--engine", "other"], "--engine"),
    ],
)
def test_bad_usage_exits_2_with_one_line(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert status_of(["curate", *arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True)


def test_a_failed_run_exits_1(lakes, capsys):
    assert status_of(["curate", str(lakes.file("")), "--out", str(lakes.folder / "lake")]) == 1
    assert "nothing was published" in capsys.readouterr().out


def test_help_loads_no_engine():
    script = "import sys, lakesieve.cli.main; print({'pyarrow', 'pyspark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_no_second_client_can_connect_to_the_embedded_engine(lakes):
    engine = embedded.shared()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(engine.server.listening_address, timeout=5)
    assert lakes.dedup(documents("a")).kept == [1]


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "lakesieve/py.typed" in wheel.namelist()
        wheel.extractall(site := tmp_path / "site")
    script = "import sys, lakesieve; print(lakesieve.__file__); lakesieve.curate(*sys.argv[1:])"
    where = subprocess.check_output(
        [sys.executable, "-c", script, SAMPLE, "lake"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert where.startswith(str(site))
    assert len(read(tmp_path / "lake" / "data")) == 21


def test_an_error_in_one_of_several_tasks_exits_2(lakes):
    cut = lakes.file("[" + '{"text": "b"},' * 300, "cut.json")
    done = cli("curate", cut, SAMPLE, "--out", lakes.folder / "lake")
    assert (done.returncode, done.stderr.splitlines()[-1].endswith("no closing ]")) == (2, True)
