import csv
import json
import os
import signal
import subprocess

import polars as pl
import pytest

from divrec.errors import DivrecError
from divrec.ranking.question import Query
from divrec.serving.export import job
from divrec.serving.export.ids import read_ids
from tests.service.facts import ODD_IDS
from tests.service.servers import DIVREC, Site, eventually


def test_every_format_equals_http(service, client, first, tmp_path, monkeypatch):
    client.choose("u1", *client.recommend("u1").ids[:2])
    client.choose("@guest", "7")
    client.stock(client.recommend("u2").ids[:1], False)
    client.post("/items", items=[{"item_id": "+arrival", "categories": first.categories["7"]}])
    client.call("DELETE", "/users/u3")
    users = [user_id for user_id in first.users if user_id != "u3"] + ["@guest"]
    replies = [client.recommend(user_id, k=50).json for user_id in users]
    rows = [
        (reply["user_id"], rank, item["item_id"], item["score"], reply["source"])
        for reply in replies
        for rank, item in enumerate(reply["items"], 1)
    ]

    def export(name):
        assert job.export(service.site.settings, tmp_path / name, job.Request(Query(50))).lists == len(users)
        return tmp_path / name

    monkeypatch.setattr(job, "PART_LISTS", 200)
    lines = export("lists.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line) | {"next_cursor": None} for line in lines] == [
        r | {"next_cursor": None} for r in replies
    ]
    with export("lists.csv").open(encoding="utf-8", newline="") as file:
        header, *cells = csv.reader(file)
    assert not any(row[column].startswith(tuple("=+-@")) for row in cells for column in (0, 2))
    assert [
        (u.removeprefix("'"), int(r), i.removeprefix("'"), float(s), o) for u, r, i, s, o in cells
    ] == rows
    monkeypatch.setattr(job, "PART_LISTS", 50)  # enough parts for processes
    table = pl.read_parquet(export("lists.parquet"))
    assert (table.columns, table.rows()) == (header, rows)
    assert len(list(tmp_path.iterdir())) == 3


def test_the_command_exports_the_users_named(tmp_path, first):
    site, users, output = Site(tmp_path), tmp_path / "users.txt", tmp_path / "lists.parquet"
    site.publish(*first.artifact)
    users.write_text("\n".join([*ODD_IDS, "u1 ", "u1", "nobody"]), encoding="utf-8")
    result = site.run("export", "--output", output, "-k", 3, "--users", users)
    assert "1 of them have no history" in result.stdout
    assert pl.read_parquet(output)["user_id"].to_list()[::3] == [*ODD_IDS, "u1", "nobody"]
    assert (
        job.export(site.settings, output, job.Request(Query()), []).lists == len(pl.read_parquet(output)) == 0
    )
    for path, message in (
        (tmp_path / "lists.xlsx", "should end in"),
        (tmp_path / "no" / "a.csv", "cannot write"),
    ):
        with pytest.raises(DivrecError, match=message):
            job.export(site.settings, path, job.Request(Query()))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", b'\xef\xbb\xbf007\r\n\r\nx,"y\r\n', ["007", 'x,"y']),
        ("a.txt", b"user_id\r7\r", ["7"]),
        ("a.csv", b'name,User_ID\nAda,"a,b"\n,\nBo,NA\n', ["a,b", "NA"]),
        ("a.csv", b'"007"\n7\n', ["007", "7"]),
        ("a.csv", b"a,b\n1,2\n", "one id a line"),
        ("a.csv", b"User ID;name\n1;Ada, Countess\n", ["1"]),
        ("a.csv", b"id;name\n1;Ada\n", "one id a line"),
        ("a.csv", b"user_id\n", "has no user ids"),
        ("a.csv", b'user_id\n"1\n2\n', "not valid CSV"),
        ("a.txt", "é\n".encode("utf-16"), "not UTF-8"),
        ("a.txt", "7\n".encode("utf-16-le"), "not UTF-8"),
        ("a.parquet", b"7\n", "not a Parquet file"),
    ],
)
def test_user_files(tmp_path, name, content, expected):
    (path := tmp_path / name).write_bytes(content)
    if isinstance(expected, str):
        with pytest.raises(DivrecError, match=expected):
            read_ids(path, "user_id")
    else:
        assert read_ids(path, "user_id") == expected


def test_sigterm_leaves_nothing_of_an_export(tmp_path, first):
    site, folder = Site(tmp_path / "home"), tmp_path / "out"
    site.publish(*first.artifact)
    folder.mkdir()
    (users := tmp_path / "users.txt").write_text("\n".join(map(str, range(200_000))))
    command = [*DIVREC, "export", "--output", folder / "a.csv", "-k", "1000", "--users", users]
    with subprocess.Popen(command, env=site.environment, start_new_session=True) as process:
        try:
            eventually(lambda: list(folder.glob("*/*.csv")), 120)
            process.terminate()
            assert process.wait(20) == 128 + signal.SIGTERM
            eventually(lambda: not running_in_group(process.pid), 5)
        finally:
            for pid in running_in_group(process.pid):
                os.kill(pid, signal.SIGKILL)
    assert list(folder.iterdir()) == []


def running_in_group(group):
    lines = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True).splitlines()
    return [int(pid) for pid, pgid, state in map(str.split, lines) if int(pgid) == group and state[0] != "Z"]
