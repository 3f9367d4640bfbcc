"""A source bundle, and its directory on this machine."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from cla.io.files import write_file
from cla.io.permissions import get_private_temporary_directory
from sweeps.digests import digest_bytes
from sweeps.usercode.sources import SourceFile

PACKAGE_PREFIX = "_cla_sweep_user_"
_MANIFEST_NAME = "bundle.json"
# A child process of `multiprocessing` inherits `sys.path`, and imports a bundle through this file.
_PACKAGE_SOURCE = """from sweeps.usercode.importing import initialize_package

initialize_package(__name__, __file__)
"""


@dataclasses.dataclass(frozen=True)
class Bundle:
    """User code that is imported as one package, so that equal module names never collide.

    Attributes:
        package: The package's name. Pickles that a user's model saves refer to it.
        sources: The package's modules by relative name.
        pickled: Instead of `sources`, an object pickled by value, in base 64.
    """

    package: str
    sources: Mapping[str, SourceFile]
    pickled: str | None = None

    @classmethod
    def from_sources(cls, sources: Mapping[str, SourceFile]) -> Self:
        """Returns the bundle of `sources`, named by a digest of their paths and texts."""
        digest = digest_bytes(repr(sorted(sources.items())).encode(), length=16)
        return cls(PACKAGE_PREFIX + digest, sources)

    @classmethod
    def read_manifest(cls, root: Path, package: str) -> Self:
        """Returns the bundle that `write_files` wrote below `root`."""
        stored = json.loads((get_bundle_directory(root, package) / _MANIFEST_NAME).read_bytes())
        sources = {name: SourceFile(*fields) for name, fields in stored["sources"].items()}
        return cls(package, sources, stored["pickled"])

    @property
    def top_level_names(self) -> set[str]:
        """The top-level modules and packages in `sources`."""
        return {name.partition(".")[0] for name in self.sources}

    def write_files(self) -> Path:
        """Writes the files that are missing or differ, and returns the root to import from.

        Each file is replaced atomically, so processes can write the same bundle concurrently.
        """
        root = get_private_temporary_directory() / "sources"
        manifest = json.dumps({"sources": dict(self.sources), "pickled": self.pickled})
        texts = {
            **{self.get_module_path(root, name): file.text for name, file in self.sources.items()},
            get_bundle_directory(root, self.package) / _MANIFEST_NAME: manifest,
            root / f"{self.package}.py": _PACKAGE_SOURCE,
        }
        for path, text in texts.items():
            update_file(path, text.encode())
        return root

    def get_module_path(self, root: Path, name: str) -> Path:
        """Returns the path of the copy of module `name`."""
        stem = get_bundle_directory(root, self.package).joinpath(*name.split("."))
        has_submodules = any(other.startswith(f"{name}.") for other in self.sources)
        if has_submodules or Path(self.sources[name].path).name == "__init__.py":
            return stem / "__init__.py"
        return stem.with_name(f"{stem.name}.py")


def get_bundle_directory(root: Path, package: str) -> Path:
    """Returns the directory that holds the modules of `package`."""
    return root / package.removeprefix(PACKAGE_PREFIX)


def read_optional_file(path: Path) -> bytes | None:
    """Returns the content of `path`, or None if it does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def update_file(path: Path, content: bytes) -> None:
    """Writes `content` to `path`, unless the file already has it."""
    if read_optional_file(path) != content:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(path, content)
