# Save this as .github/workflows/audit.yml, beside an icl.toml. Set the repository variable ICL_GIT_URL to icl's git URL.
name: audit
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install icl, with no torch
        env:
          ICL_GIT_URL: ${{ vars.ICL_GIT_URL }}
        run: pip install "icltools-guard[audit] @ git+$ICL_GIT_URL#subdirectory=packaging/guard"
      # Install your own project here.
      - name: Fetch the baseline, which is the last audit of main that passed
        uses: actions/cache/restore@v4
        with:
          path: icl-baseline
          key: icl-baseline-${{ github.sha }}
          restore-keys: icl-baseline-
      - name: Audit # It exits with 1 if a threat fails, and with 3 if one is inconclusive.
        run: |
          baseline=()
          if [ -d icl-baseline ]; then baseline=(--baseline icl-baseline); fi
          icl audit --max-time 900 "${baseline[@]}"
      - name: Show the verdict
        if: always()
        run: if [ -f icl-audit/summary.md ]; then cat icl-audit/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: icl-audit
          path: icl-audit/
      - name: Make it the next baseline
        if: github.event_name == 'push'
        run: rm -rf icl-baseline && cp -r icl-audit icl-baseline
      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: icl-baseline
          key: icl-baseline-${{ github.sha }}
