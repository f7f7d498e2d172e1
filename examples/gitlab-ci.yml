# When a job of the `test` stage fails on the default branch, open a merge request that fixes it.
#
# The runner must be privileged, with /certs/client among its volumes, as GitLab.com's are.
# Set these CI/CD variables:
#   JEVBOX_SOURCE      what pip installs jevbox from, such as a git address
#   OPENAI_API_KEY     masked
#   JEVBOX_PUSH_TOKEN  masked, with write_repository, and scoped to the environment `jevbox-push`,
#                      so that the job that runs the model and the tests never has it
stages: [test, fix, propose]

.after-a-failure:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure

jevbox-fix:
  extends: .after-a-failure
  stage: fix
  image: python:3.12
  services: [docker:28-dind]
  variables:
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
    # The engine must see the stage at the same path, and the build folder is shared with services.
    JEV_HOME: $CI_PROJECT_DIR.jevbox
    JEV_MODEL: openai/gpt-6.2-sol
  script:
    - python -I -m venv /opt/jevbox
    - /opt/jevbox/bin/pip install --quiet "$JEVBOX_SOURCE"
    - /opt/jevbox/bin/jevbox fix --no-apply --attempts 2 --output jevbox-results
  artifacts:
    when: always
    paths: [jevbox-results]
    reports:
      junit: jevbox-results/junit.xml

jevbox-propose:
  extends: .after-a-failure
  stage: propose
  image: python:3.12
  environment: {name: jevbox-push, action: prepare}
  dependencies: [jevbox-fix]
  script:
    - |
      outcome=$(python -I -c 'import json, sys; print(json.load(sys.stdin)["outcome"])' \
        < jevbox-results/result.json)
      if [ "$outcome" != verified ]; then
        echo "There is no verified patch: $outcome"
        exit 0
      fi
      if [ ! -s jevbox-results/patch.diff ]; then
        echo "The patch is withheld, as it would show a file under a clean filter."
        exit 0
      fi
      git apply --cached jevbox-results/patch.diff
      git -c core.hooksPath=/dev/null -c user.name=jevbox -c user.email=jevbox@localhost \
        commit --message "Fix the failing tests"
      # shellcheck disable=SC2016  # git's own shell expands the token, so it is in no argument
      helper='!f() { echo username=jevbox; echo "password=$JEVBOX_PUSH_TOKEN"; }; f'
      git -c core.hooksPath=/dev/null -c credential.helper= -c credential.helper="$helper" \
        push -o merge_request.create -o merge_request.target="$CI_COMMIT_BRANCH" \
        "$CI_PROJECT_URL.git" "HEAD:refs/heads/jevbox/fix-$CI_PIPELINE_ID"
