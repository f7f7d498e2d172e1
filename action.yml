name: jevbox fix
description: Turn failing tests into a verified patch, and optionally a pull request.
branding: {icon: box, color: green}

inputs:
  model:
    description: A litellm model name. Put its provider's key in the step's `env`.
    required: true
  test-command:
    description: Run by bash in the sandbox. By default, the project's own.
    default: ""
  workspace:
    description: The folder that holds the project.
    default: .
  policy:
    description: A policy file or a preset.
    default: ci-fix
  image:
    description: An image with the project's dependencies. By default, they are installed.
    default: ""
  setup:
    description: A command that installs the dependencies. By default, it is detected.
    default: ""
  attempts:
    description: Tries from the baseline.
    default: "1"
  max-cost:
    description: In US dollars. By default, 5 if the model's price is known.
    default: ""
  pull-request:
    description: With `true`, a verified patch becomes a pull request, and is not applied.
    default: "false"
  base:
    description: The pull request's target. By default, the branch that is checked out.
    default: ""
  token:
    description: For the push and the pull request. It never enters a sandbox.
    default: ${{ github.token }}

outputs:
  outcome:
    description: verified, nothing_to_fix, needs_review, failed, error, invalid, conflict, waiting or cancelled.
    value: ${{ steps.fix.outputs.outcome }}
  results:
    description: The folder that holds patch.diff, result.json, junit.xml and summary.md.
    value: ${{ steps.fix.outputs.results }}
  pull-request:
    description: The pull request's address, if one was opened.
    value: ${{ steps.fix.outputs.pull-request }}

# Inputs reach the scripts only as variables: pasted into a script's text, they would be code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install jevbox
      shell: bash
      working-directory: ${{ runner.temp }}  # in the checkout, its files could pose as modules
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv jevbox-venv
        jevbox-venv/bin/pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - id: fix
      name: Fix the tests
      shell: bash
      env:
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_TEST_COMMAND: ${{ inputs.test-command }}
        INPUT_WORKSPACE: ${{ inputs.workspace }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_ATTEMPTS: ${{ inputs.attempts }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        INPUT_BASE: ${{ inputs.base }}
        GH_TOKEN: ${{ inputs.pull-request == 'true' && inputs.token || '' }}
      run: |
        results=$(mktemp -d "$RUNNER_TEMP/jevbox-results.XXXXXX")
        echo "results=$results" >> "$GITHUB_OUTPUT"
        flags=(
          "--output=$results" "--model=$INPUT_MODEL" "--workspace=$INPUT_WORKSPACE"
          "--policy=$INPUT_POLICY" "--attempts=$INPUT_ATTEMPTS"
          ${INPUT_MAX_COST:+"--max-cost=$INPUT_MAX_COST"}
          ${INPUT_IMAGE:+"--image=$INPUT_IMAGE"} ${INPUT_SETUP:+"--setup=$INPUT_SETUP"}
        )
        if [ "$INPUT_PULL_REQUEST" = true ]; then
          flags+=(--pr ${INPUT_BASE:+"--base=$INPUT_BASE"})
          # git asks gh for the token, so it is never written to .git/config.
          export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=credential.helper
          export GIT_CONFIG_VALUE_0='!gh auth git-credential'
        fi
        status=0
        "$RUNNER_TEMP/jevbox-venv/bin/jevbox" fix "${flags[@]}" \
          -- ${INPUT_TEST_COMMAND:+"$INPUT_TEST_COMMAND"} || status=$?
        if [ -f "$results/result.json" ]; then
          jq -r '"outcome=\(.outcome)", "pull-request=\(.pull_request // "")"' \
            "$results/result.json" >> "$GITHUB_OUTPUT"
        fi
        exit "$status"
