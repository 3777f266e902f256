# Save this as .github/workflows/fuzz.yml, and name the repository that holds Kraken in `uses`.
name: Fuzz

on:
  pull_request:
  push:
    branches: [main]

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # The diff starts where the branch left main.
      - uses: your-organisation/kraken@main
        with:
          build: ./build.sh
          targets: out
          duration: 5m
          url: ${{ vars.KRAKEN_URL }}
          token: ${{ secrets.KRAKEN_TOKEN }}
