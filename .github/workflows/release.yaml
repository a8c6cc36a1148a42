# A tag vX.Y.Z publishes the image for amd64 and arm64, the chart, and a release with the plain manifests
# and a binary for each architecture.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      owner: ${{ steps.names.outputs.owner }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - id: names
        name: Check that the tag is the crate's version, which a test keeps equal to the chart's
        run: |
          version=${GITHUB_REF_NAME#v}
          grep --fixed-strings --line-regexp "version = \"$version\"" Cargo.toml
          printf 'owner=ghcr.io/%s\nversion=%s\n' "${GITHUB_REPOSITORY_OWNER,,}" "$version" >>"$GITHUB_OUTPUT"

  image:
    needs: [checks, names]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.owner }}/plimsoll:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: |
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - run: docker run --rm --read-only "$IMAGE" --version
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  # In Debian 12, so that the binary needs no newer C library than 2.36.
  binary:
    needs: [checks, names]
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: cargo build --release --locked
      - run: target/release/plimsoll check --state examples/state examples/manifests/claims.yaml
      - run: scripts/release-archive make target/release/plimsoll archives
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.runner }}
          path: archives

  publish:
    needs: [names, image, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      OWNER: ${{ needs.names.outputs.owner }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: scripts/install-tools >>"$GITHUB_PATH"
      - name: Join the two images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$OWNER/plimsoll:$VERSION" "$OWNER/plimsoll:$VERSION"-{amd64,arm64}
      - name: Point the chart and the plain manifests at it
        run: |
          sed --in-place "s|^  repository: plimsoll$|  repository: $OWNER/plimsoll|" deploy/chart/values.yaml
          echo "images: [{name: plimsoll, newName: $OWNER/plimsoll}]" >>deploy/plain/kustomization.yaml
          helm package deploy/chart
          kubectl kustomize deploy/plain >plimsoll.yaml
      - uses: actions/download-artifact@v5
        with: {pattern: binary-*, path: archives}
      - name: Join the checksums
        run: |
          mv archives/*/*.tar.gz .
          { cat archives/*/SHA256SUMS; sha256sum "plimsoll-$VERSION.tgz" plimsoll.yaml; } >SHA256SUMS
          sha256sum --check SHA256SUMS
      - name: Publish them
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "plimsoll-$VERSION.tgz" "oci://$OWNER/charts"
          gh release create "$GITHUB_REF_NAME" --generate-notes "plimsoll-$VERSION.tgz" plimsoll.yaml \
            plimsoll-*.tar.gz SHA256SUMS
