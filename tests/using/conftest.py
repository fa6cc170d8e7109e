import pytest
from click.testing import CliRunner

from zarrtrail.cli import cli


@pytest.fixture
def command():
    """Run a command in this process, where iscc-bio is imported only once."""

    def run(*arguments, status=0):
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run
