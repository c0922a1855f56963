name: @@title@@

on:
  pull_request:
  merge_group:
  # A pull request can read only its own cache and its target branch's, so runs here fill the store for all of them.
  push:
    branches: [main, master]
  # GitHub deletes a cache after 7 idle days. A scheduled run only restores it, and calls no model.
  schedule:
    - cron: "17 4 * * 1,4"

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: @@slug@@-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # Require the first name in branch protection. A run that compares nothing has the second, so it can't satisfy that.
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && '@@slug@@' || '@@slug@@ (cache)' }}
    runs-on: ubuntu-latest
    timeout-minutes: 75
    env:
      SUITE: @@suite@@
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"

      # promptreg is not on PyPI: a package of that name there would be someone else's.
      - name: Install promptreg
        if: github.event_name != 'schedule'
        env:
          CHOSEN_SOURCE: ${{ vars.PROMPTREG_SOURCE }}
          DEFAULT_SOURCE: @@source@@
        run: |
          source="${CHOSEN_SOURCE:-$DEFAULT_SOURCE}"
          if [ -z "$source" ]; then
            echo "::error::Set the repository variable PROMPTREG_SOURCE to promptreg's git+https URL, or to a wheel."
            exit 2
          fi
          python -m pip install "$source"

      # The project itself is not installed, since the old side must import its own revision.
      - name: Install the dependencies of apps and plugins
        if: github.event_name != 'schedule'
        run: |
          if ! grep -aqE '^[^#]*\b(python|plugins)"?:' "./$SUITE"; then
            exit 0
          fi
          for directory in "$(dirname "./$SUITE")" .; do
            if [ -f "$directory/requirements.txt" ]; then
              exec python -m pip install -r "$directory/requirements.txt"
            elif [ -f "$directory/pyproject.toml" ]; then
              python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer).get("project", {}).get("dependencies", []), sep="\n")' \
                < "$directory/pyproject.toml" > "$RUNNER_TEMP/requirements.txt"
              exec python -m pip install -r "$RUNNER_TEMP/requirements.txt"
            fi
          done

      - name: Name the embedded models
        id: models
        run: |
          models="$(sed -E 's/(^|[[:space:]])#.*//' "./$SUITE" | grep -ao 'local:[A-Za-z0-9_./-]*' | sort -u || true)"
          if [ -n "$models" ]; then
            echo "key=promptreg-models-$(echo "$models" | sha256sum | cut -c1-16)" >> "$GITHUB_OUTPUT"
          fi

      - name: Restore the models
        id: restored
        if: steps.models.outputs.key
        uses: actions/cache/restore@v6
        with:
          path: ~/.cache/huggingface
          key: ${{ steps.models.outputs.key }}

      # The store holds prompts and replies, and anyone who can open a pull request can read the cache.
      # Set the repository variable PROMPTREG_CACHE to off to keep them out of it.
      - name: Restore the store
        if: vars.PROMPTREG_CACHE != 'off'
        uses: actions/cache/restore@v6
        with:
          path: outputs/store.sqlite*
          key: @@slug@@.store.${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: @@slug@@.store.

      - name: Compare with the target branch
        id: compare
        if: github.event_name != 'schedule'
        timeout-minutes: 55
        env:
          TARGET: ${{ github.base_ref }}
          QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
          PROMPTREG_ARTIFACT: @@slug@@
          SECRET_NAMES: @@secret_names@@
          @@secrets@@
        run: |
          follow_rename() {
            python - "$@" <<'PYTHON'
          @@rename_script@@
          PYTHON
          }
          base="${QUEUE_BASE:-${TARGET:+origin/$TARGET}}"
          # On a push, and on the pull request that adds the suite, there is nothing earlier to compare with.
          old="git:HEAD"
          if [ -n "$base" ]; then
            # Fails if the revision is missing, which must not count as a new suite.
            base_file="$(git --literal-pathspecs ls-tree "$base" -- "$SUITE")"
            if [ -n "$base_file" ]; then
              old="git:$base"
            else
              renamed_base="$(follow_rename "$base" "$SUITE")"
              old="git:${renamed_base:-HEAD}"
            fi
          fi
          # The output quotes replies, which the runner must not read as workflow commands.
          token="$(python -c 'import uuid; print(uuid.uuid4())')"
          echo "::stop-commands::$token"
          exit_code=0
          promptreg run "./$SUITE" --old "$old" --html --out outputs/report 2>&1 | tee "$RUNNER_TEMP/run.log" || exit_code=$?
          echo "::$token::"
          missing=""
          for name in $SECRET_NAMES; do
            if [ -z "${!name}" ] && grep -qw "$name" "$RUNNER_TEMP/run.log"; then
              missing="$missing $name"
            fi
          done
          printf '%s\n' "old=$old" "exit_code=$exit_code" "missing_secrets=$missing" >> "$GITHUB_OUTPUT"
          exit "$exit_code"

      - name: Find the edits that caused the regressions
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.compare.outputs.exit_code == '1' && vars.PROMPTREG_BLAME_MAX_COST != 'off' }}
        continue-on-error: true
        timeout-minutes: 10
        env:
          OLD: ${{ steps.compare.outputs.old }}
          MAX_COST: ${{ vars.PROMPTREG_BLAME_MAX_COST }}
          @@secrets@@
        run: |
          # Blame needs a regression between two prompts.
          if python -c 'import json, sys; r = json.load(sys.stdin.buffer); sys.exit(not (r["regressions"] and all(s["generator"] for s in r["sides"].values())))' \
            < outputs/report/report.json; then
            promptreg blame "./$SUITE" --old "$OLD" --max-cost "${MAX_COST:-1}" --out outputs/report/blame > "$RUNNER_TEMP/blame.txt"
          fi

      # Also after a failed gate, so that completed calls stay cached.
      - name: Save the store
        if: ${{ always() && github.event_name != 'schedule' && vars.PROMPTREG_CACHE != 'off' }}
        uses: actions/cache/save@v6
        with:
          path: outputs/store.sqlite*
          key: @@slug@@.store.${{ github.run_id }}.${{ github.run_attempt }}

      - name: Save the models
        if: ${{ !cancelled() && github.event_name != 'schedule' && steps.models.outputs.key && steps.restored.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v6
        with:
          path: ~/.cache/huggingface
          key: ${{ steps.models.outputs.key }}

      - name: Upload the reports
        if: ${{ always() && github.event_name != 'schedule' }}
        uses: actions/upload-artifact@v7
        with:
          name: @@slug@@
          path: outputs/report
          overwrite: true

      # Also after an error, so that no earlier verdict stays in the comment.
      - name: Publish the result
        if: ${{ always() && github.event_name != 'schedule' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          COMMENT_KEY: @@slug@@
          OLD: ${{ steps.compare.outputs.old }}
          EXIT_CODE: ${{ steps.compare.outputs.exit_code }}
          MISSING_SECRETS: ${{ steps.compare.outputs.missing_secrets }}
        shell: python
        run: |
          @@publish_script@@
