import sys

from onward._cli import main

sys.exit(main())
