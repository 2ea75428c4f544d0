import click


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--workers", type=click.IntRange(min=1), default=1, show_default=True, help="One for each core."
)
@click.option(
    "--allow-no-keys",
    is_flag=True,
    help="Listen beyond this machine, and answer at any host name, without DIVREC_API_KEY.",
)
def serve(host: str, port: int, workers: int, allow_no_keys: bool) -> None:
    """Serve the active model over HTTP."""
    from divrec.api.server import run
    from divrec.settings import Settings

    run(Settings(allow_no_keys=True) if allow_no_keys else Settings(), host, port, workers)
