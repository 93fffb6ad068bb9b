name: Scheduling policy

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2  # A pull request is checked out as a merge, whose first parent is the base branch.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          VCPOLICY: ${{ vars.VCPOLICY }}
        run: pip install "${VCPOLICY:?set this repository variable to the vcpolicy that your cluster runs}"

      - name: Validate
        run: vcpolicy validate policy --strict --format github

      - name: Diff
        if: github.event_name == 'pull_request'
        shell: bash
        run: |
          old="$RUNNER_TEMP/old.yaml"
          if git show HEAD^:policy/configmap.yaml > "$old" && vcpolicy validate "$old" >&2; then
            vcpolicy diff "$old" policy/configmap.yaml --snapshot snapshots --format markdown
          else
            echo "The base branch has no valid policy to compare with."
          fi > "$RUNNER_TEMP/diff.md"
          cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Comment
        # A fork's token cannot write. Its diff is in the job's summary.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/diff.md" --edit-last --create-if-none

      - name: Test
        run: vcpolicy test tests --junit "$RUNNER_TEMP/junit.xml"
