"""The sizes that --dump-at takes."""

import pytest

from _aprof.launch.sizes import in_bytes
from instrument import OptionError


def test_sizes():
    sizes = {"3G": 3 * 10**9, "500mb": 5 * 10**8, "1.5GiB": 3 * 2**29, "2Ki": 2048, "4096": 4096}
    assert {text: in_bytes(text) for text in sizes} == sizes


@pytest.mark.parametrize("text", ["", "0", "-1G", "3X", "G", "nan", "0%", "101%", "3iB"])
def test_what_is_no_size(text):
    with pytest.raises(OptionError, match="give a size such as"):
        in_bytes(text)


@pytest.mark.parametrize(
    ("group", "filesystem", "name", "unlimited"),
    [
        ("0::/pod/job/task", "cgroup2 cgroup2 rw", "memory.max", "max"),
        ("4:memory:/pod/job/task", "cgroup cgroup rw,memory", "memory.limit_in_bytes", str(2**63 - 4096)),
    ],
)
def test_a_share_of_the_tightest_ancestor(project, group, filesystem, name, unlimited):
    mount = str(project.path / "fs").replace(" ", "\\040")
    project.write("cgroup", f"{group}\n")
    project.write(
        "mountinfo", f"1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 /pod {mount} rw shared:1 - {filesystem}\n"
    )
    project.write(f"fs/job/task/{name}", f"{unlimited}\n")
    with pytest.raises(OptionError, match="has none"):
        in_bytes("90%", str(project.path))
    project.write(f"fs/{name}", "5000\n")
    project.write(f"fs/job/{name}", "1000\n")
    assert in_bytes("90%", str(project.path)) == 900
