from mlpexplorer.cli import main

raise SystemExit(main())
