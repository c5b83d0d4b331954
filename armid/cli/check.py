import json
import sys
import time
from argparse import Namespace

from armid.analyses.checkup import Checkup, check, check_target
from armid.cli.console import expanded, print_json, say
from armid.errors import ArmidError
from armid.recordings.live_files import recordings_in, state_of

_POLL = 0.2  # s
_CLEAR_SCREEN = "\033[H\033[2J"


def run(options: Namespace) -> None:
    check_target(options.target)
    if options.watch:
        _watch(options)
    elif options.json:
        print_json(_checked(options).to_dict())
    else:
        print(_checked(options).summary())


def _checked(options: Namespace) -> Checkup:
    return check(expanded(options.files), options.setup, target=options.target)


def _watch(options: Namespace) -> None:
    """Until Ctrl-C, or until no one reads the output. Each new result is a screen, or one line of JSON."""
    seen, shown = None, ""
    while not getattr(sys.stdout, "fault", None):
        paths = expanded(options.files)
        files = recordings_in(paths)
        setups = {own.parent / name for own in files for name in ("setup.toml", f"{own.stem}.setup.toml")}
        state = {own: state_of(own) for own in [*files, *setups, *filter(None, [options.setup])]}
        if state != seen:
            seen, last = state, shown
            try:
                result = _checked(options)
                shown = json.dumps(result.to_dict(), allow_nan=False) if options.json else result.summary()
            except ArmidError as error:
                shown = f"Waiting: {error}"
            if shown != last:
                _show(shown, options.json)
        time.sleep(_POLL)


def _show(text: str, is_json: bool) -> None:
    if text.startswith("Waiting"):
        say(text)
    elif is_json:
        print(text, flush=True)
    else:
        before = _CLEAR_SCREEN if sys.stdout.isatty() else ""
        print(f"{before}{time.strftime('%H:%M:%S')}  Watching; Ctrl-C ends.\n{text}\n", flush=True)
