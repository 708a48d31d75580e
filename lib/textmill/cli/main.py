"""The command's entry point. It defers all imports until Ctrl-C can be handled."""


def main() -> None:
    """Run the command that `sys.argv` names."""
    from textmill.core.errors import reported

    with reported():
        import sys

        from textmill.cli.app import app
        from textmill.cli.terminal import track_with_progress_bar
        from textmill.runtime.process import take_process_ownership
        from textmill.runtime.progress import set_progress_display

        take_process_ownership()
        if sys.stderr.isatty():
            set_progress_display(track_with_progress_bar)
        app(prog_name="textmill")
