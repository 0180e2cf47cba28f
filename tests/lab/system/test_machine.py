from types import SimpleNamespace

import pytest

from lab.system import machine

V2 = {
    "job/cpu.max": "250000 100000",
    "job/memory.max": "1000",
    "job/memory.current": "700",
    "job/memory.stat": "anon 500\nactive_file 50\ninactive_file 150",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
}
V1 = {
    "cpu,cpuacct/cpu.cfs_quota_us": "50000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "2000",
    "memory/memory.usage_in_bytes": "900",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100",
}


@pytest.mark.parametrize(
    ("membership", "files", "found"),
    [
        ("0::/job/step", V2, (2, 1000, 500)),
        ("4:memory:/docker/f00\n2:cpu,cpuacct:/docker/f00", V1, (1, 2000, 1200)),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, (8, 9000, 6000)),
        (None, {}, (8, 9000, 6000)),
    ],
    ids=["a limit further up", "a container, with version 1", "no limit", "no control groups"],
)
def test_control_groups_limit_the_machine(lab, monkeypatch, membership, files, found):
    for name, text in files.items():
        lab.write(f"groups/{name}", text + "\n")
    if membership:
        lab.write("membership", membership + "\n")
    monkeypatch.setattr(machine, "CGROUPS", lab.folder / "groups")
    monkeypatch.setattr(machine, "MEMBERSHIP", lab.folder / "membership")
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=9000, available=6000))
    assert machine.read() == machine.Machine(*found)
