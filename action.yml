name: split-build
description: Build wheels with the project's cibuildwheel set-up, compile its library once, and cut the result.

inputs:
  working-directory:
    description: The folder that cibuildwheel copies into its containers, usually the repository
    default: .
  source:
    description: The project's folder inside it
    default: .
  out:
    description: Where the wheels go, relative to the working directory
    default: dist
  arguments:
    description: Further arguments, quoted as for a shell. Those after `--` go to cibuildwheel
    default: ""
  cache-key:
    description: Tells apart jobs of one system and processor whose objects differ
    default: ""
  build:
    description: With `false`, only put split-build on PATH
    default: "true"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      id: python
      with:
        python-version: "3.13"
        update-environment: false

    - name: Install split-build
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        home=$RUNNER_TEMP/split-build
        "$PYTHON" -m venv "$home"
        programs=$home/bin
        if [ -d "$home/Scripts" ]; then programs=$home/Scripts; fi
        (cd "$GITHUB_ACTION_PATH" && "$programs/python" -m pip install --quiet ".[cibuildwheel]")
        # Only these two, so that `python` stays the job's own.
        mkdir -p "$home/on-path"
        cp "$programs"/split-build* "$programs"/uv* "$home/on-path"
        echo "$home/on-path" >> "$GITHUB_PATH"

    - name: Install ccache
      if: inputs.build == 'true' && runner.os == 'Linux'
      shell: bash
      run: |
        command -v ccache || { sudo apt-get update -qq && sudo apt-get install -y -qq ccache; }

    - uses: actions/cache@v5
      if: inputs.build == 'true' && runner.os == 'Linux'
      with:
        path: ${{ runner.temp }}/split-build-cache/objects-v1
        # An entry never changes, so each run saves a new one.
        key: split-build-${{ runner.arch }}-${{ inputs.cache-key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: split-build-${{ runner.arch }}-${{ inputs.cache-key }}-

    - name: Build
      if: inputs.build == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        SOURCE: ${{ inputs.source }}
        OUT: ${{ inputs.out }}
        ARGUMENTS: ${{ inputs.arguments }}
        SPLIT_BUILD_CACHE_DIR: ${{ runner.temp }}/split-build-cache
      run: |
        "$PYTHON" - <<'END'
        import os, shlex, subprocess
        source, out, arguments = (os.environ[name] for name in ("SOURCE", "OUT", "ARGUMENTS"))
        command = ["split-build", "cibuildwheel", os.path.abspath(source), f"--out={out}", "--verbose"]
        raise SystemExit(subprocess.call([*command, *shlex.split(arguments)]))
        END
