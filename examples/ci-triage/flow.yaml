# Sorts out a red build: re-run it, ask a person, or fix it and wait for approval.
#   jevbox flow run examples/ci-triage/flow.yaml --input examples/ci-triage/build.json
name: ci-triage
workspace: project # or pass --workspace

input:
  build_id: {type: [string, integer]}
  failed_test: {type: string, pattern: '^\w', description: A pytest id.}
  log: {type: string, maxLength: 50000}

questions:
  triage:
    ask: >
      Say why this build is red. `flaky`: the test would pass if it ran again.
      `infrastructure`: the runner, network or disk failed. `real`: the code is wrong.
      For a flaky test, choose between re-running the one test and the whole suite.
    answer:
      cause: [flaky, infrastructure, real]
      next_action: [rerun_test, rerun_suite, fix, none]
      confidence: {type: number, minimum: 0, maximum: 1}

actions:
  rerun_test: {run: python -m pytest -q "$TEST", with: {TEST: failed_test}, repeatable: true}
  rerun_suite: {run: python -m pytest -q, repeatable: true}
  fix: {fix: python -m pytest -q}
  merge: {apply: fix}

events:
  approve: {early: ignore} # nobody can approve a patch that is not there yet
  reject: {early: ignore}
  retry: The runner is fixed, or the build should simply run again.
  try_fix: The failure is a bug in the code, and should be fixed.
  dismiss: The failure can be ignored.

states:
  CLASSIFY:
    ask: triage
    deadline: 3m
    on:
      answered:
        - {if: triage.confidence < 0.7, to: ASK_PERSON}
        - {if: triage.cause == "flaky", to: RERUN}
        - {if: triage.cause == "real", to: FIX}
        - ASK_PERSON
      insufficient_context, unusable: ASK_PERSON

  RERUN:
    choose: triage.next_action
    allow: [rerun_test, rerun_suite]
    deadline: 20m
    on:
      succeeded: GREEN
      failed: FIX # it was not flaky, whatever the model said
      refused, timeout: ASK_PERSON

  RETRY:
    do: rerun_suite
    deadline: 20m
    on:
      succeeded: GREEN
      failed, timeout: ASK_PERSON

  FIX:
    do: fix
    deadline: 1h
    on:
      succeeded:
        - {if: fix.outcome == "nothing_to_fix", to: GREEN}
        - AWAIT_APPROVAL
      failed, timeout: ASK_PERSON

  AWAIT_APPROVAL: # `jevbox explain RUN` shows the run_id of `fix`, for `jevbox diff`
    deadline: 7d
    on:
      approve: MERGE
      reject, timeout: ASK_PERSON

  MERGE:
    do: merge
    deadline: 1m
    on:
      succeeded: FIXED
      failed, timeout: ASK_PERSON

  ASK_PERSON:
    deadline: 14d
    on:
      retry: RETRY
      try_fix: FIX
      dismiss, timeout: DISMISSED

  GREEN: {final: true}
  FIXED: {final: true}
  DISMISSED: {final: true}
