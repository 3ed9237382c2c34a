"""What each `libraries.toml` says: which loaded libraries must fit together, and whose they are."""

from crashtriage.rules.files import Rule, load_from_runtimes


class Family(Rule):
    """Libraries that are released together, so that the versions in their file names must agree."""

    label: str
    libraries: tuple[str, ...]  # patterns for a whole name up to its `.so`


class Rivals(Rule):
    """Implementations of one thing. Healthy programs load several too, so they count only if the crash is in one."""

    label: str
    libraries: tuple[str, ...]


class BuiltFor(Rule):
    """Each release of a product works only with the release of another that has the same two first numbers."""

    product: str
    needs: str
    from_major: int = 0


class Libraries(Rule):
    family: tuple[Family, ...] = ()
    rivals: tuple[Rivals, ...] = ()
    built_for: tuple[BuiltFor, ...] = ()
    pinned_wheels: tuple[str, ...] = ()  # products that a wheel with native code pins to the version it was built for
    closed: tuple[str, ...] = ()  # patterns for the start of names of libraries whose instructions must not be read
    generated_paths: tuple[str, ...] = ()  # patterns found in the paths of code that a compiler generated
    generated_symbols: tuple[str, ...] = ()  # what such code exports
    extension_folders: tuple[str, ...] = ()  # names of folders in which the user's extensions are built


LIBRARIES = tuple(load_from_runtimes("libraries.toml", Libraries).values())
