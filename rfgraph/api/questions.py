"""The questions about layers, with answers that print."""

from rfgraph.render import answers, effective_text  # noqa: F401  (they register how each answer reads)
from rfgraph.report.effective import effective as effective
from rfgraph.report.effective import effective_table as effective_table
from rfgraph.report.explain import explain as explain
from rfgraph.report.regions import affected as affected
from rfgraph.report.regions import region as region
