"""The compilers kraken-cc and kraken-c++. They run once per source file, so they import little."""
