"""Maps each kind of bug to its entry in the Common Weakness Enumeration, cwe.mitre.org."""

from kraken_server.languages import python, rust

_NAMES = {
    119: "Improper Restriction of Operations within the Bounds of a Memory Buffer",
    121: "Stack-based Buffer Overflow",
    122: "Heap-based Buffer Overflow",
    124: "Buffer Underwrite ('Buffer Underflow')",
    125: "Out-of-bounds Read",
    127: "Buffer Under-read",
    129: "Improper Validation of Array Index",
    131: "Incorrect Calculation of Buffer Size",
    190: "Integer Overflow or Wraparound",
    248: "Uncaught Exception",
    362: "Concurrent Execution using Shared Resource with Improper Synchronization",
    364: "Signal Handler Race Condition",
    369: "Divide By Zero",
    401: "Missing Release of Memory after Effective Lifetime",
    415: "Double Free",
    416: "Use After Free",
    457: "Use of Uninitialized Variable",
    475: "Undefined Behavior for Input to API",
    476: "NULL Pointer Dereference",
    479: "Signal Handler Use of a Non-reentrant Function",
    617: "Reachable Assertion",
    667: "Improper Locking",
    674: "Uncontrolled Recursion",
    681: "Incorrect Conversion between Numeric Types",
    758: "Reliance on Undefined, Unspecified, or Implementation-Defined Behavior",
    762: "Mismatched Memory Management Routines",
    763: "Release of Invalid Pointer or Reference",
    764: "Multiple Locks of a Critical Resource",
    770: "Allocation of Resources Without Limits or Throttling",
    787: "Out-of-bounds Write",
    789: "Memory Allocation with Excessive Size Value",
    825: "Expired Pointer Dereference",
    832: "Unlock of a Resource that is not Locked",
    833: "Deadlock",
    834: "Excessive Iteration",
    843: "Access of Resource Using Incompatible Type ('Type Confusion')",
    1335: "Incorrect Bitwise Shift of Integer",
}

_KINDS = {
    119: "bus unknown-crash use-after-poison pointer-overflow insufficient-object-size",
    129: "out-of-bounds-index",
    131: "negative-size-param calloc-overflow",
    190: "signed-integer-overflow unsigned-integer-overflow",
    362: "data-race",
    364: "errno-in-signal-handler",
    369: "fpe integer-divide-by-zero float-divide-by-zero",
    401: "memory-leak",
    415: "double-free",
    416: "heap-use-after-free",
    457: "use-of-uninitialized-value",
    475: "memcpy-param-overlap strcpy-param-overlap invalid-null-argument invalid-builtin-use",
    476: "null-pointer-use",
    479: "signal-unsafe-call",
    667: "locked-mutex-destroy mutex-invalid-access mutex-bad-read-lock",
    674: "stack-overflow",
    681: "float-cast-overflow implicit-signed-integer-truncation implicit-integer-sign-change "
    "implicit-unsigned-integer-truncation",
    758: "undefined-behavior misaligned-pointer-use invalid-bool-load invalid-enum-load "
    "missing-return unreachable-call non-positive-vla-index nullptr-with-offset "
    "nullptr-with-nonzero-offset nullptr-after-nonzero-offset",
    762: "alloc-dealloc-mismatch new-delete-type-mismatch",
    763: "bad-free",
    764: "mutex-double-lock",
    770: "out-of-memory",
    789: "allocation-size-too-big",
    825: "stack-use-after-return stack-use-after-scope",
    832: "mutex-bad-unlock mutex-bad-read-unlock",
    833: "lock-order-inversion",
    834: "timeout",
    843: "dynamic-type-mismatch function-type-mismatch",
    1335: "invalid-shift-base invalid-shift-exponent",
}
_BY_KIND = {kind: number for number, kinds in _KINDS.items() for kind in kinds.split()}

# For these kinds, the severity tells a write from a read, and a null pointer from a wild one.
_BY_SEVERITY = {
    "heap-buffer-overflow": {"high": 122, "medium": 125},
    "stack-buffer-overflow": {"high": 121, "medium": 125},
    "dynamic-stack-buffer-overflow": {"high": 121, "medium": 125},
    "stack-buffer-underflow": {"high": 124, "medium": 127},
    "global-buffer-overflow": {"high": 787, "medium": 125},
    "container-overflow": {"high": 787, "medium": 125},
    "intra-object-overflow": {"high": 787, "medium": 125},
    "segv": {"medium": 119, "low": 476},
    "abort": {"high": 787, "medium": 119, "low": 617},
}
_UNCAUGHT_EXCEPTION = 248


def weakness_of(kind: str, severity: str, detail: str) -> tuple[str, str] | None:
    """Returns a bug's CWE id and name, or None if its kind says too little, as a `trap` does."""
    number = _BY_SEVERITY.get(kind, {}).get(severity) or _BY_KIND.get(kind)
    is_cxx = kind == "abort" and detail.startswith("terminat")  # The C++ runtime says this.
    if is_cxx or kind == rust.PANIC or kind.startswith(python.EXCEPTION):
        number = _UNCAUGHT_EXCEPTION
    return (f"CWE-{number}", _NAMES[number]) if number else None
