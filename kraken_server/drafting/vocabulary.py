"""The words by which the names of functions and parameters tell what they are for.

These only decide what is tried, and in which order. Running a call decides whether it is kept.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Of parameters
SIZES = _words("len length size sz n nbytes bytes count cb buflen bufsize datalen num cap capacity")
FOLDERS = _words("dir directory folder dirname")
PATHS = FOLDERS | _words("path file filename fname filepath pathname")
DESCRIPTORS = _words("fd fildes handle")
FLAGS = _words("flags flag options opts option mask features mode")
INDEXES = _words("i j idx index pos position offset row col column which nth x y id slot item line")
VALUES = _words("value val number num v")
ENDS = _words("end last")
INPUTS = _words("in input src source")
TEXTS = _words("char str string text name key utf uri url path filename")
OUTPUTS = _words("out output result res dst dest ret err error status info stats")
OPTIONS = _words("opts options config settings params")

# Of functions. To free an object, the earlier of these are tried first.
RELEASES = (
    *("unref", "decref", "release", "destroy", "free", "delete", "dispose", "close", "cleanup"),
    *("deinit", "uninit", "fini", "done", "end", "finish", "put", "clear", "del"),
)
INITIALISERS = _words("new create init initialize initialise default defaults open")
CREATORS = INITIALISERS | _words("alloc make newstate")
GETTERS = _words("get find lookup peek first last next at child root parent name value data")
READERS = _words("read load parse open decode scan from import slurp feed")
WRITERS = _words("write save dump export print store emit encode")
FILE_CALLS = _words("file open path load save")
COUNTERS = _words("count size length len num")
SETTERS = _words("set enable disable use allow register")
ADDERS = _words("add push put insert append")
QUERIES = _words("get find lookup exists has contains remove delete")
ITERATORS = _words("next step")
# A function with one of these, and two objects, probably makes one of them own the other.
TRANSFERS = ADDERS | _words("set replace attach link adopt move splice remove delete detach")
# Drafts never call a function with one of these words.
UNWANTED = _words(
    "exit abort panic fatal die throw system exec spawn fork socket connect listen "
    "sleep wait lock unlock unsafe unchecked nocheck ref incref retain main realloc"
)
