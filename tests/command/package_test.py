"""The tarball and the .deb, and the check of what a package needs from the system."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, TESTS, execute

pytestmark = pytest.mark.of_the_build


def test_both_packages_work_away_from_the_build():
    execute("cpack", "--config", ROOT / "CPackConfig.cmake", "-B", Path.cwd())
    (tarball,), (deb,) = Path().glob("*.tar.gz"), Path().glob("*.deb")
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    assert not [name for name in names if "libcupti" in name or "/tests/" in name]
    os.mkdir("a folder")
    execute("tar", "xf", tarball, "-C", "a folder", "--strip-components=1")
    execute("dpkg-deb", "--extract", deb, "deb")
    for root in Path("a folder").resolve(), Path("deb/usr").resolve():
        assert "1. null-stream" in execute(root / "bin/streamcheck", "demo", cwd="/").stdout
        libraries = execute("ldd", root / "bin/streamcheck").stdout
        assert set(re.findall(rf"(\S+)\.so\S* => (?!{re.escape(str(root))})", libraries)) <= {
            "libc", "libm", "libgcc_s", "libstdc++"}
        assert f"libdw.so.1 => {root}/" in libraries
        assert (root / "share/doc/streamcheck/docs/commands.md").exists()
        for page in (root / "share/doc/streamcheck/docs").glob("*.md"):
            for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
                assert (page.parent / target).exists(), target
        assert "why\\-serialized" in (root / "share/man/man1/streamcheck.1").read_text()
        for name in "bash-completion/completions/streamcheck", "doc/streamcheck/THIRD-PARTY.md":
            assert (root / "share" / name).exists()


@pytest.mark.parametrize("kind, name", [("gztar", "package.tar.gz"), ("zip", "package.whl")])
@pytest.mark.parametrize("call, flags, problem", [
    ('puts("")', [], None),
    ('puts("")', ["-s"], "has no lines"),
    ("gettid()", [], "needs glibc 2.30"),
    ('puts("")', ["-Wl,--no-as-needed", "-lz"], "needs libz.so.1"),
    ('puts("")', ["-Wl,-rpath,$ORIGIN/..:/opt/build"], "looks in /opt/build")])
def test_what_would_fail_on_another_machine_is_named(kind, name, call, flags, problem):
    os.makedirs("package/examples")
    Path("f.cpp").write_text(f"#include <stdio.h>\n#include <unistd.h>\nvoid f() {{ {call}; }}\n")
    execute("gcc", "-g", "-shared", "-fPIC", "f.cpp", "-o", "package/examples/f", *flags)
    os.rename(shutil.make_archive("made", kind, "package"), name)
    result = execute(TESTS.parent / "scripts/check-packages", "2.28", name,
                     status=1 if problem else 0)
    assert "checked 1 binaries" in result.stdout
    assert result.stderr == (f"examples/f {problem}\n" if problem else "")
