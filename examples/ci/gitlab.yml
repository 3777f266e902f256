# Include this in .gitlab-ci.yml, and set KRAKEN_IMAGE to your build of the `compilers` image.
# With KRAKEN_URL and KRAKEN_TOKEN, a daemon is the baseline. docs/ci.md has the rest.
variables:
  KRAKEN_BUILD: ./build.sh
  KRAKEN_TARGETS: out
  KRAKEN_DURATION: 5m
  KRAKEN_OPTIONS: ""
  KRAKEN_REQUIRE_CHANGED: "0"

.kraken:
  stage: test
  image: $KRAKEN_IMAGE
  variables:
    GIT_DEPTH: "0" # The diff starts where the branch left the default one.
  before_script:
    - CC=kraken-cc CXX=kraken-c++ bash -eo pipefail -c "$KRAKEN_BUILD"
    - mkdir -p kraken-results
    - read -ra options <<<"$KRAKEN_OPTIONS"
    - options+=(--duration "$KRAKEN_DURATION" --markdown kraken-results/kraken.md)
  cache:
    key: kraken-main
    paths: [kraken-main]
    unprotect: true # Otherwise merge requests could not read what a protected branch has saved.
    when: always
  artifacts:
    when: always
    expose_as: Kraken
    paths: [kraken-results/]
    exclude: ["kraken-results/**/corpus/**", "kraken-results/**/saved-builds/**"]

kraken-main:
  extends: .kraken
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - kraken fuzz -o kraken-main --revision "$CI_COMMIT_SHA" "${options[@]}" -- "$KRAKEN_TARGETS"
  allow_failure:
    exit_codes: 1 # The default branch's bugs are reported, but do not fail each of its commits.

kraken-merge-request:
  extends: .kraken
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  cache:
    policy: pull
  script:
    # A merge request from a fork is given no token.
    - |
      if [ -n "${KRAKEN_URL:-}" ] && [ -n "${KRAKEN_TOKEN:-}" ]; then
        options+=(--baseline "$KRAKEN_URL")
      elif [ -d kraken-main ]; then
        options+=(--baseline kraken-main)
      else
        echo "There is no baseline, so every bug fails this job. Run it on the default branch first."
      fi
    - options+=(--diff "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --require-changed "$KRAKEN_REQUIRE_CHANGED")
    - kraken fuzz -o kraken-results "${options[@]}" -- "$KRAKEN_TARGETS"
