"""The experiments of Marat & Itti (2012).

`study.run_study` is the flow: `plan` lists pairs of a training condition and a test condition,
`design` gives their rows, `features` extracts, `runner` trains and tests, `scoring` adds
intervals, and `claims` judges.
"""
