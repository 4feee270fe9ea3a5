import sys

from speechprep.cli import main

sys.exit(main())
