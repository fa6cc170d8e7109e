"""The report: one offline page, the summary and the batch report."""
