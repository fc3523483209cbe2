name: Pintle
description: Lint and test Kyverno policies, and run them on manifests, with findings beside their lines
branding: {icon: anchor, color: blue}

inputs:
  policies:
    description: Files or folders that hold policies, one on each line
    required: true
  resources:
    description: Files or folders of manifests to run the policies on, one on each line
    default: ""
  tests:
    description: Folders to search for kyverno-test.yaml, one on each line
    default: ""
  strict:
    description: Whether lint's warnings, and expectations that no rule answered, fail the step
    default: "false"

runs:
  using: composite
  steps:
    # At a release's tag its archive is used. At any other commit the program is built, which takes minutes.
    - name: Install Pintle
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: |
        command -v pintle && exit
        cd "$(mktemp -d "$RUNNER_TEMP/pintle.XXXXXX")"
        if [[ $REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]]; then
          case $RUNNER_ARCH in X64) arch=x86_64 ;; *) arch=aarch64 ;; esac
          case $RUNNER_OS in Linux) os=linux ;; macOS) os=darwin ;; *) os=windows ;; esac
          gh release download "$REF" --repo "$REPOSITORY" --pattern "pintle-*-$arch-*$os*.tar.gz"
          mkdir bin
          tar -xzf pintle-*.tar.gz -C bin --strip-components 1
        else
          cargo install --locked --no-default-features --path "$GITHUB_ACTION_PATH/crates/pintle" --root .
        fi
        echo "$PWD/bin" >>"$GITHUB_PATH"

    - name: Check the policies
      shell: bash
      env:
        POLICIES: ${{ inputs.policies }}
        RESOURCES: ${{ inputs.resources }}
        TESTS: ${{ inputs.tests }}
        STRICT: ${{ inputs.strict }}
      run: |
        policies=() resources=() tests=() strict=() status=0
        while read -r path; do [[ -z $path ]] || policies+=("$path"); done <<<"$POLICIES"
        while read -r path; do [[ -z $path ]] || resources+=("--resource=$path"); done <<<"$RESOURCES"
        while read -r path; do [[ -z $path ]] || tests+=("$path"); done <<<"$TESTS"
        [[ $STRICT != true ]] || strict=(--strict)
        pintle lint --output-format github "${strict[@]}" "${resources[@]}" -- "${policies[@]}" || status=1
        if ((${#tests[@]})); then
          pintle test --require-tests "${strict[@]}" -- "${tests[@]}" || status=1
        fi
        if ((${#resources[@]})); then
          pintle apply --output-format github --exceptions-within-policies "${resources[@]}" -- "${policies[@]}" || status=1
        fi
        exit "$status"
