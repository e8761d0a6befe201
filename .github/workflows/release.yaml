# A tag vX.Y.Z publishes the image and the chart to the repository owner's GitHub registry, and the
# binaries to a GitHub release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
        # The oldest runners, so that the binaries work with an older glibc.
        - {runner: ubuntu-22.04, arch: amd64}
        - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    steps:
    - uses: actions/checkout@v4
    - name: Check that the tag, the crates and the chart agree
      run: |
        grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
        grep -qxF "version: ${GITHUB_REF_NAME#v}" charts/cadre/Chart.yaml
        grep -qxF "appVersion: ${GITHUB_REF_NAME#v}" charts/cadre/Chart.yaml
    - name: Build the archive
      run: rustup toolchain install 1.95 --profile minimal && RUSTUP_TOOLCHAIN=1.95 scripts/release-archive
    - uses: actions/upload-artifact@v4
      with: {name: "${{ matrix.arch }}", path: dist}
    - name: Build and push the image
      env: {TOKEN: "${{ github.token }}", ARCH: "${{ matrix.arch }}"}
      run: |
        image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        docker build --tag "$image" .
        docker run --rm "$image" --version
        docker push "$image"
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - name: Join the images
      run: |
        image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
    - name: Publish the chart, pointed at that image
      run: |
        sed -i "s|repository: localhost/cadre|repository: ghcr.io/${GITHUB_REPOSITORY,,}|" charts/cadre/values.yaml
        helm package charts/cadre --destination dist
        helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        helm push dist/cadre-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
    - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
