# docs/ci.md explains this action, and examples/ci/github.yml is a workflow that uses it.
name: Kraken
description: Fuzzes a pull request's changes, and fails only for the bugs that it introduces.

inputs:
  build:
    description: The command that builds the targets. CC and CXX name Kraken's compilers.
    required: true
  targets:
    description: The folder in which the build leaves the targets.
    default: out
  duration:
    description: How long to fuzz, in all.
    default: 5m
  options:
    description: More options for `kraken fuzz`, between spaces, such as `-i seeds`.
    default: ""
  require-changed:
    description: The percentage of a pull request's changed lines that must be reached.
    default: "0"
  url:
    description: The daemon that fuzzes the main branch. Without it, the baseline is cached.
    default: ""
  token:
    description: A reader's token for that daemon.
    default: ""
  upload-sarif:
    description: "Whether to send the results to code scanning, which needs `security-events: write`."
    default: "true"

runs:
  using: composite
  steps:
    - name: Install Kraken
      shell: bash
      run: |
        if ! command -v kraken >/dev/null; then
          "$GITHUB_ACTION_PATH/scripts/install-packages.sh" python3-venv gcc cmake make git \
            clang llvm llvm-dev libclang-rt-dev
          command -v npm >/dev/null || "$GITHUB_ACTION_PATH/scripts/install-packages.sh" nodejs npm
          "$GITHUB_ACTION_PATH/docker/install.sh" "$RUNNER_TEMP/kraken"
          echo "$RUNNER_TEMP/kraken/bin" >>"$GITHUB_PATH"
        fi

    - name: Build the targets
      shell: bash
      env:
        CC: kraken-cc
        CXX: kraken-c++
        BUILD: ${{ inputs.build }}
      run: bash -eo pipefail -c "$BUILD"

    - name: Fetch the main branch's campaigns
      uses: actions/cache/restore@v5
      with:
        path: kraken-main
        key: kraken-${{ inputs.targets }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kraken-${{ inputs.targets }}-

    - name: Fuzz
      shell: bash
      env:
        TARGETS: ${{ inputs.targets }}
        DURATION: ${{ inputs.duration }}
        OPTIONS: ${{ inputs.options }}
        REQUIRED: ${{ inputs.require-changed }}
        KRAKEN_URL: ${{ inputs.url }}
        KRAKEN_TOKEN: ${{ inputs.token }}
        # In a container, the checkout belongs to another user, and Git would refuse to read it.
        GIT_CONFIG_COUNT: "1"
        GIT_CONFIG_KEY_0: safe.directory
        GIT_CONFIG_VALUE_0: ${{ github.workspace }}
      run: |
        read -ra options <<<"${OPTIONS//$'\n'/ }"
        if [ -z "$GITHUB_BASE_REF" ]; then
          options+=(-o kraken-main --revision "$GITHUB_SHA")
        else
          options+=(-o kraken-results --diff "origin/$GITHUB_BASE_REF" --require-changed "$REQUIRED")
          # A pull request from a fork is given no secrets, but it can read the cache.
          if [ -n "$KRAKEN_URL" ] && [ -n "$KRAKEN_TOKEN" ]; then
            options+=(--baseline "$KRAKEN_URL")
          elif [ -d kraken-main ]; then
            options+=(--baseline kraken-main)
          else
            echo "::warning::There is no baseline, so every bug fails this job. Run it on the main branch first."
          fi
        fi
        mkdir -p kraken-results
        status=0
        kraken fuzz --duration "$DURATION" --sarif kraken-results/kraken.sarif \
          --markdown kraken-results/kraken.md "${options[@]}" -- "$TARGETS" || status=$?
        [ ! -f kraken-results/kraken.md ] || cat kraken-results/kraken.md >>"$GITHUB_STEP_SUMMARY"
        # The main branch's bugs are reported, but do not fail each of its commits.
        [ -n "$GITHUB_BASE_REF" ] || [ "$status" != 1 ] || status=0
        exit "$status"

    # actions/cache alone would save nothing after a failure.
    - name: Save the main branch's campaigns
      if: ${{ !cancelled() && !github.base_ref && hashFiles('kraken-main/**/campaign.db') }}
      uses: actions/cache/save@v5
      with:
        path: kraken-main
        key: kraken-${{ inputs.targets }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Report to code scanning
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && hashFiles('kraken-results/kraken.sarif') }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: kraken-results/kraken.sarif

    - name: Keep the reproducers
      if: ${{ failure() && hashFiles('kraken-results/**/bugs/*/input') }}
      uses: actions/upload-artifact@v6
      with:
        name: kraken-bugs-${{ github.job }}-${{ strategy.job-index }}
        path: kraken-results/**/bugs
