"""check and index on many machines."""

import json
from pathlib import Path

import pytest
import sureload
import yaml
from packing import pack_drive


@pytest.mark.parametrize("storage", [{}, {"root": "shards", "shards": "*.tar"}])
def test_merged_parts_equal_one_pass_and_gaps_are_refused(
    drive, cli, write_spec, storage, monkeypatch
):
    pack_drive("shards")
    spec = write_spec(**yaml.safe_load(drive.read_text()) | storage)
    old = Path("drive.manifest").read_bytes()
    Path("whole").write_bytes(old)
    cli("index", spec, "--update", "--manifest", "whole", status=1)
    assert "there are no parts" in cli("index", spec, "--merge", status=2).stderr
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "77")
    for part in (0, 2, 1):
        if part == 1:
            assert (
                "these of its 3 parts are absent: 1;"
                in cli("index", spec, "--merge", status=2).stderr
            )
            assert Path("drive.manifest").read_bytes() == old
        cli("index", spec, "--update", "--shard", f"{part}/3", "--log", "logs", status=None)
    assert "0 new, 5 changed, 1 removed" in cli("index", spec, "--merge").stdout
    assert Path("drive.manifest").read_bytes() == Path("whole").read_bytes()
    assert list(Path().glob(".*part*")) == []
    assert {r["run"] for r in sureload.read_log("logs")} == {"spec-check-77"}


def test_parts_of_different_passes_are_refused(points, cli):
    for part, count in enumerate((4, 5)):
        points(count)
        cli("index", "points", "--manifest", "points/m", "--shard", f"{part}/2")
    assert (
        "are of 2 passes"
        in cli("index", "points", "--manifest", "points/m", "--merge", status=2).stderr
    )


def test_a_worker_killed_mid_run_changes_nothing(drive, cli, on_ray, mount, write_spec):
    Path("data").rename("disk")
    spec = write_spec(**yaml.safe_load(drive.read_text()) | {"root": "mount"})
    mounted = mount("long:1:town03/lidar/0020.bin")
    Path("whole").write_bytes(Path("drive.manifest").read_bytes())
    report = json.loads(on_ray(Path(__file__).with_name("ray_run.py"), spec).splitlines()[-1])
    assert (mounted.fired(), report["killed"], report["ok"]) == (
        [("long", "town03/lidar/0020.bin")],
        1,
        False,
    )

    def essence(records):
        return [
            [r[key] for key in ("event", "id", "field", "path", "reason", "message")]
            for r in records
        ]

    alone = cli("index", spec, "--update", "--manifest", "whole", "--json", status=1).lines
    logged = cli("log", "logs", "--json", "--event", "rejected,repaired").lines
    assert (
        essence(report["index"]) == essence(alone) == essence(sorted(logged, key=lambda r: r["id"]))
    )
    assert Path("drive.manifest").read_bytes() == Path("whole").read_bytes()
    assert (
        "150 files: 0 new"
        in cli("index", "disk/town01", "--manifest", "disk/town01/m", status=1).stdout
    )
    Path("disk/town01/m").unlink()
    assert essence(report["check"]) == essence(cli("check", "disk", "--json", status=1).lines)
    assert "absent" in report["error"]


def test_the_example_trains_under_ray_train(drive, on_ray, root):
    assert "rejected town03/lidar/0003.bin" in on_ray(root / "examples/drive/train_ray.py", drive)
    epochs = [r for r in sureload.read_log() if r["event"] == "epoch"]
    assert sorted((r["rank"], r["epoch"], r["delivered"]) for r in epochs) == [
        (r, e, 100) for r in (0, 1) for e in (0, 1)
    ]
    assert len({r["run"] for r in epochs}) == 1
