# Steps for a GitHub Actions job, after those that check out your project and install it and icl.
- name: Audit the router
  run: icl audit # exits with 1 if a threat fails, and with 3 if one is inconclusive
- name: Show the verdict
  if: always()
  run: cat icl-audit/summary.md >> "$GITHUB_STEP_SUMMARY"
- uses: actions/upload-artifact@v4
  if: always()
  with:
    name: icl-audit
    path: icl-audit/
