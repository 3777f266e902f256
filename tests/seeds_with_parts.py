"""Pairs of seeds that are more than a plain file. The first passes, and the second crashes."""

from kraken_server.ipc.option_input import SECOND_FILE, SEPARATE, Option, OptionInput
from kraken_server.ipc.parts import join_messages
from tests.servers.support import STEPS

_RULES = [Option(b"--rules", SEPARATE, SECOND_FILE)]

# These are for targets/options/second_file.c.
OPTION_SEEDS = [OptionInput(b"a", _RULES, text).pack() for text in (b"no", b"include everything")]
# These are for targets/servers/styles.c.
CONVERSATION_SEEDS = [join_messages(STEPS[:2]), join_messages(STEPS)]
