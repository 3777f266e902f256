"""Works out what a clang command line asks for."""

import os
import re
import shlex
from collections.abc import Iterator

_STOPS_EARLY = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r", "--precompile", "--analyze"}
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only"}
_TAKES_VALUE = {
    *("-o", "-x", "-I", "-L", "-D", "-U", "-T", "-u", "-z", "-e", "-B", "-F", "-MF", "-MT", "-MQ"),
    *("-MJ", "-include", "-include-pch", "-imacros", "-isystem", "-iquote", "-idirafter"),
    *("-isysroot", "-iprefix", "-iwithprefix", "--sysroot", "-target", "-arch", "-mllvm"),
    *("-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "--param", "-rpath"),
}
_SOURCES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".i", ".ii", ".ll", ".bc")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".H")
_FUZZER = ("fuzzer", "fuzzer-no-link")
_OTHER_ENGINE = re.compile(
    r"(?:-l|(?:.*/)?lib)(?:FuzzingEngine|Fuzzer|AFLDriver|clang_rt\.fuzzer[\w-]*)(?:\.a)?"
)
_STATIC = {"-static", "--static", "-static-pie"}
_PARTS_OF_LIBC = {"-lc", "-lm", "-ldl", "-lrt", "-lpthread", "-lutil", "-lresolv", "-lanl"}
_LISTS = {
    "-fsanitize-coverage-allowlist": "KRAKEN_ALLOWLIST",
    "-fsanitize-coverage-ignorelist": "KRAKEN_DENYLIST",
}
_DEEPEST_RESPONSE_FILE = 16
_WORD_SIZES = ("-m16", "-m32", "-mx32", "-m64")
_X86 = re.compile(r"x86_64|amd64|i[3-6]86")


class Invocation:
    """A parsed clang command line: what it compiles, whether it links, and its sanitizers."""

    def __init__(self, arguments: list[str]) -> None:
        # This is the same command without other fuzzers' parts, which would collide with ours.
        self.arguments: list[str] = []
        self.sources: list[str] = []
        self.sanitizers: set[str] = set()
        self.lists: dict[str, str] = {}  # allowlist and denylist, by environment variable
        self._flags: set[str] = set()
        self._triple: str | None = None
        self._word_size: str | None = None
        self._linkable = False
        self._language = "none"
        self._pending: str | None = None
        for argument in arguments:
            words = list(_expand(argument))
            kept = [word for word in map(self._take, words) if word is not None]
            # An unchanged response file is not expanded, as the command might get too long.
            self.arguments += [argument] if kept == words else kept
        if self.links and self._flags & _STATIC:
            self.arguments = self._with_dynamic_libc()

    @property
    def words(self) -> list[str]:
        """The arguments, with response files expanded."""
        return [word for argument in self.arguments for word in _expand(argument)]

    @property
    def compiles(self) -> bool:
        """Whether the command generates code from a source file."""
        return bool(self.sources) and not self._flags & _MAKES_NO_CODE

    @property
    def links(self) -> bool:
        """Whether the command runs the linker."""
        return self._linkable and not self._flags & _STOPS_EARLY

    @property
    def is_shared(self) -> bool:
        """Whether the output is a shared library."""
        return bool(self._flags & {"-shared", "--shared"})

    @property
    def has_static_cxx_library(self) -> bool:
        """Whether the C++ library is linked statically."""
        return self.has_flag("-static-libstdc++", *_STATIC)

    @property
    def is_harness(self) -> bool:
        """Whether the command asks for a fuzzer's `main`, as `-fsanitize=fuzzer` does."""
        return "fuzzer" in self.sanitizers

    @property
    def is_sanitized(self) -> bool:
        """Whether a real sanitizer, such as ASan, is turned on."""
        return bool(self.sanitizers.difference(_FUZZER))

    @property
    def other_platform(self) -> str | None:
        """The option that asks for something other than x86-64 Linux, if there is one."""
        if self._triple:
            processor, _, system = self._triple.partition("-")
            is_x86_linux = _X86.fullmatch(processor) and (not system or "linux" in system)
            is_32_bit = processor.startswith("i") or system.endswith("x32")
            if not is_x86_linux or (is_32_bit and self._word_size != "-m64"):
                return f"--target={self._triple}"
        return None if self._word_size == "-m64" else self._word_size

    def has_flag(self, *flags: str) -> bool:
        """Tells whether any of these flags is on the command line."""
        return not self._flags.isdisjoint(flags)

    def _with_dynamic_libc(self) -> list[str]:
        """Returns the arguments with libc dynamic, as a static program cannot load the engine."""
        words = ["-static-libgcc", "-static-libstdc++", "-Qunused-arguments"]
        if not self.has_flag("-static-pie", "-shared"):
            words.append("-no-pie")
        for word in self.words:
            if word.startswith("-l") and word not in (*_PARTS_OF_LIBC, "-l"):
                words += ["-Wl,--push-state,-Bstatic", word, "-Wl,--pop-state"]
            elif word not in _STATIC:
                words.append(word)
        return words

    def _take(self, word: str) -> str | None:
        """Records what a word means, and returns what clang gets in its place, if anything."""
        if self._pending:
            if self._pending == "-x":
                self._language = word
            elif self._pending == "-target":
                self._triple = word
            self._pending = None
        elif word in _TAKES_VALUE:
            self._pending = word
        elif word.startswith(("-fsanitize=", "-fno-sanitize=")):
            return self._take_sanitizers(word)
        elif word.startswith("-fsanitize-coverage="):
            return None
        elif _OTHER_ENGINE.fullmatch(word):
            self.sanitizers.add("fuzzer")
            return None
        elif (option := word.partition("="))[0] in _LISTS:
            self.lists[_LISTS[option[0]]] = option[2]
        elif word.startswith("--target="):
            self._triple = word.removeprefix("--target=")
        elif word in _WORD_SIZES:
            self._word_size = word
        elif word.startswith("-x"):
            self._language = word[2:]
        elif word.startswith("-l"):
            self._linkable = True
        elif word.startswith("-") and word != "-":
            self._flags.add(word)
        else:
            self._take_input(word)
        return word

    def _take_sanitizers(self, word: str) -> str | None:
        option, _, value = word.partition("=")
        names = value.split(",")
        if option == "-fsanitize":
            self.sanitizers.update(names)
        else:
            self.sanitizers.difference_update(set(self.sanitizers) if "all" in names else names)
        others = [name for name in names if name not in _FUZZER]
        return f"{option}={','.join(others)}" if others else None

    def _take_input(self, path: str) -> None:
        by_name = self._language == "none"
        is_header = path.endswith(_HEADERS) if by_name else self._language.endswith("header")
        is_source = path.endswith(_SOURCES) if by_name else "assembler" not in self._language
        self._linkable |= not is_header
        if is_source or is_header:
            self.sources.append(path)


def _expand(argument: str, depth: int = 0) -> Iterator[str]:
    """Yields the argument, or the words in the response file that it names as `@FILE`."""
    if argument[:1] != "@" or depth == _DEEPEST_RESPONSE_FILE or not os.path.isfile(argument[1:]):
        yield argument
        return
    try:
        with open(argument[1:], errors="surrogateescape") as file:
            words = shlex.split(file.read())
    except (OSError, ValueError):
        yield argument  # clang will say what is wrong with it.
        return
    for word in words:
        yield from _expand(word, depth + 1)
