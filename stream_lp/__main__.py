"""`python -m stream_lp` is `stream-lp`."""

from stream_lp.cli import main

if __name__ == "__main__":
    main(prog_name="stream-lp")
