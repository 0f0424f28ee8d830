# Runs the conformance suite and `storage check` on real buckets. docs/testing.md names the secrets.
name: Real clouds

on:
  workflow_dispatch:
    inputs:
      cloud:
        description: The cloud whose secrets are set
        type: choice
        options: [all, S3, GCS, AZURE]

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  conformance:
    name: ${{ matrix.cloud }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        cloud: ${{ fromJSON(inputs.cloud == 'all' && '["S3", "GCS", "AZURE"]' || format('["{0}"]', inputs.cloud)) }}
    env:
      STORAGE_TEST_URL: ${{ secrets[format('{0}_URL', matrix.cloud)] }}
    steps:
      - uses: actions/checkout@v4
      - name: Require the bucket
        env:
          CLOUD: ${{ matrix.cloud }}
        run: |
          if [ -z "$STORAGE_TEST_URL" ]; then
            echo "::error::Set the secrets ${CLOUD}_URL and ${CLOUD}_PROPERTIES."
            exit 1
          fi
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # Built before the keys are on disk, so that no build script can read them.
      - name: Build
        run: >-
          cargo build --locked -p storage-cli -p storage-testkit --features storage-testkit/bundle
          --bin storage --example conformance
      - name: Write the settings
        env:
          PROPERTIES: ${{ secrets[format('{0}_PROPERTIES', matrix.cloud)] }}
        run: |
          umask 077
          printf '%s\n' "$PROPERTIES" > "$RUNNER_TEMP/store.properties"
          echo "STORAGE_TEST_PROPERTIES=$RUNNER_TEMP/store.properties" >> "$GITHUB_ENV"
      - name: Conformance
        id: conformance
        run: target/debug/examples/conformance
      - name: storage check
        if: ${{ !cancelled() && steps.conformance.outcome != 'skipped' }}
        run: target/debug/storage --config "$STORAGE_TEST_PROPERTIES" check "$STORAGE_TEST_URL"
