"""Samples and extractors in, feature values out. `engine.Engine.extract` is the whole flow.

=============  =================================================================================
`feature`      What to compute: an extractor on a window. `registry` has the extractors' names.
`fitting`      Extractors learn from training rows, once, before any extraction.
`blocks`       The values so far: looked up in the `cache`, filled in, and written back.
`compute`      Windows are cut and described on this machine, or by `cluster` on Dask's workers.
`dictionary`   Fitted features in a file, with each extractor's state taken apart by `storing`.
`export`       `visctx.extract`, and the files of values that it writes.
=============  =================================================================================
"""
