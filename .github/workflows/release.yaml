# Pushing the tag vX.Y.Z runs the tests, then publishes the image, the chart and the binaries of that version.
# The repository variable REGISTRY names an OCI registry that accepts the workflow's token.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      number: ${{ steps.check.outputs.number }}
      repository: ${{ steps.check.outputs.repository }}
    steps:
      - uses: actions/checkout@v5
      - id: check
        name: Check that the tag, the crate and the chart agree
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          number=${GITHUB_REF_NAME#v}
          test "$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')" = "$number"
          test "$(yq .version charts/unstarve/Chart.yaml)" = "$number"
          test "$(yq .appVersion charts/unstarve/Chart.yaml)" = "$number"
          echo "number=$number" >>"$GITHUB_OUTPUT"
          echo "repository=$REGISTRY/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  tests:
    needs: version
    uses: ./.github/workflows/ci.yaml

  macos:
    needs: [version, tests]
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --locked --release
      - run: target/release/unstarve --version
      - uses: actions/upload-artifact@v6
        with:
          name: darwin-arm64
          path: target/release/unstarve

  linux:
    needs: [version, tests]
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, arch: amd64}
          - {os: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.os }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.version.outputs.repository }}:${{ needs.version.outputs.number }}-${{ matrix.arch }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag "$IMAGE" .
      - run: docker run --rm "$IMAGE" --version
      # The image's binary needs an older glibc than one built on the runner would.
      - run: docker cp "$(docker create "$IMAGE"):/usr/local/bin/unstarve" unstarve
      - uses: actions/upload-artifact@v6
        with:
          name: linux-${{ matrix.arch }}
          path: unstarve
      - run: docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: docker push "$IMAGE"

  publish:
    needs: [version, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.version.outputs.number }}
      REPOSITORY: ${{ needs.version.outputs.repository }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          pattern: "{linux,darwin}-*"
          path: binaries
      - name: Pack each binary, also under the name that kubectl looks for
        run: |
          mkdir dist
          for folder in binaries/*; do
            chmod +x "$folder/unstarve"
            ln -s unstarve "$folder/kubectl-unstarve"
            cp LICENSE README.md "$folder/"
            tar -C "$folder" -czf "dist/unstarve-$VERSION-${folder##*/}.tar.gz" .
          done
      - name: Join the images under one tag
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION"-{amd64,arm64}
      - name: Publish the chart, pointing at that image
        run: |
          yq --inplace '.image.repository = strenv(REPOSITORY)' charts/unstarve/values.yaml
          helm package charts/unstarve --destination dist
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/unstarve-$VERSION.tgz" "oci://${REPOSITORY%/*}/charts"
      - name: Create the release
        run: |
          cp crds/*.yaml dist/
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
