# From source to PyPI, with the project's own cibuildwheel set-up. A tag uploads; any other run stops before that.
# Copy it to .github/workflows/, and set these variables in the repository:
#   SPLIT_BUILD_REPOSITORY  where split-build is, as OWNER/NAME
#   SPLIT_BUILD_REF         its tag or commit
# On PyPI, trust this workflow and the environment `pypi`: for the project, and for each name that `release` adds.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        # All of a platform's Pythons must be in one job, because they are cut together.
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v6
        with:
          path: project
          submodules: recursive
          fetch-depth: 0 # a version may come from the tags
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.SPLIT_BUILD_REPOSITORY }}
          ref: ${{ vars.SPLIT_BUILD_REF }}
          path: split-build
          persist-credentials: false
      - uses: ./split-build
        with:
          working-directory: project
          out: ../built
      - uses: actions/upload-artifact@v7
        with:
          name: built-${{ matrix.os }}
          path: built/
          if-no-files-found: error

  release:
    needs: wheels
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          path: project
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.SPLIT_BUILD_REPOSITORY }}
          ref: ${{ vars.SPLIT_BUILD_REF }}
          path: split-build
          persist-credentials: false
      - uses: ./split-build
        with:
          build: "false"
      - uses: actions/download-artifact@v8
        with:
          pattern: built-*
          path: built
      - name: Make the files fit together
        run: |
          cd project
          uv build --sdist --out-dir ../built
          # Each artifact gets a folder of its own, unless there is only one.
          mapfile -d '' files < <(find ../built -name '*.whl' -print0 -o -name '*.tar.gz' -print0)
          recipe=()
          if grep -qs '^\[tool\.split-build' pyproject.toml; then recipe=(--recipe pyproject.toml); fi
          if [ -f split-build.toml ]; then recipe=(--recipe split-build.toml); fi
          mkdir ../release
          split-build release "${files[@]}" --for-pypi --out ../release/upload --json "${recipe[@]}" > ../release/report.json
          cat ../release/report.json
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: release/

  # Only this job may publish, and it runs none of the project's code.
  upload:
    needs: release
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: release
      - run: pipx install uv
      - name: Upload, the pinned wheels first
        working-directory: release
        run: |
          python3 - <<'END'
          import json, os, subprocess
          files = json.load(open("report.json"))["files"]
          for step in sorted({file["step"] for file in files}):
              paths = [f"upload/{os.path.basename(file['path'])}" for file in files if file["step"] == step]
              subprocess.run(["uv", "publish", *paths], check=True)
          END
