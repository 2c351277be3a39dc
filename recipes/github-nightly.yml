# A nightly across many machines. Copy it to .github/workflows/, and set these in the repository:
#   variables  SPLIT_BUILD (what pip should install, with the s3 extra), CACHE_URL and INDEX_URL (s3://...)
#   secrets    AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
#              CCACHE_REMOTE_STORAGE (optional: the URL of a server through which machines share compiled objects)
# The project needs no recipe. For another platform, change PLAT and the three `container` lines together.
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

defaults:
  run:
    shell: bash # in a container the default is sh

env:
  PLAT: manylinux_2_28_x86_64
  PYTHONS: 3.11 3.12 3.13
  SPLIT_BUILD: ${{ vars.SPLIT_BUILD }}
  INDEX_URL: ${{ vars.INDEX_URL }}
  SPLIT_BUILD_CACHE_URL: ${{ vars.CACHE_URL }}
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
  CCACHE_REMOTE_STORAGE: ${{ secrets.CCACHE_REMOTE_STORAGE }}
  INSTALL_SPLIT_BUILD: |
    /opt/python/cp312-cp312/bin/python -m venv /opt/split-build
    /opt/split-build/bin/pip install "$SPLIT_BUILD"
    ln -s /opt/split-build/bin/split-build /usr/local/bin/
  # The image has no ccache, and the one that dnf offers is too old for remote storage.
  INSTALL_CCACHE: |
    name=ccache-4.13.3-linux-x86_64-musl-static
    curl -fsSL -o /tmp/ccache.tar.gz "https://github.com/ccache/ccache/releases/download/v4.13.3/$name.tar.gz"
    sha256sum --check <<< "0c023908e0027396b3a4e1435278e1d9ffd79a36b4487255b04bacf8eb2d415f  /tmp/ccache.tar.gz"
    tar -xzf /tmp/ccache.tar.gz -C /usr/local/bin --strip-components=1 "$name/ccache"
  # A job's command arrives as a JSON list, so that no shell ever reads it.
  RUN_JOB: import json, os, subprocess; raise SystemExit(subprocess.call(json.loads(os.environ["ARGS"])))

jobs:
  plan:
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
      - run: bash -ec "$INSTALL_SPLIT_BUILD"
      - id: plan
        env:
          SERIAL: ${{ inputs.serial || '1' }}
        run: |
          flags=(--format github --nightly --serial "$SERIAL" --plat "$PLAT" --index "$INDEX_URL")
          for python in $PYTHONS; do flags+=(--python "$python"); done
          jobs=$(split-build plan "${flags[@]}")
          echo "jobs=${jobs//$'\n'/}" >> "$GITHUB_OUTPUT"

  native:
    needs: plan
    # GitHub fails a job whose matrix is empty, as this one is for a recipe that cuts whole wheels.
    if: ${{ fromJSON(needs.plan.outputs.jobs).native.include[0] != null }}
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs).native }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
      - run: bash -ec "$INSTALL_SPLIT_BUILD"
      - run: bash -ec "$INSTALL_CCACHE"
      - run: python3.12 -c "$RUN_JOB"
        env:
          ARGS: ${{ toJSON(matrix.args) }}
      - uses: actions/upload-artifact@v7
        with:
          name: native-${{ matrix.variant }}
          path: dist/

  python:
    needs: [plan, native]
    if: ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.jobs).python.include[0] != null }}
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs).python }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
      - run: bash -ec "$INSTALL_SPLIT_BUILD"
      - run: bash -ec "$INSTALL_CCACHE"
      - run: python3.12 -c "$RUN_JOB"
        env:
          ARGS: ${{ toJSON(matrix.args) }}
      - uses: actions/upload-artifact@v7
        with:
          name: python-${{ matrix.variant }}-${{ strategy.job-index }}
          path: dist/

  publish:
    needs: [plan, native, python]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6 # for the recipe, which says what findings are accepted
      - run: pipx install "$SPLIT_BUILD"
      - uses: actions/download-artifact@v8
        with:
          path: artifacts
      - run: |
          recipe=()
          if grep -qs '^\[tool\.split-build' pyproject.toml; then recipe=(--recipe pyproject.toml); fi
          if [ -f split-build.toml ]; then recipe=(--recipe split-build.toml); fi
          # Each artifact gets a folder of its own, unless there is only one. A variant's folder may have one for each GPU.
          mapfile -t folders < <(find artifacts -name '*.whl' -printf '%h\n' | sed 's,/sm_[^/]*$,,' | sort -u)
          for folder in "${folders[@]}"; do
            split-build publish "$folder" --variant "$(basename "$folder")" --index "$INDEX_URL" --keep 30 "${recipe[@]}"
          done
