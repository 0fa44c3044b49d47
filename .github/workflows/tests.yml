name: tests
on:
  workflow_dispatch:
  pull_request:
  merge_group:
  push: {branches: [main]}
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
permissions: {contents: read}
jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      # The tests give act a network namespace of its own, which Ubuntu 24.04 allows only to root.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: exec bash .ci/run
