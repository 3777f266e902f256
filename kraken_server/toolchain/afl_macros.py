"""AFL++'s macros, in terms of executor/runtime/optional/."""

_NOTHING = ("COVERAGE_ON", "COVERAGE_OFF", "COVERAGE_DISCARD", "COVERAGE_SKIP")
_NOTHING_EITHER = ("LEAK_CHECK", "LSAN_ON", "LSAN_OFF")


def _call(result: str, name: str, parameter: str = "void", argument: str = "") -> str:
    """It declares the function itself, under one name for C and C++."""
    name = f"__kraken_afl_{name}"
    declaration = f'extern {result} {name}({parameter}) __asm__("{name}")'
    return f"(__extension__({{ {declaration}; {name}({argument}); }}))"


_MACROS = {
    "COMPILER": "1",
    "HAVE_MANUAL_CONTROL": "1",
    "INIT()": _call("void", "init"),
    "LOOP(runs)": _call("int", "loop", "unsigned", "runs"),
    "FUZZ_TESTCASE_BUF": _call("unsigned char *", "buffer"),
    "FUZZ_TESTCASE_LEN": _call("unsigned", "length"),
    **{f"{name}()": "struct __kraken;" for name in ("FUZZ_INIT", "COVERAGE", "COVERAGE_START_OFF")},
    **{f"{name}()": "((void)0)" for name in (*_NOTHING, *_NOTHING_EITHER)},
}

AFL_MACROS = [f"-D__AFL_{name}={text}" for name, text in _MACROS.items()]
