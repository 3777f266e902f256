"""Works out which edges each command-line option has opened."""

import numpy as np

from kraken_server.ipc.coverage_map import edges_of
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.models import FoundOption


class OptionEdges:
    """Counts, for each option, the edges that only inputs with that option reach."""

    def __init__(self, shared: SharedCorpusReader, options: list[FoundOption]) -> None:
        self._shared = shared
        self._options = options
        self._numbers = {(each.subcommand, each.name): i for i, each in enumerate(options)}
        # An edge's row has a bit for each option that every input which reaches it has.
        self._needed = np.empty((0, (len(options) + 7) // 8), np.uint8)
        self._is_reached = np.empty(0, np.bool_)
        self._counted = 0

    def take(self, edge_count: int, length: int) -> list[FoundOption]:
        """Returns the options, with their edges in the first `length` entries. It blocks."""
        added = edge_count - len(self._needed)
        self._needed = np.pad(self._needed, ((0, added), (0, 0)), constant_values=0xFF)
        self._is_reached = np.pad(self._is_reached, (0, added))
        for index in range(self._counted, length):
            names = [option.key for option in OptionInput.parse(self._shared.data(index)).options]
            present = np.zeros(len(self._options), np.bool_)
            for name in names:
                for key in self._numbers.keys() & {(None, name), (names[0], name)}:
                    present[self._numbers[key]] = True
            edges = edges_of(self._shared.features(index, index + 1))
            self._needed[edges] &= np.packbits(present)
            self._is_reached[edges] = True
        self._counted = length
        counts = np.unpackbits(self._needed[self._is_reached], axis=1).sum(axis=0).tolist()
        pairs = zip(self._options, counts, strict=False)
        return [option.model_copy(update={"edges": count}) for option, count in pairs]
