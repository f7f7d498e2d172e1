# When the workflow named "CI" fails on the default branch, open a pull request that fixes it.
# Save this as .github/workflows/jevbox.yml, and put the repository that holds jevbox under `uses`.
# In Settings > Actions > General, turn on "Allow GitHub Actions to create and approve pull requests".
name: Fix failing tests

on:
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: [main]

permissions: {}

concurrency: jevbox-${{ github.event.workflow_run.head_branch }}

jobs:
  fix:
    # Only pushes: a fork's pull request must not get a job that holds secrets.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.workflow_run.head_branch }}
          persist-credentials: false

      - id: jevbox
        uses: OWNER/jevbox@main
        with:
          model: openai/gpt-6.2-sol
          attempts: 2
          pull-request: true
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - if: always() && steps.jevbox.outputs.results
        uses: actions/upload-artifact@v7
        with:
          name: jevbox-results
          path: ${{ steps.jevbox.outputs.results }}
