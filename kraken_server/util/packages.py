"""Says how to install a missing program on the common Linux distributions."""

# These are the packages that Fedora names differently from Debian and Ubuntu.
_ON_FEDORA = {
    "autopoint": "gettext-devel",
    "libclang-dev": "clang-devel",
    "libclang-rt-dev": "compiler-rt",
    "llvm-dev": "llvm-devel",
    "pkg-config": "pkgconf-pkg-config",
}

COMPILER_PACKAGES = "clang llvm llvm-dev libclang-rt-dev"


def how_to_install(packages: str) -> str:
    """Returns the commands that install these packages. It takes Debian's names, between spaces."""
    on_fedora = " ".join(_ON_FEDORA.get(name, name) for name in packages.split())
    return (
        f"On Debian or Ubuntu, run `apt-get install {packages}`. "
        f"On Fedora, run `dnf install {on_fedora}`."
    )
