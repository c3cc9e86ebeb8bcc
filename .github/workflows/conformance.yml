# Runs the conformance suite on Metal, on DX12 and on DX12 under Wine, and keeps the reports and their matrix.
name: Conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      full:
        description: Run the full suite
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.backend }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-latest, backend: metal }
          - { system: windows-latest, backend: dx12 }
    env:
      WGPU_TENSOR_DEVICE: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - run: wgpu-tensor devices
      - run: wgpu-tensor conformance ${{ inputs.full && '--full' || '' }} --report ${{ matrix.backend }}.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.backend }}
          path: ${{ matrix.backend }}.json

  wine:
    name: dx12 under Wine
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      image: python:3.13-trixie
      options: --privileged # for the mounts of Wine's chroot
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: pip install . uv
      - run: >-
          python scripts/wine.py -m wgpu_tensor conformance ${{ inputs.full && '--full' || '' }}
          --timeout 900 --label "lavapipe under Wine" --report wine.json
        env:
          WGPU_TENSOR_DEVICE: dx12
      - run: python scripts/wine.py -m pytest tests/system/test_windows.py
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report-wine
          path: wine.json

  compare:
    needs: [check, wine]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          path: docs/conformance
          merge-multiple: true
      - run: pip install .
      - run: wgpu-tensor conformance --compare docs/conformance/*.json --output matrix.html
      - uses: actions/upload-artifact@v4
        with:
          name: matrix
          path: matrix.html
