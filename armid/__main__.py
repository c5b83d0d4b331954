from armid.cli import main

raise SystemExit(main())
