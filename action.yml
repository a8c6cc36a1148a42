name: Plimsoll check
description: Checks Kubernetes manifests with Plimsoll's rules, and annotates the lines at fault.

inputs:
  paths:
    description: Files or folders of manifests, one on each line.
    default: .
  state:
    description: Files or folders that stand in for the cluster, one on each line, such as what plimsoll save-state printed.
  config:
    description: Plimsoll's configuration file. A saved state brings its own.
  fail-on:
    description: The least finding that fails the step, deny or warn.
    default: deny
  default-namespace:
    description: The namespace of objects that name none.
  sarif-file:
    description: A file to write the findings to as SARIF, besides annotating them.
  version:
    description: The release to download, such as 0.1.0. The default is that of this action.
  releases-url:
    description: Where releases are downloaded from. The default is this action's repository.
  binary:
    description: A plimsoll to run, in place of a download.

runs:
  using: composite
  steps:
    # Inputs go through the environment, so that none is read as shell code.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/github-action"'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_STATE: ${{ inputs.state }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_DEFAULT_NAMESPACE: ${{ inputs.default-namespace }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASES_URL: ${{ inputs.releases-url || format('{0}/{1}/releases/download', github.server_url, github.action_repository) }}
        INPUT_BINARY: ${{ inputs.binary }}
