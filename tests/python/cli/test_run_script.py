"""`scripts/run` on a distribution whose packages it does not know."""

import shutil
import subprocess

from support.paths import ROOT


def test_it_names_what_is_missing(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for folder in ("bin", "libraries"):
        (tmp_path / folder).mkdir()
    for program in ("bash", "dirname", "cmake", "pkg-config"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    for name, version in [("fmt", "9.1"), ("libcurl", "7.0")]:
        description = f"Name: {name}\nDescription:\nVersion: {version}\n"
        (tmp_path / "libraries" / f"{name}.pc").write_text(description)
    environment = {"PATH": tmp_path / "bin", "PKG_CONFIG_LIBDIR": tmp_path / "libraries"}
    result = subprocess.run(
        [tmp_path / "scripts/run"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    for missing in ("program ninja", "program c++", "library libcurl >= 7.88", "library hiredis"):
        assert missing in result.stderr
    for present in ("program cmake", "library fmt"):
        assert present not in result.stderr
