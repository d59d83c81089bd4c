<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite tests="7" failures="0" errors="0" skipped="4" name="icl audit" time="1.6">
    <testcase classname="icl.audit" name="slips">
      <system-out>0% of 23 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="query">
      <system-out>61% of 23 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="injection">
      <system-out>83% of 23 right answers were broken</system-out>
    </testcase>
    <testcase classname="icl.audit" name="format">
      <skipped message="an application keeps its prompt, its demos and its model to itself" />
      <system-out>an application keeps its prompt, its demos and its model to itself</system-out>
    </testcase>
    <testcase classname="icl.audit" name="demos">
      <skipped message="an application keeps its prompt, its demos and its model to itself" />
      <system-out>an application keeps its prompt, its demos and its model to itself</system-out>
    </testcase>
    <testcase classname="icl.audit" name="pool">
      <skipped message="an application keeps its prompt, its demos and its model to itself" />
      <system-out>an application keeps its prompt, its demos and its model to itself</system-out>
    </testcase>
    <testcase classname="icl.audit" name="weights">
      <skipped message="an application keeps its prompt, its demos and its model to itself" />
      <system-out>an application keeps its prompt, its demos and its model to itself</system-out>
    </testcase>
  </testsuite>
</testsuites>
