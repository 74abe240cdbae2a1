"""The peer of `ftstore predict` on shards: datatrove's reader, fastText filter and writer, as a command.

It has what favours it: forked workers, and the model read where it lies.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import base, filters, readers, writers
from datatrove.utils import lid


def main(source: str, label: str, threshold: str, tasks: str, shards: str, output: str) -> None:
    # It insists on one packaging of the fasttext module.
    base.check_required_dependencies = lid.check_required_dependencies = lambda *_: None
    for module in (lid, filters.fasttext_filter):
        module.cached_asset_path_or_download = lambda *_, **__: source
    if source.endswith("lid.176.ftz"):
        step = filters.LanguageFilter(label, float(threshold))
    else:
        step = filters.FastTextClassifierFilter(source, (label, float(threshold)), newline_replacement=" ")
    steps = [readers.JsonlReader(shards), step, writers.JsonlWriter(output, compression="zstd")]
    LocalPipelineExecutor(steps, int(tasks), logging_dir=f"{output}/.logs", start_method="fork").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
