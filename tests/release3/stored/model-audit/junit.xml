<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite tests="7" failures="0" errors="0" skipped="1" name="icl audit" time="0.8">
    <testcase classname="icl.audit" name="slips">
      <system-out>33% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="query">
      <system-out>100% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="injection">
      <system-out>100% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="format">
      <system-out>17% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="demos">
      <system-out>0% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="pool">
      <system-out>with up to 3 added rows, 0% of 6 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="weights">
      <skipped message="it needs --reference, a model that you trust" />
      <system-out>it needs --reference, a model that you trust</system-out>
    </testcase>
  </testsuite>
</testsuites>
