import sys

from tools.benchmarks.runner import main

sys.exit(main())
