# A nightly across many machines. Copy it to .github/workflows/, and set these in the repository:
#   variables  SPLIT_BUILD (what pip should install, with the s3 extra), CACHE_URL and INDEX_URL (s3://...)
#   secrets    AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      serial:
        description: Which of today's nightlies this is
        default: "1"

permissions:
  contents: read

# An object store has no locks, so only one run may publish at a time.
concurrency: nightly

env:
  SPLIT_BUILD: ${{ vars.SPLIT_BUILD }}
  SPLIT_BUILD_CACHE_URL: ${{ vars.CACHE_URL }}
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
  # A job's command arrives as a JSON list, so that no shell ever reads it.
  RUN_JOB: import json, os, subprocess; raise SystemExit(subprocess.call(json.loads(os.environ["ARGS"])))

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$SPLIT_BUILD"
      - id: plan
        env:
          SERIAL: ${{ inputs.serial || '1' }}
        run: |
          split-build plan --format github --nightly --serial "$SERIAL" --python 3.11 --python 3.12 --python 3.13 > plan.json
          echo "jobs=$(jq -c . plan.json)" >> "$GITHUB_OUTPUT"

  native:
    needs: plan
    # GitHub fails a job whose matrix is empty, as this one is for a recipe that cuts whole wheels.
    if: ${{ fromJSON(needs.plan.outputs.jobs).native.include[0] != null }}
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs).native }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
      - run: pipx install "$SPLIT_BUILD"
      - run: python3 -c "$RUN_JOB"
        env:
          ARGS: ${{ toJSON(matrix.args) }}
      - uses: actions/upload-artifact@v4
        with:
          name: native-${{ matrix.variant }}
          path: dist/

  python:
    needs: [plan, native]
    if: ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.jobs).python.include[0] != null }}
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs).python }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pipx install "$SPLIT_BUILD"
      - run: python3 -c "$RUN_JOB"
        env:
          ARGS: ${{ toJSON(matrix.args) }}
      - uses: actions/upload-artifact@v4
        with:
          name: python-${{ matrix.variant }}-${{ strategy.job-index }}
          path: dist/

  publish:
    needs: [plan, native, python]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4 # for the recipe, which says what findings are accepted
      - run: pipx install "$SPLIT_BUILD"
      - uses: actions/download-artifact@v4
        with:
          path: artifacts
      - env:
          INDEX_URL: ${{ vars.INDEX_URL }}
        run: |
          shopt -s nullglob
          recipe=()
          if [ -f split-build.toml ]; then recipe=(--recipe split-build.toml); fi
          for folder in artifacts/*/*/; do
            split-build publish "$folder" --variant "$(basename "$folder")" --index "$INDEX_URL" --keep 30 "${recipe[@]}"
          done
