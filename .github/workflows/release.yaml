# On a tag such as v0.1.0: the image and the chart go to the repository's registry, and the rest to its release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/pintle/Chart.yaml

  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # Training needs a control plane, which is only downloaded for this platform.
      - if: runner.os == 'Linux' && runner.arch == 'X64'
        name: Build with profile-guided optimisation
        run: |
          sudo apt-get update
          sudo apt-get install --yes wrk
          rustup component add llvm-tools
          cargo xtask pgo
          target/dist/pgo/pintle test --require-tests examples
          echo "BINARY=target/dist/pgo/pintle" >>"$GITHUB_ENV"
      - run: cargo xtask archive ${BINARY:+--binary "$BINARY"} --out dist
      - if: runner.os == 'Linux'
        run: cargo xtask image ${BINARY:+--binary "$BINARY"} --out "dist/image-$RUNNER_ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  # xtask does not run on Windows, so this binary is packed when it is published.
  build-windows:
    runs-on: windows-2025
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: target/release/pintle.exe

  publish:
    needs: [check, version, build, build-windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # Sigstore certifies this workflow's identity, so there is no key to keep.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: imjasonh/setup-crane@v0.4
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: spdx-json
          output-file: dist/sbom.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask archive --binary dist/pintle.exe --target x86_64-pc-windows-msvc --out dist
      - name: Push and sign the image and the chart
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          image="$registry/pintle:${GITHUB_REF_NAME#v}"
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          crane push dist/image-X64 "$image-amd64"
          crane push dist/image-ARM64 "$image-arm64"
          crane index append --manifest "$image-amd64" --manifest "$image-arm64" --tag "$image"
          sed -i "s|^    registry: \"\"$|    registry: $registry|" charts/pintle/values.yaml
          cargo xtask generate
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=$(crane digest --full-ref "$image")
          cosign sign --yes --recursive "$image"
          cosign attest --yes --type spdxjson --predicate dist/sbom.spdx.json "$image"
          # Flux users need the chart under the name that their release already has.
          for name in pintle kyverno; do
            cargo xtask chart --name "$name" --out dist
            helm push dist/"$name"-*.tgz "oci://$registry/charts"
            chart=$(crane digest --full-ref "$registry/charts/$name:${GITHUB_REF_NAME#v}")
            cosign sign --yes "$chart"
          done
      - name: Make the release
        working-directory: dist
        run: |
          cp ../install.yaml .
          sha256sum ./*.tar.gz ./*.tgz install.yaml sbom.spdx.json >checksums.txt
          cosign sign-blob --yes --new-bundle-format --bundle checksums.sigstore.json checksums.txt
          gh release create "$GITHUB_REF_NAME" --generate-notes ./*.tar.gz ./*.tgz install.yaml \
            sbom.spdx.json checksums.txt checksums.sigstore.json
