import sys

from tb_optrace.cli.main import main

sys.exit(main())
