import sys

import pytest

from vcpolicy.policy import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package as pip would: a module, and metadata with entry points to its classes."""
    modules = []

    def lay_out(package, source, **classes):
        site = tmp_path / f"site-{package}"
        metadata = site / f"{package}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        entries = "".join(f"{name} = {package}:{target}\n" for name, target in classes.items())
        (metadata / "entry_points.txt").write_text(f"[vcpolicy]\n{entries}")
        (site / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        modules.append(package)
        registry.installed.cache_clear()

    yield lay_out
    registry.installed.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)
